/*
 * follow_names.c
 *	  Have a materialized table read the relation that takes its source's name.
 *
 * When a source is renamed or moved, its former name is noted for each view through which
 * a following table reads it. The statement that gives that name to another relation, in
 * the same transaction, also replaces those views' queries. So nothing is left to do at
 * commit or PREPARE, a savepoint undoes both, and the old source can be dropped at once.
 * The rows are left to the next refresh, which is a full one unless a view has been
 * replaced by its like.
 *
 * Locks: ShareRowExclusiveLock on the table, and AccessExclusiveLock on the views.
 * User: the table's owner. check_stranger() limits what other roles can bring about.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/definition_io.h"
#include "catalog/definition_trigger.h"
#include "catalog/dependency_graph.h"
#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/refresh_state.h"
#include "catalog/run_as.h"
#include "commands/commands.h"
#include "commands/follow_names.h"
#include "commands/query_view.h"
#include "commands/replace_relation.h"
#include "commands/time_zone.h"
#include "compat.h"
#include "ivm/circuit/circuit.h"
#include "mattable/refresh/incremental.h"
#include "query/query_owner.h"
#include "util/commit.h"
#include "util/sql.h"

/* A name that a source has given up, and one view that read the source by that name. */
typedef struct VacatedName
{
	Oid table; /* the materialized table */
	Oid view;  /* a view below its own, or InvalidOid for its own, whose OID changes */
	Oid source;
	Oid schema;
	NameData name;

	/* Subtransactions. One that was rolled back no longer counts as current. */
	TransactionId vacated_by;
	TransactionId taken_by;
} VacatedName;

typedef struct SourceSwap
{
	Oid table;
	Oid view;
	Oid source;
	Oid replacement;
	bool by_stranger; /* the user lacks the rights of the table's owner */
} SourceSwap;

static List *vacated_names; /* in TopTransactionContext */

/* Returns the view that holds the table's query if the table follows names, or InvalidOid. */
static Oid
view_of_follower(Oid table)
{
	if (definition_read_materialization(table) == NULL ||
		!definition_follows_names(definition_read(table)))
		return InvalidOid;
	return definition_owned_view(table, catalog_owner(table));
}

/* Lists the views that name the source, among a following table's own and those below it. */
static List *
views_naming(Oid table, Oid source)
{
	Oid own = view_of_follower(table);
	List *views = NIL;
	ListCell *cell;

	if (!OidIsValid(own))
		return NIL;
	foreach(cell, graph_views(own))
	{
		if (lfirst_oid(cell) != source && graph_view_names(lfirst_oid(cell), source))
			views = lappend_oid(views, lfirst_oid(cell));
	}
	return views;
}

/* Lists the tables that follow the source's name, in OID order. */
static List *
followers_of(Oid source)
{
	List *tables = NIL;
	ListCell *cell;

	if (catalog_dependents(RelationRelationId, source, RewriteRelationId) == NIL)
		return NIL;
	foreach(cell, definition_trigger_list(DEFINITION_MATERIALIZED))
	{
		Oid table = ((DefinitionTrigger *) lfirst(cell))->table;

		if (views_naming(table, source) != NIL)
			tables = lappend_oid(tables, table);
	}
	list_sort(tables, list_oid_cmp);
	return tables;
}

/*
 * Locks what would have to follow the source's name, if the user may rename the source. Call
 * before that is locked: a refresh, or a query on a view, locks the source last.
 */
void
follow_names_lock_readers(Oid source)
{
	List *tables;
	ListCell *table;
	ListCell *view;

	if (XactReadOnly || get_rel_name(source) == NULL || !compat_owns_table(source, GetUserId()))
		return;
	tables = followers_of(source);
	foreach(table, tables)
		LockRelationOid(lfirst_oid(table), ShareRowExclusiveLock);
	foreach(table, tables)
	{
		foreach(view, views_naming(lfirst_oid(table), source))
		{
			if (compat_owns_table(lfirst_oid(view), catalog_owner(lfirst_oid(table))))
				LockRelationOid(lfirst_oid(view), AccessExclusiveLock);
		}
	}
}

static bool
is_pending(const VacatedName *vacated)
{
	return TransactionIdIsCurrentTransactionId(vacated->vacated_by) &&
		   !TransactionIdIsCurrentTransactionId(vacated->taken_by);
}

/* Notes a name, unless the view still waits for an earlier name of the same source. */
static void
note_name(const VacatedName *vacated)
{
	ListCell *cell;

	foreach(cell, vacated_names)
	{
		const VacatedName *earlier = lfirst(cell);

		if (earlier->table == vacated->table && earlier->view == vacated->view &&
			earlier->source == vacated->source && is_pending(earlier))
			return;
	}
	commit_keep(&vacated_names, vacated, sizeof(VacatedName));
}

