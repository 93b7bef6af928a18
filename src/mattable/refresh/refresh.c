/*
 * refresh.c
 *	  Refresh a materialized table and the upstream tables of its plan.
 *
 * Locks: see refresh_set.c. None blocks a reader, or a writer of the sources.
 * Snapshot: one for the whole plan, taken after the locks; in a REPEATABLE READ
 * transaction, that transaction's own: see snapshot_checks.c.
 * User: each table's owner: see query_owner.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/capture.h"
#include "catalog/definition_io.h"
#include "catalog/dependency_graph.h"
#include "catalog/progress.h"
#include "catalog/write_protection.h"
#include "compat.h"
#include "distribution/alter/partitions.h"
#include "mattable/apply/apply.h"
#include "mattable/frozen/frozen_rows.h"
#include "mattable/frozen/history.h"
#include "mattable/refresh/drop_empty_partitions.h"
#include "mattable/refresh/fingerprint.h"
#include "mattable/refresh/incremental.h"
#include "mattable/refresh/mode_review.h"
#include "mattable/refresh/refresh.h"
#include "mattable/schedule/ticks.h"
#include "query/query_owner.h"
#include "query/rows_read.h"
#include "query/snapshot_checks.h"
#include "settings.h"
#include "util/commit.h"
#include "util/lock.h"
#include "util/scope.h"
#include "util/shared.h"
#include "util/worker_slots.h"

/* What the tables of one plan share. */
typedef struct PlanRun
{
	const RefreshRequest *request;
	TimestampTz started_at;
	Horizon transactions; /* from before the snapshot was taken */
	TimestampTz snapshot_time;
	List *repaired; /* OIDs of the tables that others may have written to */
} PlanRun;

/* A function in a query could try to refresh its own table. */
static bool refresh_is_running;

/* Makes the open rows that meet the condition those of the query. */
static void
replace_rows(MatTable *table, FrozenRows *frozen, Layout *layout, const char *condition,
			 RefreshRun *run)
{
	apply_difference(layout, frozen_rows_compare(frozen, condition, NULL), table->state, run);
}

/*
 * Makes all rows that meet the condition those of the query. A CONTINUOUS table has caught up, so
 * an open row differs only by a tie, by rounding or by a mislabeled function. The stores then no
 * longer match the table, and the next refresh must not be skipped.
 */
static void
override_rows(MatTable *table, const FrozenRows *frozen, Layout *layout, const char *condition,
			  RefreshRun *run)
{
	bool changes_open_rows;

	apply_difference(layout, frozen_rows_override(frozen, condition, &changes_open_rows),
					 table->state, run);
	if (changes_open_rows)
	{
		table->state->signature = 0;
		table->state->fingerprint = FINGERPRINT_UNKNOWN;
	}
	if (run->reason == NULL)
		run->kind = "partition";
}

/* Sets the table's timestamps, no later than those of materialized tables it has read. */
static void
set_timestamps(MatTable *table, TimestampTz snapshot_time)
{
	RefreshState *state = table->state;
	ListCell *cell;

	state->data_timestamp = state->refreshed_at = snapshot_time;
	foreach(cell, graph_inputs(table->table))
	{
		MatTable *upstream = schedule_read(lfirst_oid(cell));

		if (upstream == NULL)
			continue;

		/* A refresh of it that has committed since our snapshot does not count. */
		schedule_read_state(upstream, GetActiveSnapshot());
		schedule_trail_upstream(state, upstream);
	}
}

/* Records a success. "until" is the time up to which partitions have been replaced. */
static void
note_success(MatTable *table, TimestampTz until, const PlanRun *plan)
{
	RefreshState *state = table->state;
	TimestampTz complete = Max(state->data_timestamp, state->last_tick);

	if (until == plan->snapshot_time || !ticks_are_pending(table, plan->snapshot_time))
		set_timestamps(table, plan->snapshot_time);
	if (until != plan->snapshot_time)
		state->data_timestamp = complete;
	if (table->ticks || state->last_tick != NEVER)
	{
		if (!table->ticks)
			state->last_tick = NEVER;
		definition_write_last_tick(table->table, state->last_tick);
	}
	state->needs_full_refresh = false;
	state->failures = state->restored_by = 0;
	state->last_error = NULL;
}

/* Updates the expected duration, which rises at once and falls slowly. */
static void
note_duration(RefreshState *state, int64 duration)
{
	state->expected_duration = Max(duration, (3 * state->expected_duration + duration) / 4);
}

/* Refreshes a CONTINUOUS table. Its stores and positions cover all partitions, so this must. */
static void
refresh_continuous(IncrementalRefreshState *maintenance, Layout *layout, RefreshRun *run)
{
	if (run->reason == NULL)
		run->reason = incremental_apply(maintenance, layout, run);
	run->kind = run->reason == NULL ? "incremental" : "full";
	if (run->reason != NULL)
		incremental_recompute(maintenance, layout, run);
}

