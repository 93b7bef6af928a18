/*
 * measures.c
 *	  The figures in distbucket.materialized_tables, and distbucket.dependencies.
 *
 * The costly figures have a function each, so that only a query that asks for one pays
 * for it. No lock is waited for: a figure that would need that is null.
 */
#include "postgres.h"

#include "catalog/pg_rewrite.h"
#include "funcapi.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/log_scan.h"
#include "catalog/definition_io.h"
#include "catalog/definition_trigger.h"
#include "catalog/dependency_graph.h"
#include "catalog/internal_relation.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/refresh_state.h"
#include "mattable/frozen/frozen_condition.h"
#include "mattable/frozen/history.h"
#include "mattable/schedule/schedule.h"
#include "query/condition.h"
#include "util/scope.h"

/* Returns NULL unless the table is materialized, and the user may know how it is doing. */
static const MatTableDef *
monitored_table(Oid table)
{
	return catalog_is_monitored(table) ? definition_read_materialization(table) : NULL;
}

/* Takes AccessShareLock on a relation, unless that would mean waiting or it is gone. */
static bool
try_lock(Oid relation)
{
	if (!OidIsValid(relation) || !ConditionalLockRelationOid(relation, AccessShareLock))
		return false;
	if (get_rel_name(relation) != NULL)
		return true;
	UnlockRelationOid(relation, AccessShareLock);
	return false;
}

PG_FUNCTION_INFO_V1(distbucket_query_text);

/* Prints a table's query. pg_get_viewdef() would wait for DDL, and fail if that drops the view. */
Datum
distbucket_query_text(PG_FUNCTION_ARGS)
{
	const MatTableDef *materialization = monitored_table(PG_GETARG_OID(0));
	Oid view = materialization != NULL ? materialization->view : InvalidOid;
	ListCell *cell;

	if (!try_lock(view))
		PG_RETURN_NULL();
	foreach(cell,
			catalog_references(RewriteRelationId, get_rewrite_oid(view, ViewSelectRuleName, false),
							   RelationRelationId))
	{
		if (!try_lock(lfirst_oid(cell)))
			PG_RETURN_NULL();
	}
	PG_RETURN_TEXT_P(cstring_to_text(catalog_view_query(view)));
}

PG_FUNCTION_INFO_V1(distbucket_pending_changes);

/* Counts the logged changes that a CONTINUOUS table has yet to apply. */
Datum
distbucket_pending_changes(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	const MatTableDef *materialization = monitored_table(table);
	int64 count = 0;
	ListCell *cell;

	if (materialization == NULL || materialization->mode != REFRESH_CONTINUOUS ||
		refresh_state_read(table)->obstacle != NULL)
		PG_RETURN_NULL();
	foreach(cell, position_list_of_table(table))
	{
		const Position *position = lfirst(cell);
		Oid log = log_find(position->source);
		Snapshot snapshot;

		if (!position->valid || !try_lock(log))
			PG_RETURN_NULL();

		/* The snapshot must be no older than the position. */
		snapshot = RegisterSnapshot(GetLatestSnapshot());
		count += log_scan_count(log, position, snapshot, PG_INT64_MAX, NULL);
		UnregisterSnapshot(snapshot);
		UnlockRelationOid(log, AccessShareLock);
	}
	PG_RETURN_INT64(count);
}

PG_FUNCTION_INFO_V1(distbucket_state_bytes);

/* Adds up the sizes of a table's stores. Logs are left out, as their readers share them. */
Datum
distbucket_state_bytes(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	int64 bytes = 0;
	ListCell *cell;

	if (monitored_table(table) == NULL)
		PG_RETURN_NULL();
	foreach(cell, internal_relation_list(table))
	{
		Oid store = lfirst_oid(cell);

		if (store == log_find(table) ||
			store == internal_relation_find((InternalRelationName){INTERNAL_JOURNAL, table, 0}))
			continue;
		if (!try_lock(store))
			PG_RETURN_NULL();
		bytes +=
			DatumGetInt64(DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(store)));
		UnlockRelationOid(store, AccessShareLock);
	}
	PG_RETURN_INT64(bytes);
}

