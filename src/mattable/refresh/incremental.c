/*
 * incremental.c
 *	  Refresh a CONTINUOUS table: by its changes if possible, or else in full.
 *
 * Each process compiles the circuit from the view, and keeps it while nothing changes
 * (circuit_cache.c). What is stored is the table, the stores, the positions in the logs and the
 * circuit's signature. One transaction changes them all, under the refresh lock.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/capture.h"
#include "capture/trigger_check.h"
#include "catalog/progress.h"
#include "compat.h"
#include "ivm/compile/circuit_cache.h"
#include "ivm/exec/fallback_cost.h"
#include "ivm/exec/store.h"
#include "ivm/operators/operators.h"
#include "ivm/tree/clock.h"
#include "mattable/apply/apply.h"
#include "mattable/apply/row_index.h"
#include "mattable/frozen/frozen_rows.h"
#include "mattable/refresh/incremental.h"
#include "mattable/refresh/target.h"
#include "query/query.h"
#include "query/query_owner.h"
#include "query/rows_read.h"
#include "settings.h"
#include "util/scope.h"

/* After an idle check has read so many rows, a refresh moves the clock past them. */
#define MAX_IDLE_ROWS 1000

/* The obstacle of a table whose circuit has passed the bound of fallback_cost_limit_recursion(). */
#define OBSTACLE_ENDLESS                                                                           \
	"a recursive query has grown so large that it may have no end; give it one, or a materialized table of its own, and run REFRESH"

const Circuit *
incremental_compile(Oid table, const MatTableDef *materialization)
{
	return circuit_cache_get(table, materialization->view);
}

/*
 * Raises an error inside a statement that writes to the source. The snapshot would see its
 * rows, which it has not logged yet.
 */
static void
refuse_running_writer(Oid source)
{
	bool in_trigger = DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH)) > 0;
	ListCell *cell;

	/* Without an XID nothing has been written, and no partition need be opened. */
	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;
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

static void
warn_of_obstacle(const MatTable *table, const char *reason)
{
	ereport(WARNING, errmsg("materialized table \"%s\" is refreshed in full for now: %s",
							get_rel_name(table->table), reason));
}

/*
 * Has the table refreshed in full while its circuit is of no use. Logging goes on, for the day
 * that this changes, but no entries are kept for this table.
 */
