/*
 * refresh.c
 *	  Refresh a materialized table and the upstream tables of its plan.
 *
 * Locks: see plan.c. None blocks a reader, or a writer of the sources.
 * Snapshot: one for the whole plan, taken after the locks; in a REPEATABLE READ
 * transaction, that transaction's own.
 * User: each table's owner: see owner.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/capture.h"
#include "incremental/incremental.h"
#include "layout/label.h"
#include "layout/partitions.h"
#include "refresh/apply.h"
#include "refresh/conflicts.h"
#include "refresh/formatter.h"
#include "refresh/graph.h"
#include "refresh/guard.h"
#include "refresh/owner.h"
#include "refresh/query.h"
#include "refresh/refresh.h"
#include "refresh/tidy.h"
#include "settings.h"
#include "util/commit.h"
#include "util/progress.h"
#include "util/scope.h"
#include "util/shared.h"
#include "worker/slots.h"

/* One run makes up for at most so many ticks, and so many partitions. */
#define MAX_TICKS 100000
#define MAX_TICK_PARTITIONS 64

#define WORKER_LOCK_TIMEOUT "200ms"

/* A function in a query could try to refresh its own table. */
static bool refresh_is_running;

/* A tick is served once, so it waits for the ticks that upstream tables have yet to make up. */
static TimestampTz
latest_servable_tick(const Materialized *table, TimestampTz now)
{
	TimestampTz latest = now;
	ListCell *cell;

	foreach(cell, graph_all_inputs(table->table))
	{
		const Materialized *upstream = schedule_read(lfirst_oid(cell));

		if (upstream != NULL && upstream->ticks && upstream->state->last_tick != NEVER &&
			schedule_tick_after(upstream, upstream->state->last_tick) <= now)
			latest = Min(latest, upstream->state->last_tick);
	}
	return latest;
}

