/*
 * incremental.c
 *	  Refresh a CONTINUOUS table: by its changes if possible, or else in full.
 *
 * The circuit is compiled from the view for each refresh, so nothing of it can go
 * stale. What lasts is the table, the stores, the positions in the logs and the
 * circuit's signature. One transaction changes them all, under the refresh lock.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "catalog/progress.h"
#include "compat.h"
#include "ivm/check/check_query.h"
#include "ivm/exec/evaluate.h"
#include "ivm/exec/fallback_cost.h"
#include "ivm/circuit/index_advice.h"
#include "ivm/exec/store.h"
#include "mattable/apply/apply.h"
#include "mattable/refresh/incremental.h"
#include "mattable/refresh/target.h"
#include "query/query.h"
#include "util/scope.h"

Circuit *
incremental_compile(Oid table, const MatTableDef *materialization)
{
	Query *query = query_for_result(materialization->view, query_row_type(table), NULL);

	check_query_privileges(query);
	return compile_circuit(query);
}

/* Such a statement has written rows that the snapshot would see, but has not logged them yet. */
static void
refuse_running_writer(Oid source)
{
	bool in_trigger = DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH)) > 0;
	ListCell *cell;

	foreach(cell, find_all_inheritors(source, AccessShareLock, NULL))
	{
		Relation relation = table_open(lfirst_oid(cell), NoLock);

		if ((in_trigger || relation->rd_refcnt > 1) && AfterTriggerPendingOnRel(lfirst_oid(cell)))
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot refresh inside a statement that writes to table \"%s\"",
						   RelationGetRelationName(relation)));
		table_close(relation, NoLock);
	}
}

static Position *
take_position(List **positions, Oid table, Oid source)
{
	Position *position;
	ListCell *cell;

	foreach(cell, *positions)
	{
		position = lfirst(cell);
		if (position->source == source)
		{
			*positions = foreach_delete_current(*positions, cell);
			return position;
		}
	}
	position = palloc0(sizeof(Position));
	position->table = table;
	position->source = source;
	return position;
}

/* The logs are kept on, for the day that the obstacle is gone, but not for this table. */
static void
give_up(MatTable *table, const char *obstacle)
{
	ListCell *cell;

	if (table->state->signature != 0)
		ereport(WARNING, errmsg("materialized table \"%s\" is refreshed in full for now: %s",
								get_rel_name(table->table), obstacle));
	table->state->signature = 0;
	foreach(cell, position_list_of_table(table->table))
	{
		Position *position = lfirst(cell);

		if (!position->valid)
			continue;
		position->valid = false;
		position_write(position);
	}
}

/*
 * Call before the snapshot is taken. Has the sources' changes logged from now on.
 * Returns NULL if DDL has made the query one that cannot be maintained.
 */
IncrementalRefreshState *
incremental_prepare(MatTable *table)
{
	IncrementalRefreshState *maintenance = palloc0(sizeof(IncrementalRefreshState));
	List *former = position_list_of_table(table->table);
	ListCell *cell;

	maintenance->table = table;
	maintenance->circuit = incremental_compile(table->table, table->materialization);
	table->state->obstacle = maintenance->circuit->obstacle;
	if (maintenance->circuit->obstacle != NULL)
	{
		give_up(table, maintenance->circuit->obstacle);
		return NULL;
	}
	foreach(cell, circuit_sources(maintenance->circuit))
	{
		const Operator *source = lfirst(cell);
		Position *position = take_position(&former, table->table, source->source);

		refuse_running_writer(source->source);
		maintenance->blocks_others |= capture_subscribe(position, source->source_columns);
		maintenance->positions = lappend(maintenance->positions, position);
	}
	foreach(cell, former)
		maintenance->blocks_others |= capture_unsubscribe(lfirst(cell));
	return maintenance;
}

/* After the table has been dropped, or has left CONTINUOUS mode. */
void
incremental_stop(Oid table)
{
	ListCell *cell;

	store_drop_all(table);
	foreach(cell, position_list_of_table(table))
		capture_unsubscribe(lfirst(cell));
}

/* Do the logs lead from the positions to the active snapshot, and on from there? */
static bool
has_usable_positions(const IncrementalRefreshState *maintenance)
{
	ListCell *cell;

	foreach(cell, maintenance->positions)
	{
		const Position *position = lfirst(cell);

		if (!position->valid || !capture_fits_snapshot(position->source))
			return false;
	}
	return true;
}

/*
 * A transaction's own snapshot may be older than the triggers, or than the last trimming,
 * unless an earlier transaction has taken the positions.
 */
static bool
may_build_on_snapshot(const IncrementalRefreshState *maintenance)
{
	ListCell *cell;

	if (!IsolationUsesXactSnapshot())
		return true;
	foreach(cell, maintenance->positions)
	{
		if (FullTransactionIdEquals(((Position *) lfirst(cell))->own_xid,
									GetTopFullTransactionId()))
			return false;
	}
	return has_usable_positions(maintenance);
}

static bool
has_matching_stores(const IncrementalRefreshState *maintenance)
{
	return maintenance->table->state->signature == maintenance->circuit->signature &&
		   store_find_all(maintenance->circuit, maintenance->table->table);
}

/* Call before the table is written, as a trigger on that could write to a source. */
static void
advance_positions(const IncrementalRefreshState *maintenance)
{
	ListCell *cell;

	foreach(cell, maintenance->positions)
		capture_advance(lfirst(cell));
}

static void
add_change(Datum *values, bool *nulls, int64 weight, void *images)
{
	tuple_bytes_add(images, values, nulls, InvalidOid, weight);
}