/* Returns why the table must be computed anew whatever its sources have done, or NULL. */
static const char *
reason_to_recompute(const MatTable *table, bool commanded, const PlanRun *plan)
{
	if (table->state->refreshed_at == NEVER)
		return "it is the table's first refresh";
	if (commanded)
		return "REFRESH was asked for";
	if (list_member_oid(plan->repaired, table->table))
		return "others could write to the table";
	if (table->state->needs_full_refresh)
		return "the table has been altered or restored";
	return NULL;
}

/* Refreshes all partitions of a table that has no circuit, unless nothing can have changed. */
static void
refresh_in_full(MatTable *table, FrozenRows *frozen, Layout *layout, RefreshRun *run)
{
	RefreshState *state = table->state;
	bool is_continuous = table->materialization->mode == REFRESH_CONTINUOUS;
	uint64 fingerprint = is_continuous ? FINGERPRINT_UNKNOWN : fingerprint_compute(table);

	if (run->reason == NULL && !state->unguarded && fingerprint != FINGERPRINT_UNKNOWN &&
		fingerprint == state->fingerprint)
	{
		run->kind = "skipped";
		run->reason = "its sources have not changed";
		return;
	}
	if (run->reason == NULL)
		run->reason = is_continuous ? state->obstacle : "the refresh mode is FULL";
	replace_rows(table, frozen, layout, "true", run);
	state->fingerprint = fingerprint;
}

/* The table's horizon, given what this run has done to those upstream. */
static Horizon
horizon_in_run(const MatTable *table, const PlanRun *plan)
{
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
	return horizon_of_inputs(table, plan->transactions, GetActiveSnapshot());
}

/*
 * Returns the conditions for the partitions to replace in a table that keeps its history, and
 * closes those that this completes. *until gets the time up to which they go, or NEVER.
 */
static List *
choose_partitions(MatTable *table, const Layout *layout, const PlanRun *plan, TimestampTz *until)
{
	RefreshCause cause = plan->request->cause;
	bool serves_ticks = cause == CAUSE_SCHEDULE || cause == CAUSE_CATCH_UP;
	bool wants_current = cause != CAUSE_SCHEDULE || table->state->needs_full_refresh ||
						 table->state->refreshed_at == NEVER;
	Horizon horizon = horizon_in_run(table, plan);
	List *missing = NIL;
	List *open;

	/* The rows may be from a dump that is older than last_tick, or does not say how old it is. */
	if (table->state->last_tick == NEVER || list_member_oid(plan->repaired, table->table))
		missing = list_make1(ticks_missing_partitions(table));
	if (table->state->last_tick == NEVER)
		ticks_close(table, horizon);

	*until = NEVER;
	if (wants_current && (serves_ticks || !ticks_are_pending(table, plan->snapshot_time)))
		*until = plan->snapshot_time;
	else if (serves_ticks && ticks_are_pending(table, horizon.time))
		*until = schedule_tick_at_or_before(table, horizon.time);
	open = ticks_partitions(table, layout, until, wants_current ? plan->snapshot_time : NEVER);

	horizon.time = Min(horizon.time, *until);
	if (serves_ticks)
		ticks_close(table, horizon);
	return list_concat(missing, open);
}

/*
 * Returns the condition of REFRESH WHERE, or NULL for the whole table. With a part of its rows, a
 * table with FROZEN WHERE would count as filled, and never get the others.
 */
static const char *
part_to_refresh(const MatTable *table, const RefreshRequest *request)
{
	return table->materialization->frozen == NULL || history_is_filled(table) ? request->condition
																			  : NULL;
}