/* The conditions for the partitions of the ticks that have come; moves last_tick past them. */
static List *
take_ticks(Materialized *table, const Layout *layout, TimestampTz now)
{
	RefreshState *state = table->state;
	TimestampTz tick = state->last_tick;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tick", ALLOCSET_DEFAULT_SIZES);
	List *conditions = NIL;

	for (int i = 0; i < MAX_TICKS && list_length(conditions) < MAX_TICK_PARTITIONS; i++)
	{
		MemoryContext caller;
		char *condition;

		CHECK_FOR_INTERRUPTS();
		tick = schedule_tick_after(table, tick);
		if (tick > now)
			break;
		state->last_tick = tick;
		caller = MemoryContextSwitchTo(scratch);
		condition = label_condition(
			layout, formatter_label(layout, schedule_time_of_partition(table, tick)));
		MemoryContextSwitchTo(caller);
		if (conditions == NIL || strcmp(condition, llast(conditions)) != 0)
			conditions = lappend(conditions, pstrdup(condition));
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	return conditions;
}

/* Makes the rows that meet the condition those of the query. */
static void
replace_rows(Materialized *table, Layout *layout, const char *condition, Query *query,
			 RefreshRun *run)
{
	Difference *difference = difference_begin(query_row_type(table->table));

	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
	progress_phase(table->table, "reading the table", PROGRESS_UNKNOWN);
	query_read_contents(table->table, condition, difference_add_old, difference);
	progress_phase(table->table, "running the query", PROGRESS_UNKNOWN);
	query_run(query, NULL, difference_add_new, difference);
	progress_phase(table->table, "comparing rows", PROGRESS_UNKNOWN);
	difference_compute(difference);
	apply_difference(layout, difference, table->state, run);
}

/* The table is no fresher than the materialized tables that it has read. */
static void
set_timestamps(Materialized *table, TimestampTz snapshot_time)
{
	RefreshState *state = table->state;
	ListCell *cell;

	state->data_timestamp = state->refreshed_at = snapshot_time;
	foreach(cell, graph_inputs(table->table))
	{
		Materialized *upstream = schedule_read(lfirst_oid(cell));

		if (upstream == NULL)
			continue;

		/* A refresh of it that has committed since our snapshot does not count. */
		schedule_read_state(upstream, GetActiveSnapshot());
		schedule_trail_upstream(state, upstream);
	}
}

/* Unless some ticks are still to be made up, the table is now as of the snapshot. */
static void
note_success(Materialized *table, bool by_tick, TimestampTz snapshot_time)
{
	RefreshState *state = table->state;

	if (!by_tick || schedule_tick_after(table, state->last_tick) > snapshot_time)
		set_timestamps(table, snapshot_time);

	/* Ticks that upstream tables had not reached are still to be served. */
	if (!table->ticks)
		state->last_tick = NEVER;
	else if (!by_tick)
		state->last_tick = schedule_tick_at_or_before(
			table, state->data_timestamp != NEVER ? state->data_timestamp : snapshot_time);
	state->needs_full_refresh = false;
	state->failures = state->restored_by = 0;
	state->last_error = NULL;
}

/* The estimate rises at once, and falls slowly. */
static void
note_duration(RefreshState *state, int64 duration)
{
	state->expected_duration = Max(duration, (3 * state->expected_duration + duration) / 4);
}

/* The stores and the positions are for the whole table, so a label cannot narrow this. */
static void
refresh_continuous(Maintenance *maintenance, Layout *layout, bool in_full, RefreshRun *run)
{
	run->kind = "incremental";
	if (!in_full && incremental_apply(maintenance, layout, run))
		return;
	run->kind = "full";
	replace_rows(maintenance->table, layout, "true", incremental_begin_full(maintenance), run);
	incremental_end_full(maintenance);
}

static void
refresh_table(Materialized *table, Maintenance *maintenance, const RefreshRequest *request,
			  TimestampTz snapshot_time, TimestampTz plan_started_at)
{
	RefreshState *state = table->state;
	bool commanded = request->cause == CAUSE_COMMAND && table->table == request->table;
	bool by_label = commanded && request->label != NULL && maintenance == NULL;
	bool by_tick = table->ticks && !commanded && !state->needs_full_refresh;
	RefreshRun run = {
		GetCurrentTimestamp(), 0, by_label || by_tick ? "partition" : "full", 0, 0, NULL};
	Layout *layout = layout_make(table->table, table->definition, true);
	Scope scope = owner_become(table->table, table->materialization);
	List *conditions =
		by_tick ? take_ticks(table, layout, latest_servable_tick(table, snapshot_time))
				: list_make1(by_label ? label_condition(layout, request->label) : "true");
	ListCell *cell;

	if (maintenance != NULL)
		refresh_continuous(maintenance, layout, commanded, &run);
	foreach(cell, maintenance == NULL ? conditions : NIL)
		replace_rows(table, layout, lfirst(cell),
					 query_for_result(table->materialization->view, query_row_type(table->table),
									  lfirst(cell)),
					 &run);
	scope_leave(scope);
	if (conditions == NIL)
		return;

	state->attempted_at = GetCurrentTimestamp();
	run.duration = state->attempted_at - run.started_at;
	if (!by_label)
		note_success(table, by_tick, snapshot_time);

	/* A full refresh says nothing of how long the next batch of changes will take. */
	if (!by_label && (maintenance == NULL || strcmp(run.kind, "full") != 0))
		note_duration(state, state->attempted_at - plan_started_at);
	if (layout->depth > 0 && (run.rows_deleted > 0 || state->has_empty_partitions))
		state->has_empty_partitions = partitions_empty(layout, false) != NIL;
	state_record_run(state, &run);
	state_write(state);
}

/* Returns a time by which all that the snapshot lacks was still uncommitted. */
static TimestampTz
push_snapshot(List *plan)
{
	TimestampTz time =
		IsolationUsesXactSnapshot() ? GetCurrentTransactionStartTimestamp() : GetCurrentTimestamp();
	ListCell *cell;

	PushCopiedSnapshot(GetTransactionSnapshot());
	foreach(cell, IsolationUsesXactSnapshot() ? plan : NIL)
		conflicts_check(((Materialized *) lfirst(cell))->table);
	return time;
}

static void
name_table_in_errors(void *argument)
{
	const RefreshRequest *request = argument;

	if (request->working_name != NULL)
		errcontext("refresh of materialized table \"%s\"", request->working_name);
}

static void
work_on(RefreshRequest *request, Oid table)
{
	request->working_on = table;
	request->working_name = get_rel_name(table);
}

/* NULL for a table that can only be refreshed in full. */
static Maintenance *
prepare_table(Materialized *table, RefreshCause cause)
{
	Maintenance *maintenance;
	Scope scope;

	if (table->materialization->mode != REFRESH_CONTINUOUS)
		return NULL;
	scope = owner_become(table->table, table->materialization);

	/* Writers would queue behind a worker that waits to put triggers on their table. */
	if (cause == CAUSE_SCHEDULE)
		scope_set("lock_timeout", WORKER_LOCK_TIMEOUT);
	maintenance = incremental_prepare(table);
	scope_leave(scope);
	return maintenance;
}

/* Where workers run, they do this. */
static void
trim_logs_at_commit(const Maintenance *maintenance)
{
	ListCell *cell;

	if (maintenance == NULL || (shared_is_available() && settings_max_workers > 0))
		return;
	foreach(cell, maintenance->positions)
		commit_before(capture_trim, ((const Position *) lfirst(cell))->source);
}

static RefreshOutcome
run_plan(RefreshRequest *request, List *plan)
{
	TimestampTz started_at = GetCurrentTimestamp();
	List *prepared = NIL;
	TimestampTz snapshot_time;
	ListCell *cell;

	plan_lock_sources(plan);
	foreach(cell, plan)
	{
		Maintenance *maintenance;

		work_on(request, ((Materialized *) lfirst(cell))->table);
		maintenance = prepare_table(lfirst(cell), request->cause);
		prepared = lappend(prepared, maintenance);
		trim_logs_at_commit(maintenance);

		/* A worker commits, to let the writers go on, and comes back. */
		if (maintenance != NULL && maintenance->blocks_others && request->cause == CAUSE_SCHEDULE)
			return OUTCOME_BUSY;
	}
	request->working_name = NULL;

	foreach(cell, plan)
		guard_review(((Materialized *) lfirst(cell))->state);
	snapshot_time = push_snapshot(plan);
	foreach(cell, plan)
	{
		Materialized *table = lfirst(cell);

		work_on(request, table->table);
		refresh_table(table, list_nth(prepared, foreach_current_index(cell)), request,
					  snapshot_time, started_at);
		if (request->cause != CAUSE_SCHEDULE && table->state->has_empty_partitions)
			tidy_at_commit(table->table);
	}
	PopActiveSnapshot();
	progress_end();
	return OUTCOME_DONE;
}

RefreshOutcome
refresh_run(RefreshRequest *request)
{
	ErrorContextCallback callback = {error_context_stack, name_table_in_errors, request};
	volatile RefreshOutcome outcome = OUTCOME_DONE;
	List *plan;

	if (refresh_is_running)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot start a refresh inside a refresh"));
	request->working_on = request->table;
	plan = plan_make(request->table, request->cause);
	if (plan == NIL)
		return OUTCOME_BUSY;
	if (request->cause != CAUSE_SCHEDULE)
		slots_wake_at_commit();
	else if (schedule_next_refresh(llast(plan)) > GetCurrentTimestamp())
		return OUTCOME_DONE; /* another refresh came first */

	refresh_is_running = true;
	PG_TRY();
	{
		error_context_stack = &callback;
		outcome = run_plan(request, plan);
	}
	PG_FINALLY();
	{
		refresh_is_running = false;
	}
	PG_END_TRY();
	return outcome;
}

/*
 * Call in a new transaction. Returns whether the error is news. If another
 * refresh has begun meanwhile, nothing is recorded, and that one will report.
 */
bool
refresh_record_failure(Oid table, TimestampTz started_at, const char *error)
{
	Materialized *failed = plan_lock(table, false) ? schedule_read(table) : NULL;
	RefreshRun run = {.started_at = started_at, .error = error};
	RefreshState *state;
	bool is_news;

	if (failed == NULL)
		return false;
	state = failed->state;
	is_news = state->last_error == NULL ||
			  strncmp(state->last_error, error, strlen(state->last_error)) != 0;
	state->attempted_at = GetCurrentTimestamp();
	state->failures++;
	state->last_error = pstrdup(error);
	state->restored_by = 0;

	run.duration = state->attempted_at - started_at;
	if (state->needs_full_refresh)
		run.kind = "full";
	else if (failed->materialization->mode == REFRESH_CONTINUOUS)
		run.kind = "incremental";
	else
		run.kind = failed->ticks ? "partition" : "full";
	state_record_run(state, &run);
	state_write(state);
	return is_news;
}