static void
give_up(MatTable *table, const char *reason)
{
	ListCell *cell;

	table->state->obstacle = pstrdup(reason);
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

/* Takes the locks that incremental_prepare() is going to need on the sources, all together. */
void
incremental_lock_sources(const MatTable *table)
{
	const Circuit *circuit = incremental_compile(table->table, table->materialization);
	List *former = position_list_of_table(table->table);
	List *joined = NIL;
	ListCell *cell;

	if (circuit->unsupported_reason != NULL)
		return;
	foreach(cell, circuit->sources)
	{
		const SourceOperator *source = lfirst(cell);

		(void) take_position(&former, table->table, source->op.table);
		if (!trigger_check_is_complete(source->op.table, source->columns, false))
			joined = lappend_oid(joined, source->op.table);
	}
	capture_lock_sources(joined, former);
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
	maintenance->obstacle = table->state->obstacle;
	table->state->obstacle = NULL;
	if (maintenance->circuit->unsupported_reason != NULL)
	{
		if (table->state->signature != 0)
			warn_of_obstacle(table, maintenance->circuit->unsupported_reason);
		give_up(table, maintenance->circuit->unsupported_reason);
		return NULL;
	}
	foreach(cell, maintenance->circuit->sources)
	{
		const SourceOperator *source = lfirst(cell);
		Position *position = take_position(&former, table->table, source->op.table);

		refuse_running_writer(source->op.table);
		maintenance->blocks_others |= capture_subscribe(position, source->columns);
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
	List *positions = position_list_of_table(table);
	ListCell *cell;

	store_drop_all(table);
	capture_lock_sources(NIL, positions);
	foreach(cell, positions)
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

/* Finds the stores. Returns false if one is missing, or if another circuit has filled them. */
static bool
find_stores(const MatTable *table, CircuitState *state)
{
	/* Frozen rows are not the query's. */
	if (table->materialization->frozen == NULL)
		target_offer_as_store(table->table, state);
	return table->state->signature == state->circuit->signature &&
		   store_find_all(state, table->table);
}

/* Returns a state for the circuit, whose clock is the time of the snapshot. */
static CircuitState *
create_state(const MatTable *table, const Circuit *circuit, CircuitMode mode,
			 TimestampTz snapshot_time)
{
	CircuitState *state = circuit_state_create(circuit, mode);

	state->previous_clock = table->state->clock;
	state->clock = circuit->reads_clock ? clock_reading(snapshot_time) : snapshot_time;
	return state;
}

/*
 * Moves the table's clock and its positions to the state's. Call before the table is written, as
 * a trigger on that could write to a source.
 */
static void
advance_positions(const IncrementalRefreshState *maintenance, const CircuitState *state)
{
	ListCell *cell;

	maintenance->table->state->clock = state->clock;
	foreach(cell, maintenance->positions)
		capture_advance(lfirst(cell));
}

typedef struct IncrementalAttempt
{
	IncrementalRefreshState *maintenance;
	CircuitState *state;
	Layout *layout;
	RefreshRun *run;
	StepResult result;
	bool computed; /* what is left is to write the table */
} IncrementalAttempt;

/* Takes the logs through the circuit. The difference stays NULL if the result is unchanged. */
static StepResult
compute_difference(CircuitState *state, const Layout *layout, FrozenRows *frozen,
				   RefreshCosts *costs, TargetChanges *target)
{
	const Circuit *circuit = state->circuit;
	TimestampTz started_at = GetCurrentTimestamp();
	int64 changes;
	StepResult result;
	Delta *delta;

	progress_phase(layout->table, "reading changes", PROGRESS_UNKNOWN);
	result = fallback_cost_read_changes(state, costs, &changes);
	rows_read_total += changes;
	if (result != STEP_DONE)
		return result;

	progress_phase(layout->table, "computing changes", PROGRESS_UNKNOWN);
	fallback_cost_limit_joins(state);

	/*
	 * For a small delta, have the planner prefer index scans. The pages are likely to be in
	 * shared buffers, since writers have just touched them.
	 */
	if (state->join_budget == JOIN_UNLIMITED)
		scope_set("random_page_cost", psprintf("%g", Min(random_page_cost, seq_page_cost / 2)));
	result = circuit_state_step(state, list_difference_ptr(circuit->operators, circuit->sources));
	delta = circuit_state_of(state, circuit->result)->delta;
	if (result != STEP_DONE)
		return result;
	delta = frozen_rows_filter_delta(frozen, state->pool, delta);
	if (delta != NULL)
		*target = target_changes(layout, delta);
	if (delta != NULL && target->difference == NULL)
		return STEP_TARGET_LACKS_ROW;
	if (delta != NULL)
		frozen_rows_keep_keys(frozen, target->difference);
	fallback_cost_note_incremental(costs, changes, GetCurrentTimestamp() - started_at);
	return STEP_DONE;
}

/* Says why a step has given up. There is no default, so that the compiler notices a new result. */
static const char *
describe_step_result(StepResult result)
{
	switch (result)
	{
		case STEP_LOG_INCOMPLETE:
			return "a source has had TRUNCATE, or DDL that its log cannot follow";
		case STEP_TOO_MANY_CHANGES:
			return "so many rows have changed that it is cheaper";
		case STEP_TOO_MANY_JOINED_ROWS:
			return "the changes join to so many rows that it is cheaper";
		case STEP_TOO_MANY_CROSSED:
			return "so many rows have crossed a bound that it is cheaper";
		case STEP_TOO_MANY_DERIVED:
			return "so many rows of a recursive query have changed that it is cheaper";
		case STEP_TARGET_LACKS_ROW:
			return "a row that is to be deleted was not found";
		case STEP_DONE:
			break;
	}
	elog(ERROR, "unexpected result of a step: %d", (int) result);
}

static void
attempt_changes(void *argument)
{
	IncrementalAttempt *attempt = argument;
	IncrementalRefreshState *maintenance = attempt->maintenance;
	CircuitState *state = attempt->state;
	TargetChanges target = {0};
	Scope scope = scope_enter();

	scope_set("jit", "off");
	scope_set("max_parallel_workers_per_gather", "0");
	fallback_cost_limit_recursion(state->circuit);
	state->positions = maintenance->positions;
	state->follows_purges = maintenance->table->materialization->frozen != NULL;
	state->pool = delta_pool_begin();
	attempt->result = compute_difference(state, attempt->layout, maintenance->frozen,
										 &maintenance->table->state->costs, &target);
	delta_pool_end(state->pool);
	scope_leave(scope);

	attempt->computed = attempt->result == STEP_DONE;
	if (attempt->computed)
		advance_positions(maintenance, state);
	if (target.difference != NULL)
		apply_with_updates(attempt->layout, target.difference, target.updates,
						   maintenance->table->state, attempt->run);
}

static bool
may_be_endless(const Circuit *circuit, const ErrorData *error)
{
	return circuit->may_not_end && error->sqlerrcode == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED;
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

/* Returns why the logs and stores cannot be built on, or NULL. Finds the stores. */
static const char *
reason_against_changes(const IncrementalRefreshState *maintenance, CircuitState *state)
{
	uint64 signature = maintenance->table->state->signature;
	ListCell *cell;

	if (signature != 0 && signature != state->circuit->signature)
		return "the query, or something that it uses, has been altered";
	foreach(cell, maintenance->positions)
	{
		if (!((const Position *) lfirst(cell))->valid)
			return "a source's changes were not kept for the table";
	}
	if (!has_usable_positions(maintenance))
		return "the transaction has altered or locked a source since its snapshot";
	if (signature == 0 || (state->circuit->reads_clock && state->previous_clock == NEVER))
		return "the previous refresh left nothing to build on";
	if (!row_index_ensure(maintenance->table->table))
		return "the table's row index is missing";
	if (!find_stores(maintenance->table, state))
		return "a store or its index is missing";
	if (maintenance->table->state->unguarded && OidIsValid(state->table_as_store.table))
		return "others could write to the table";
	return NULL;
}

/*
 * Applies the changes that the active snapshot sees, and returns NULL. Or else it returns why
 * the table needs a full refresh, in words that quote no row.
 *
 * Deriving changes pairs rows that never existed together (see join_delta.c), so it can
 * divide by zero where the query does not. The full refresh tells which it is.
 */
const char *
incremental_apply(IncrementalRefreshState *maintenance, Layout *layout, RefreshRun *run)
{
	CircuitState *state = create_state(maintenance->table, maintenance->circuit, CIRCUIT_STEP,
									   maintenance->snapshot_time);
	IncrementalAttempt attempt = {maintenance, state, layout, run, STEP_DONE, false};
	const char *reason = reason_against_changes(maintenance, state);
	ErrorData *error;

	Assert(!maintenance->table->state->needs_full_refresh);

	/* Finding that out is costly, so only REFRESH or an ALTER, which do not come here, try again.
	 */
	maintenance->is_held_back =
		maintenance->obstacle != NULL && strcmp(maintenance->obstacle, OBSTACLE_ENDLESS) == 0;
	if (maintenance->is_held_back)
		return OBSTACLE_ENDLESS;
	if (reason != NULL)
		return reason;
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();

	error = scope_try(attempt_changes, &attempt);
	if (error != NULL &&
		(attempt.computed || !(comes_from_data(error) || may_be_endless(state->circuit, error))))
		ReThrowError(error);
	if (error == NULL)
		return attempt.computed ? NULL : describe_step_result(attempt.result);
	ereport(DEBUG1, errmsg_internal("could not derive the changes: %s", error->message));
	return psprintf("working out the changes failed with SQLSTATE %s",
					unpack_sql_state(error->sqlerrcode));
}

/*
 * Has the clock changed nothing between the table's latest refresh and the active snapshot? The
 * logs have nothing for the table. This writes nothing, so the next refresh scans the range again.
 */
bool
incremental_is_still(const MatTable *table, TimestampTz snapshot_time)
{
	Scope scope = query_owner_become(table->table, table->materialization);
	const Circuit *circuit = incremental_compile(table->table, table->materialization);
	int64 rows_read_before = rows_read_total;
	bool is_still = false;

	if (circuit->unsupported_reason == NULL && table->state->clock != NEVER)
	{
		CircuitState *state = create_state(table, circuit, CIRCUIT_STEP, snapshot_time);

		scope_set("jit", "off");
		scope_set("max_parallel_workers_per_gather", "0");
		fallback_cost_limit_recursion(circuit);
		state->pool = delta_pool_begin();
		is_still = find_stores(table, state) && circuit_state_is_still(state);
		delta_pool_end(state->pool);
	}
	scope_leave(scope);
	return is_still && rows_read_total - rows_read_before <= MAX_IDLE_ROWS;
}

/*
 * Brings the stores up to the active snapshot, and returns a query for the table's
 * rows. It reads the stores, so that both agree on the choices that ties leave open.
 */
static Query *
fill_stores(IncrementalRefreshState *maintenance)
{
	const Circuit *circuit = maintenance->circuit;
	const Operator *result = circuit->result;
	CircuitState *state =
		create_state(maintenance->table, circuit, CIRCUIT_FILL, maintenance->snapshot_time);

	if (!find_stores(maintenance->table, state))
	{
		store_create_all(state, maintenance->table->table);
		maintenance->table->state->costs = (RefreshCosts){0};
	}
	maintenance->table->state->signature = circuit->signature;
	progress_phase(maintenance->table->table, "running the query", PROGRESS_UNKNOWN);

	/* The table must see what upstream tables have written, and the positions must agree. */
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
	circuit_state_fill(state);

	/* The positions then serve only to keep the logs for another full refresh. */
	if (!may_build_on_snapshot(maintenance))
		maintenance->table->state->signature = 0;
	advance_positions(maintenance, state);
	return circuit_state_expand(
		state, circuit_select(result, result->type->natts - result->hidden_columns));
}

static void
attempt_fill(void *argument)
{
	IncrementalAttempt *attempt = argument;
	IncrementalRefreshState *maintenance = attempt->maintenance;
	MatTable *table = maintenance->table;
	TimestampTz started_at = GetCurrentTimestamp();
	Scope scope = scope_enter();
	Difference *difference;

	fallback_cost_limit_recursion(maintenance->circuit);
	difference = frozen_rows_compare(maintenance->frozen, "true", fill_stores(maintenance));
	scope_leave(scope);
	attempt->computed = true;

	fallback_cost_note_full(maintenance->circuit, &table->state->costs,
							GetCurrentTimestamp() - started_at);
	apply_difference(attempt->layout, difference, table->state, attempt->run);
}

/* Is CONTINUOUS our choice for the table, and might it have been spared the error in FULL mode? */
static bool
is_spared_by_full(const MatTable *table, const ErrorData *error)
{
	return table->materialization->declared_mode == REFRESH_UNSPECIFIED &&
		   (error->sqlerrcode == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED ||
			error->sqlerrcode == ERRCODE_INTERNAL_ERROR);
}

/*
 * Refreshes the table and its stores in full, and returns NULL. Or else it returns why the
 * circuit cannot be computed, in words that quote no row.
 */
static const char *
recompute_by_circuit(IncrementalRefreshState *maintenance, Layout *layout, RefreshRun *run)
{
	IncrementalAttempt attempt = {.maintenance = maintenance, .layout = layout, .run = run};
	ErrorData *error = scope_try(attempt_fill, &attempt);

	if (error == NULL)
		return NULL;
	if (!attempt.computed && may_be_endless(maintenance->circuit, error))
		return OBSTACLE_ENDLESS;
	if (attempt.computed ||
		!(comes_from_data(error) || is_spared_by_full(maintenance->table, error)))
		ReThrowError(error);
	ereport(DEBUG1, errmsg_internal("could not fill the stores: %s", error->message));
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION)
		return psprintf("computing its steps fails with SQLSTATE %s, though the query runs",
						unpack_sql_state(error->sqlerrcode));
	return psprintf("a step fails with SQLSTATE %s for rows that the query leaves out; "
					"filter those in the subquery",
					unpack_sql_state(error->sqlerrcode));
}

/*
 * Refreshes the table in full. A circuit computes rows that the query's plan may never reach, so
 * if it fails, the query runs as it is written. An error of the query's own is then raised again.
 */
void
incremental_recompute(IncrementalRefreshState *maintenance, Layout *layout, RefreshRun *run)
{
	MatTable *table = maintenance->table;
	const char *obstacle = maintenance->is_held_back
							   ? OBSTACLE_ENDLESS
							   : recompute_by_circuit(maintenance, layout, run);

	if (obstacle == NULL)
	{
		/* Building the index after the first fill is quicker than filling it. */
		(void) row_index_review(table->table);
		return;
	}

	give_up(table, obstacle);
	run->reason = obstacle;
	apply_difference(layout, frozen_rows_compare(maintenance->frozen, "true", NULL), table->state,
					 run);
	if (maintenance->obstacle == NULL)
		warn_of_obstacle(table, obstacle);
}