/* Gives each source its changes. Returns false if a full refresh is needed, or cheaper. */
static bool
read_logs(const IncrementalRefreshState *maintenance)
{
	Circuit *circuit = maintenance->circuit;
	int64 allowance = fallback_cost_for_changes(circuit);
	ListCell *source;
	ListCell *position;

	forboth(source, circuit_sources(circuit), position, maintenance->positions)
	{
		Operator *op = lfirst(source);
		TupleBytesSort *images = tuple_bytes_begin(op->type);

		if (!capture_read(lfirst(position), op->type->natts, &allowance, add_change, images))
		{
			tuple_bytes_end(images);
			return false;
		}
		op->changes = batch_consolidate(circuit->pool, op->type, images);
	}
	return true;
}

typedef struct Attempt
{
	IncrementalRefreshState *maintenance;
	Layout *layout;
	RefreshRun *run;
	bool computed; /* what is left is to write the table */
} Attempt;

/* Returns false if the changes cannot be applied. The difference stays NULL if there is none. */
static bool
compute_difference(const IncrementalRefreshState *maintenance, const Layout *layout,
				   Difference **difference)
{
	Circuit *circuit = maintenance->circuit;
	Scope scope = scope_enter();
	bool possible;

	scope_set("jit", "off");
	scope_set("max_parallel_workers_per_gather", "0");

	progress_phase(maintenance->table->table, "reading changes", PROGRESS_UNKNOWN);
	possible = read_logs(maintenance);
	if (possible)
	{
		Batch *changes;

		progress_phase(maintenance->table->table, "computing changes", PROGRESS_UNKNOWN);
		circuit->allowance = fallback_cost_for_rows(circuit);

		/* If few rows are wanted, their pages have just been written, and lookups are cheap. */
		if (circuit->allowance == PG_INT64_MAX)
			scope_set("random_page_cost", psprintf("%g", Min(random_page_cost, seq_page_cost / 2)));
		changes = evaluate_changes(circuit);
		if (changes != NULL)
			*difference = target_difference(layout, changes);
		possible = changes == NULL || *difference != NULL;
	}
	scope_leave(scope);
	return possible;
}

static void
attempt_changes(void *argument)
{
	Attempt *attempt = argument;
	IncrementalRefreshState *maintenance = attempt->maintenance;
	Difference *difference = NULL;

	maintenance->circuit->pool = batch_pool_begin();
	attempt->computed = compute_difference(maintenance, attempt->layout, &difference);
	batch_pool_end(maintenance->circuit->pool);
	if (attempt->computed)
		advance_positions(maintenance);
	if (difference != NULL)
		apply_difference(attempt->layout, difference, maintenance->table->state, attempt->run);
}

/* Could an expression have raised the error, rather than a shortage or a conflict? */
static bool
comes_from_data(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category != ERRCODE_TRANSACTION_ROLLBACK && category != ERRCODE_INSUFFICIENT_RESOURCES &&
		   category != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE &&
		   category != ERRCODE_OPERATOR_INTERVENTION && category != ERRCODE_SYSTEM_ERROR &&
		   category != ERRCODE_INTERNAL_ERROR;
}

/*
 * Applies the changes that the active snapshot sees. Returns false if the table
 * needs a full refresh instead.
 *
 * Deriving changes pairs rows that never existed together (see join_delta.c), so it can
 * divide by zero where the query does not. The full refresh tells which it is.
 * An operator that runs out of its allowance comes here with an error too.
 */
bool
incremental_apply(IncrementalRefreshState *maintenance, Layout *layout, RefreshRun *run)
{
	Attempt attempt = {maintenance, layout, run, false};
	ErrorData *error;

	if (maintenance->table->state->needs_full_refresh || !has_usable_positions(maintenance) ||
		!has_matching_stores(maintenance))
		return false;
	target_create_index(maintenance->table->table);
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();

	error = scope_try(attempt_changes, &attempt);
	maintenance->circuit->pool = NULL;
	if (error != NULL && (attempt.computed || !comes_from_data(error)))
		ReThrowError(error);
	if (error != NULL)
		ereport(DEBUG1, errmsg_internal("could not derive the changes: %s", error->message));
	return attempt.computed;
}

/*
 * Brings the stores up to the active snapshot, and returns a query for the table's
 * rows. It reads the stores, so that both agree on the choices that ties leave open.
 */
Query *
incremental_begin_full(IncrementalRefreshState *maintenance)
{
	Circuit *circuit = maintenance->circuit;
	const Operator *result = circuit->result;
	ListCell *cell;

	if (!has_matching_stores(maintenance))
		store_create_all(circuit, maintenance->table->table);
	maintenance->table->state->signature = circuit->signature;
	progress_phase(maintenance->table->table, "running the query", PROGRESS_UNKNOWN);

	/* The table must see what upstream tables have written, and the positions must agree. */
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
	foreach(cell, circuit->operators)
	{
		if (!circuit_has_store(lfirst(cell)))
			continue;
		evaluate_in_full(circuit, lfirst(cell));
		index_advice_index_store(circuit, lfirst(cell));
	}

	/* The positions then serve only to keep the logs for another full refresh. */
	if (!may_build_on_snapshot(maintenance))
		maintenance->table->state->signature = 0;
	advance_positions(maintenance);
	return circuit_expand(circuit,
						  circuit_select(result, result->type->natts - result->hidden_columns));
}

/* Building the index after the first fill is quicker than filling it. */
void
incremental_end_full(IncrementalRefreshState *maintenance)
{
	target_create_index(maintenance->table->table);
}
