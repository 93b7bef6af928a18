/*
 * frozen.c
 *	  FROZEN WHERE and DROP FROZEN, and REFRESH with or without a condition.
 *
 * User: the caller analyzes a condition, as with a query. It runs only as the table's owner.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "catalog/definition_io.h"
#include "catalog/run_as.h"
#include "commands/commands.h"
#include "commands/time_zone.h"
#include "compat.h"
#include "distribution/scheme/partition_values.h"
#include "ivm/exec/store.h"
#include "mattable/frozen/frozen_condition.h"
#include "mattable/frozen/history.h"
#include "mattable/refresh/incremental.h"
#include "mattable/refresh/refresh.h"
#include "query/condition.h"
#include "query/query_owner.h"

/* May the table have served as its aggregate's store? With frozen rows it no longer can. */
static bool
may_be_store(Oid table, const MatTableDef *materialization)
{
	const Circuit *circuit;
	Scope scope;

	if (materialization->mode != REFRESH_CONTINUOUS || materialization->frozen != NULL ||
		get_rel_relkind(table) != RELKIND_RELATION || refresh_state_read(table)->signature == 0)
		return false;
	scope = query_owner_become(table, materialization);
	circuit = incremental_compile(table, materialization);
	scope_leave(scope);
	return circuit->unsupported_reason == NULL && store_is_like_table(circuit);
}

/*
 * Gives the table the condition that a CREATE [OR ALTER] has, unless it has that already. Without
 * the clause, frozen rows stay frozen. Returns whether the caller is to recompute the table.
 */
bool
frozen_match(const Statement *statement, Oid table)
{
	const MatTableDef *before = definition_read_materialization(table);
	Node *condition;

	if (statement->condition == NULL)
		return false;
	condition = frozen_analyze(table, statement->condition, statement->text);
	if (equal(condition, before->frozen))
		return false;
	if (!history_set_frozen(table, condition))
		return may_be_store(table, before);
	materialized_recompute(table, false);
	return false;
}

/*
 * Takes the condition out of the definition while columns are renumbered or retyped, and returns
 * its text, or NULL. Refuses if it uses a column that is to be dropped. No refresh may run until
 * frozen_put_back().
 */
char *
frozen_take_off(Oid table, List *dropped)
{
	MatTableDef *materialization = definition_read_materialization(table);
	Node *condition = materialization->frozen;
	Bitmapset *used = NULL;
	ListCell *cell;

	if (condition == NULL)
		return NULL;
	pull_varattnos(condition, 1, &used);
	foreach(cell, dropped)
	{
		if (bms_is_member(get_attnum(table, lfirst(cell)) - FirstLowInvalidHeapAttributeNumber,
						  used))
			ereport(
				ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg(
					"cannot drop column \"%s\", which FROZEN WHERE of materialized table \"%s\" uses",
					(const char *) lfirst(cell), get_rel_name(table)),
				errhint("First use SET FROZEN WHERE with other columns."));
	}
	materialization->frozen = NULL;
	definition_write_materialization(table, materialization);
	return condition_text(table, condition);
}

static void
name_condition_in_errors(void *condition)
{
	errposition(0);
	errcontext("FROZEN WHERE (%s)", (const char *) condition);
}

/* Analyzes the condition for the table's new columns, and stores it again. Its bounds stay. */
void
frozen_put_back(Oid table, const char *condition)
{
	MatTableDef *materialization = definition_read_materialization(table);
	ErrorContextCallback callback = {error_context_stack, name_condition_in_errors,
									 unconstify(char *, condition)};
	Scope owner = run_as_owner(table);
	Scope portable = scope_enter_portable();

	scope_set("search_path", SCOPE_FIXED_PATH);
	error_context_stack = &callback;
	materialization->frozen = condition_parse(table, condition);
	frozen_check(materialization->frozen);
	error_context_stack = callback.previous;
	scope_leave(portable);
	scope_leave(owner);
	definition_write_materialization(table, materialization);
}

/* Runs SET FROZEN WHERE or DROP FROZEN. */
void
frozen_alter(Statement *statement, Oid table)
{
	const MatTableDef *before = definition_read_materialization(table);
	Node *condition = NULL;

	if (statement->condition != NULL)
		condition = frozen_analyze(table, statement->condition, statement->text);
	else if (before->frozen == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("materialized table \"%s\" has no FROZEN WHERE", get_rel_name(table)));

	if (history_set_frozen(table, condition))
		materialized_recompute(table, false);
	else if (may_be_store(table, before))
		materialized_recompute(table, !before->suspended);
}

/* Returns the text of the condition for the rows that a REFRESH names, or NULL for all. */
static const char *
rows_to_refresh(const Statement *statement, Oid table)
{
	const Layout *layout;
	const PartitionValues *label;
	const char *condition;
	Scope scope;

	if (statement->condition != NULL)
	{
		Node *analyzed;

		scope = time_zone_enter(statement, table);
		analyzed = condition_analyze(table, statement->condition, statement->text, "REFRESH WHERE");
		scope_leave(scope);
		return condition_text(table, analyzed);
	}
	if (statement->labels == NIL)
		return NULL;
	layout = layout_read(table);
	label = partition_values_evaluate(layout, linitial(statement->labels), true);
	scope = scope_enter_qualified();
	condition = partition_values_condition(layout, label);
	scope_leave(scope);
	return condition;
}

/*
 * Runs REFRESH [WHERE | PARTITION]. MAINTAIN is not enough for a condition, which would run as the
 * owner, nor to replace frozen rows.
 */
void
frozen_refresh(const Statement *statement, Oid table)
{
	RefreshRequest request = {.table = table, .cause = CAUSE_COMMAND};

	if ((statement->condition != NULL ||
		 (statement->labels != NIL && definition_read_materialization(table)->frozen != NULL)) &&
		!compat_owns_table(table, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(table));
	request.condition = rows_to_refresh(statement, table);
	refresh_run(&request);
	if (request.condition == NULL)
		history_waive(table);
}