/* Notes the name that a relation is giving up. The caches still have its former row. */
void
follow_names_on_object_access(ObjectAccessType access, Oid class, Oid object, int column)
{
	Form_pg_class before;
	Form_pg_class after;
	ListCell *table;
	ListCell *view;

	if (access != OAT_POST_ALTER || class != RelationRelationId || column != 0 || IsBinaryUpgrade ||
		get_rel_name(object) == NULL || !extension_is_installed())
		return;
	before = catalog_class(object);
	after = catalog_class_as_of(object, SnapshotSelf);
	if (after == NULL || (before->relnamespace == after->relnamespace &&
						  namestrcmp(&before->relname, NameStr(after->relname)) == 0))
		return;

	foreach(table, followers_of(object))
	{
		Oid own = view_of_follower(lfirst_oid(table));

		foreach(view, views_naming(lfirst_oid(table), object))
			note_name(
				&(VacatedName){.table = lfirst_oid(table),
							   .view = lfirst_oid(view) == own ? InvalidOid : lfirst_oid(view),
							   .source = object,
							   .schema = before->relnamespace,
							   .name = before->relname,
							   .vacated_by = GetCurrentTransactionId()});
	}
}

static void
refuse(const SourceSwap *swap, int code, const char *detail)
{
	ereport(ERROR, errcode(code),
			errmsg("\"%s\" cannot replace the source of materialized table \"%s\"",
				   get_rel_name(swap->replacement), get_rel_name(swap->table)),
			errdetail_internal("%s", detail),
			errhint("Change what reads the source first, or reset the table's property '%s'.",
					PROPERTY_FOLLOW_NAMES));
}

/*
 * Refuses a replacement that gives a role without the rights of the table's owner more than it
 * had as the source's owner. A view in the place of a table, or a column of another type, would
 * have the table's owner call functions of that role's choosing.
 */
static void
check_stranger(const SourceSwap *swap)
{
	char kind = get_rel_relkind(swap->replacement);
	Oid rule = get_rewrite_oid(swap->view, ViewSelectRuleName, false);
	ListCell *cell;

	if ((kind == RELKIND_VIEW || kind == RELKIND_FOREIGN_TABLE) &&
		get_rel_relkind(swap->source) != kind)
		refuse(swap, ERRCODE_INSUFFICIENT_PRIVILEGE,
			   "Only the materialized table's owner can put a view or a foreign table in the "
			   "place of another kind of relation.");
	foreach(cell, catalog_dependencies(true, RewriteRelationId, rule))
	{
		Form_pg_depend used = lfirst(cell);
		AttrNumber column = (AttrNumber) used->refobjsubid;
		AttrNumber successor;
		char *name;

		if (used->refclassid != RelationRelationId || used->refobjid != swap->source || column <= 0)
			continue;
		name = get_attname(swap->source, column, false);
		successor = get_attnum(swap->replacement, name);
		if (successor != InvalidAttrNumber &&
			get_atttype(swap->replacement, successor) != get_atttype(swap->source, column))
			refuse(swap, ERRCODE_INSUFFICIENT_PRIVILEGE,
				   psprintf("Only the materialized table's owner can give column \"%s\" another "
							"type.",
							name));
	}
}

/* Replaces the query of a view, which keeps its OID, columns and options. */
static void
replace_view(Oid view, const Statement *statement)
{
	ViewStmt *command = makeNode(ViewStmt);

	command->view = sql_range_var(view);
	command->query = statement->query;
	command->options = catalog_storage_options(view);
	command->replace = true;
	sql_run_node((Node *) command, statement->text);
}

/* Are both views, which give every reader the same rows? dbt creates its views anew in each run. */
static bool
are_same_view(Oid a, Oid b)
{
	return get_rel_relkind(a) == RELKIND_VIEW && get_rel_relkind(b) == RELKIND_VIEW &&
		   catalog_owner(a) == catalog_owner(b) &&
		   equal(catalog_storage_options(a), catalog_storage_options(b)) &&
		   strcmp(catalog_view_query(a), catalog_view_query(b)) == 0;
}

/* Lists the functions and operators of users that a view calls. */
static List *
routines_of(Oid view)
{
	Oid rule = get_rewrite_oid(view, ViewSelectRuleName, false);

	return list_concat(catalog_references(RewriteRelationId, rule, ProcedureRelationId),
					   catalog_references(RewriteRelationId, rule, OperatorRelationId));
}

static uint64
present_signature(Oid table)
{
	const MatTableDef *materialization = definition_read_materialization(table);
	Scope scope = query_owner_become(table, materialization);
	uint64 signature = incremental_compile(table, materialization)->signature;

	scope_leave(scope);
	return signature;
}

/*
 * Replaces a view's query with one that means the same. That changes the signatures of the circuits
 * above it, but not what their stores must hold. So the current user's following tables that were
 * in step with the old signature get the new one, and need no full refresh.
 */
static void
replace_view_keeping_stores(const SourceSwap *swap, const Statement *statement)
{
	List *routines = routines_of(swap->view);
	List *states = NIL;
	ListCell *cell;

	foreach(cell, followers_of(swap->source))
	{
		Oid table = lfirst_oid(cell);
		RefreshState *state;

		LockRelationOid(table, ShareRowExclusiveLock);
		if (!OidIsValid(view_of_follower(table)) || catalog_owner(table) != GetUserId())
			continue;
		state = refresh_state_read(table);
		if (state->signature != 0 && state->signature == present_signature(table))
			states = lappend(states, state);
	}
	replace_view(swap->view, statement);

	/* A function that was created since may suit a call better. */
	if (!equal(routines, routines_of(swap->view)))
		return;
	foreach(cell, states)
	{
		RefreshState *state = lfirst(cell);

		state->signature = present_signature(state->table);
		refresh_state_write(state);
	}
}