/* Locks the table and returns its condition of FROZEN WHERE, or else returns NULL. */
static Node *
lock_frozen_table(Oid table)
{
	const MatTableDef *materialization = monitored_table(table);

	if (materialization == NULL || materialization->frozen == NULL || !try_lock(table))
		return NULL;
	materialization = definition_read_materialization(table);
	return materialization != NULL ? materialization->frozen : NULL;
}

PG_FUNCTION_INFO_V1(distbucket_frozen_where);

/* Prints a table's condition of FROZEN WHERE. */
Datum
distbucket_frozen_where(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	Node *condition = lock_frozen_table(table);
	char *text;

	if (condition == NULL)
		PG_RETURN_NULL();
	text = condition_text(table, condition);
	UnlockRelationOid(table, AccessShareLock);
	PG_RETURN_TEXT_P(cstring_to_text(text));
}

typedef struct MissedRangeText
{
	Oid table;
	Node *condition;
	char *text;
} MissedRangeText;

static void
print_missed_range(void *argument)
{
	MissedRangeText *result = argument;
	const MissedRange *range = frozen_read_missed(result->table, result->condition);

	if (range != NULL)
		result->text =
			condition_text(result->table, frozen_missed_condition(result->condition, range));
}

PG_FUNCTION_INFO_V1(distbucket_refresh_where);

/* Prints the condition for the rows that froze while a table was behind. */
Datum
distbucket_refresh_where(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	MissedRangeText result = {table, frozen_has_missed(table) ? lock_frozen_table(table) : NULL,
							  NULL};

	if (result.condition == NULL)
		PG_RETURN_NULL();

	/* Notes that an owner has garbled must not break the view for other tables. */
	(void) scope_try_optional(print_missed_range, &result);
	UnlockRelationOid(table, AccessShareLock);
	if (result.text == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(result.text));
}

PG_FUNCTION_INFO_V1(distbucket_keeps_history);

/* Can a table have rows that its query no longer returns? */
Datum
distbucket_keeps_history(PG_FUNCTION_ARGS)
{
	Oid relation = PG_GETARG_OID(0);
	const MatTable *table = catalog_is_monitored(relation) ? schedule_read(relation) : NULL;

	if (table == NULL)
		PG_RETURN_NULL();
	PG_RETURN_BOOL(history_is_kept(table));
}

PG_FUNCTION_INFO_V1(distbucket_follows_names);

/* Does a table read whatever takes the name of a source? */
Datum
distbucket_follows_names(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);

	if (monitored_table(table) == NULL)
		PG_RETURN_NULL();
	PG_RETURN_BOOL(definition_follows_names(definition_read(table)));
}

PG_FUNCTION_INFO_V1(distbucket_refresh_totals);

/* Returns a row with the table's RefreshTotals. */
Datum
distbucket_refresh_totals(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Oid table = PG_GETARG_OID(0);

	InitMaterializedSRF(fcinfo, 0);
	if (monitored_table(table) != NULL)
	{
		RefreshTotals totals = refresh_state_read(table)->totals;
		Interval duration = {.time = totals.duration};
		Datum values[] = {Int64GetDatum(totals.refreshes), Int64GetDatum(totals.failures),
						  IntervalPGetDatum(&duration)};
		bool nulls[lengthof(values)] = {0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(distbucket_list_dependencies);

/* Returns a row for each materialized table and each of its sources. */
Datum
distbucket_list_dependencies(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;
	ListCell *source;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, definition_trigger_list(DEFINITION_MATERIALIZED))
	{
		Oid table = ((DefinitionTrigger *) lfirst(cell))->table;

		if (!catalog_is_monitored(table))
			continue;
		foreach(source, graph_inputs(table))
			tuplestore_putvalues(
				result->setResult, result->setDesc,
				(Datum[]){ObjectIdGetDatum(table), ObjectIdGetDatum(lfirst_oid(source))},
				(bool[]){false, false});
	}
	return (Datum) 0;
}