/* Refreshes one table of the set. "planning" is the time that has been spent on it already. */
static void
refresh_table(MatTable *table, IncrementalRefreshState *maintenance, const PlanRun *plan,
			  int64 planning)
{
	const RefreshRequest *request = plan->request;
	RefreshState *state = table->state;
	bool is_target = table->table == request->table;
	bool commanded = is_target && request->cause == CAUSE_COMMAND;
	RefreshRun run = {.started_at = GetCurrentTimestamp(), .kind = "full"};
	Layout *layout = layout_make(table->table, table->definition, true);
	Scope scope = query_owner_become(table->table, table->materialization);
	FrozenRows *frozen = frozen_rows_begin(table);
	const char *part = commanded ? part_to_refresh(table, request) : NULL;
	bool only_part = part != NULL && maintenance == NULL &&
					 (table->ticks || !frozen_rows_may_cross(frozen, part));
	bool by_tick = !commanded && table->ticks && history_is_filled(table);
	List *conditions = list_make1("true");
	TimestampTz until = plan->snapshot_time;
	int64 rows_read_before = rows_read_total;
	ListCell *cell;

	if (!commanded)
		history_review(table);
	if (by_tick)
		conditions = choose_partitions(table, layout, plan, &until);
	else if (table->ticks && !only_part)
		ticks_close(table, horizon_in_run(table, plan));

	if (maintenance != NULL || (!only_part && !by_tick))
		run.reason = reason_to_recompute(table, commanded && part == NULL, plan);
	if (maintenance != NULL || only_part || by_tick)
		state->fingerprint = FINGERPRINT_UNKNOWN;
	if (maintenance != NULL)
	{
		maintenance->snapshot_time = plan->snapshot_time;
		maintenance->frozen = frozen;
		refresh_continuous(maintenance, layout, &run);
	}
	else if (by_tick)
	{
		run.kind = "partition";
		foreach(cell, conditions)
			replace_rows(table, frozen, layout, lfirst(cell), &run);
	}
	else if (!only_part)
		refresh_in_full(table, frozen, layout, &run);
	if (!only_part && conditions != NIL)
		frozen_rows_end(frozen);
	if (part != NULL)
		override_rows(table, frozen, layout, part, &run);
	scope_leave(scope);
	if (conditions == NIL)
		return;

	state->attempted_at = GetCurrentTimestamp();
	run.duration = planning + (state->attempted_at - run.started_at);
	run.rows_read = rows_read_total - rows_read_before;
	if (!only_part)
		note_success(table, until, plan);

	/* A full refresh says nothing of the next batch of changes, nor a skipped one of the query. */
	if (part == NULL && strcmp(run.kind, maintenance != NULL ? "full" : "skipped") != 0)
		note_duration(state, state->attempted_at - plan->started_at);
	if (layout->depth > 0 && (run.rows_deleted > 0 || state->has_empty_partitions))
		state->has_empty_partitions = partitions_empty(layout, false) != NIL;
	refresh_state_record_run(state, &run);
	refresh_state_write(state);
}

/* Pushes the refresh's snapshot. Returns a time by which all that it lacks was uncommitted. */
static TimestampTz
push_snapshot(List *plan)
{
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	PushCopiedSnapshot(GetTransactionSnapshot());
	if (!IsolationUsesXactSnapshot())
		return now;
	foreach(cell, plan)
		check_refresh_snapshot(((MatTable *) lfirst(cell))->table);
	return GetCurrentTransactionStartTimestamp();
}

static void
name_table_in_errors(void *argument)
{
	const RefreshRequest *request = argument;

	if (request->working_name != NULL)
		errcontext("refresh of materialized table \"%s\"", request->working_name);
	query_owner_hint_at_path(NULL);
}

static void
work_on(RefreshRequest *request, Oid table)
{
	if (request->announce != NULL)
		request->announce(table);
	request->working_on = table;
	request->working_name = get_rel_name(table);
	request->working_on_own = compat_owns_table(table, GetUserId());
}

/* Prepares an incremental refresh. Returns NULL if the table can only be refreshed in full. */
static IncrementalRefreshState *
prepare_table(MatTable *table, const RefreshRequest *request)
{
	IncrementalRefreshState *maintenance;
	Scope scope;

	if (table->materialization->mode != REFRESH_CONTINUOUS)
		return request->cause != CAUSE_DEFINITION && request->condition == NULL ? mode_review(table)
																				: NULL;
	scope = query_owner_become(table->table, table->materialization);
	maintenance = incremental_prepare(table);
	scope_leave(scope);
	return maintenance;
}

/* Has the sources' logs trimmed at commit, unless there are workers to do that. */
static void
trim_logs_at_commit(const IncrementalRefreshState *maintenance)
{
	ListCell *cell;

	if (maintenance == NULL || (shared_is_available() && settings_max_workers > 0))
		return;
	foreach(cell, maintenance->positions)
		commit_before(capture_trim, ((const Position *) lfirst(cell))->source);
}

static bool
has_ticks(List *plan)
{
	ListCell *cell;

	foreach(cell, plan)
	{
		if (((MatTable *) lfirst(cell))->ticks)
			return true;
	}
	return false;
}

/* Is the plan's last table due only for a tick, and can no tick in the plan be served yet? */
static bool
must_wait(List *plan, Horizon transactions)
{
	ListCell *cell;

	foreach(cell, plan)
	{
		const MatTable *table = lfirst(cell);

		if (table->ticks && ticks_obstacle(table, transactions) == NULL)
			return false;
	}
	return ((MatTable *) llast(plan))->ticks;
}