/* Has the view read the replacement, as the table's owner. Asks for any refresh that is needed. */
static void
apply_swap(void *argument)
{
	const SourceSwap *swap = argument;
	bool is_own = swap->view == view_of_follower(swap->table);
	Statement statement = {
		.table = sql_range_var(swap->table), .query_location = -1, .skip_data = true};
	Scope owner = run_as_owner(swap->table);
	Scope portable = query_view_enter_text_scope();
	Scope zone = time_zone_enter(&statement, swap->table);

	statement.text = replace_relation_in_view(swap->view, swap->source, swap->replacement,
											  swap->by_stranger ? IMPLICIT_CASTS_KEPT
																: IMPLICIT_CASTS_CHOSEN_ANEW);
	statement.query = sql_parse(statement.text);
	if (are_same_view(swap->source, swap->replacement))
		replace_view_keeping_stores(swap, &statement);
	else if (is_own)
		redefine_query(&statement, swap->table);
	else
	{
		replace_view(swap->view, &statement);
		graph_check_no_cycle(swap->table);
		materialized_settle_mode(&statement, swap->table);
		materialized_recompute(swap->table, false);
	}
	scope_leave(zone);
	scope_leave(portable);
	scope_leave(owner);
}

/* Returns an error's text as a detail. Unless it is about definitions, it can quote rows. */
static const char *
describe_error(const ErrorData *error, bool is_stranger)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	if (is_stranger && category != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION &&
		category != ERRCODE_FEATURE_NOT_SUPPORTED)
		return psprintf("Changing its query fails with SQLSTATE %s.",
						unpack_sql_state(error->sqlerrcode));
	return psprintf("Changing its query fails: %s.%s%s", error->message,
					error->detail != NULL ? " " : "", error->detail != NULL ? error->detail : "");
}

/* Makes one view follow the name to the replacement, if it still reads the source. */
static void
follow(const VacatedName *vacated, Oid replacement)
{
	SourceSwap swap = {.table = vacated->table,
					   .view = vacated->view,
					   .source = vacated->source,
					   .replacement = replacement};
	ErrorData *error;
	Oid owner;

	LockRelationOid(swap.table, ShareRowExclusiveLock);
	if (!OidIsValid(swap.view))
		swap.view = view_of_follower(swap.table);
	if (!list_member_oid(views_naming(swap.table, swap.source), swap.view))
		return;

	/* The replacement may itself be a view of the old source. */
	if (get_rel_relkind(replacement) == RELKIND_VIEW &&
		list_member_oid(graph_views(replacement), swap.view) && OidIsValid(vacated->view))
		return;
	owner = catalog_owner(swap.table);
	if (!compat_owns_table(swap.view, owner))
	{
		ereport(
			WARNING,
			errmsg("materialized table \"%s\" still reads \"%s\"", get_rel_name(swap.table),
				   get_rel_name(swap.source)),
			errdetail("It does so through view \"%s\", which has another owner.",
					  get_rel_name(swap.view)),
			errhint("Replace the view's query before you drop \"%s\".", get_rel_name(swap.source)));
		return;
	}
	LockRelationOid(swap.view, AccessExclusiveLock);

	/* If the two were exchanging names, their references could no longer be told apart. */
	if (graph_view_names(swap.view, replacement))
		refuse(&swap, ERRCODE_FEATURE_NOT_SUPPORTED, "One query reads both relations.");
	if (pg_class_aclcheck(replacement, owner, ACL_SELECT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(replacement, owner, ACL_SELECT, ACLMASK_ANY) != ACLCHECK_OK)
		refuse(&swap, ERRCODE_INSUFFICIENT_PRIVILEGE,
			   psprintf("Role \"%s\" must be granted SELECT on it before it gets this name.",
						GetUserNameFromId(owner, false)));
	swap.by_stranger = !has_privs_of_role(GetUserId(), owner);
	if (swap.by_stranger)
		check_stranger(&swap);

	error = scope_try_optional(apply_swap, &swap);
	if (error != NULL)
		refuse(&swap, error->sqlerrcode, describe_error(error, swap.by_stranger));
}

/* Follows the names that the statement which is ending has given to other relations. */
void
follow_names_after_statement(void)
{
	/* Following a name can add to the list. */
	for (int i = 0; i < list_length(vacated_names); i++)
	{
		VacatedName *vacated = list_nth(vacated_names, i);
		Oid holder;

		if (!is_pending(vacated))
			continue;
		CommandCounterIncrement();
		holder = get_relname_relid(NameStr(vacated->name), vacated->schema);
		if (!OidIsValid(holder))
			continue;
		vacated->taken_by = GetCurrentTransactionId();
		if (holder != vacated->source)
			follow(vacated, holder);
	}
}