static RefreshOutcome
run_plan(RefreshRequest *request, List *plan, int64 choosing)
{
	int64 *planning = palloc0(list_length(plan) * sizeof(int64));
	const MatTable *target = llast(plan);
	PlanRun run = {request, GetCurrentTimestamp(), {NEVER, NULL}, NEVER, NIL};
	List *prepared = NIL;
	ListCell *cell;

	if (has_ticks(plan))
		run.transactions = horizon_of_transactions();
	if (request->cause == CAUSE_SCHEDULE && must_wait(plan, run.transactions))
	{
		request->waited = run.started_at - schedule_tick_after(target, target->state->last_tick);
		return OUTCOME_BUSY;
	}

	if (!refresh_set_lock_sources(plan, request->cause))
		return OUTCOME_BUSY;
	foreach(cell, plan)
	{
		TimestampTz began = GetCurrentTimestamp();
		IncrementalRefreshState *maintenance;

		work_on(request, ((MatTable *) lfirst(cell))->table);
		maintenance = prepare_table(lfirst(cell), request);
		prepared = lappend(prepared, maintenance);
		planning[foreach_current_index(cell)] =
			GetCurrentTimestamp() - began + (lfirst(cell) == target ? choosing : 0);
		trim_logs_at_commit(maintenance);

		/* A worker commits, to let the writers go on, and comes back. */
		if (maintenance != NULL && maintenance->blocks_others && request->cause == CAUSE_SCHEDULE)
			return OUTCOME_BUSY;
	}
	request->working_name = NULL;

	foreach(cell, plan)
	{
		MatTable *table = lfirst(cell);

		if (write_protection_review(table->state))
			run.repaired = lappend_oid(run.repaired, table->table);
	}
	run.snapshot_time = push_snapshot(plan);
	foreach(cell, plan)
	{
		MatTable *table = lfirst(cell);
		TimestampTz last_tick = table->state->last_tick;

		work_on(request, table->table);
		refresh_table(table, list_nth(prepared, foreach_current_index(cell)), &run,
					  planning[foreach_current_index(cell)]);
		request->served_ticks |= table->state->last_tick != last_tick;
		if (request->cause != CAUSE_SCHEDULE && table->state->has_empty_partitions)
			drop_empty_partitions_at_commit(table->table);
	}
	PopActiveSnapshot();
	progress_end();
	return request->cause == CAUSE_SCHEDULE && !request->served_ticks &&
				   ticks_are_pending(target, run.snapshot_time)
			   ? OUTCOME_BUSY
			   : OUTCOME_DONE;
}

/*
 * Raises the error that is being handled without its text, which goes to the server log. The
 * error of another role's table can quote rows that the caller may not read.
 */
static void
raise_without_text(const RefreshRequest *request)
{
	ErrorData *error = CopyErrorData();

	FlushErrorState();
	ereport(LOG_SERVER_ONLY, errcode(error->sqlerrcode),
			errmsg("could not refresh materialized table \"%s\": %s", request->working_name,
				   error->message));
	ereport(ERROR, errcode(error->sqlerrcode),
			errmsg(request->working_on == request->table
					   ? "could not refresh materialized table \"%s\": SQLSTATE %s"
					   : "could not refresh upstream table \"%s\": SQLSTATE %s",
				   request->working_name, unpack_sql_state(error->sqlerrcode)),
			errdetail("Only its owner can see the text of the error."));
}

RefreshOutcome
refresh_run(RefreshRequest *request)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorContextCallback callback = {error_context_stack, name_table_in_errors, request};
	volatile RefreshOutcome outcome = OUTCOME_DONE;
	int64 choosing;
	List *plan;

	if (refresh_is_running)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot start a refresh inside a refresh"));
	request->working_on = request->table;
	plan = refresh_set_make(request->table, request->cause, &choosing);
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
		outcome = run_plan(request, plan, choosing);
	}
	PG_CATCH();
	{
		refresh_is_running = false;
		if (request->working_name != NULL && !request->working_on_own &&
			geterrcode() != ERRCODE_QUERY_CANCELED)
		{
			MemoryContextSwitchTo(context);
			raise_without_text(request);
		}
		PG_RE_THROW();
	}
	PG_END_TRY();
	refresh_is_running = false;
	return outcome;
}

/*
 * Records a failed refresh, in a new transaction. Returns whether the error differs from the last.
 * If another refresh has begun meanwhile, nothing is recorded, and that one will report.
 */
bool
refresh_record_failure(Oid table, TimestampTz started_at, int code, const char *error)
{
	MatTable *failed = lock_for_refresh(table, false) ? schedule_read(table) : NULL;
	RefreshRun run = {
		.started_at = started_at, .rows_read = -1, .error = error, .error_code = code};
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
	state->error_code = code;
	state->restored_by = 0;

	run.duration = state->attempted_at - started_at;
	if (failed->ticks && state->last_tick != NEVER)
		run.kind = "partition";
	else if (failed->materialization->mode == REFRESH_CONTINUOUS && !state->needs_full_refresh)
		run.kind = "incremental";
	else
		run.kind = "full";
	refresh_state_record_run(state, &run);
	refresh_state_write(state);
	return is_news;
}
