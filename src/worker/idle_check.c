/*
 * idle_check.c
 *	  Find the CONTINUOUS tables that are due but have no change to apply, and
 *	  move their timestamps as a refresh would have, but only in shared memory.
 *	  If the same holds for all tables upstream, make them quiet: see commit_watch.c.
 *
 * A table that reads the clock is idle while no row crosses a bound. It is never quiet, as
 * no commit tells when one does.
 *
 * Locks: none on the tables, and none is waited for.
 * Snapshot: the active one, under which the caller has read all their states.
 * Nothing is written. Any doubt leaves a table due, and its refresh decides.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "catalog/idle_timestamps.h"
#include "mattable/refresh/incremental.h"
#include "util/scope.h"
#include "worker/crashes.h"
#include "worker/idle_check.h"
#include "worker/yield.h"

typedef struct IdleCheckArgs
{
	const MatTable *table;
	TimestampTz snapshot_time;
	bool is_current;
	bool reads_clock;
	List *logs;
} IdleCheckArgs;

static void
ask(void *argument)
{
	IdleCheckArgs *question = argument;

	/* Compiling a query can run its functions. */
	crashes_note_attempt(question->table->table);
	question->is_current =
		incremental_is_current(question->table->table, &question->logs, &question->reads_clock) &&
		(!question->reads_clock || incremental_is_still(question->table, question->snapshot_time));
}

/* Is there nothing to apply to the table? If so, the question gets its logs. */
static bool
has_nothing_to_do(IdleCheckArgs *question)
{
	const MatTable *table = question->table;
	const RefreshState *state = table->state;

	if (table->materialization->mode != REFRESH_CONTINUOUS || table->materialization->suspended ||
		state->needs_full_refresh || state->unguarded || state->failures > 0)
		return false;
	if (scope_try(ask, question) != NULL || !question->is_current)
		return false;

	/* The positions were the latest, which a refresh may have moved since the snapshot. */
	return refresh_state_read(table->table)->version == state->version;
}

/* Upstream first, as a table is no fresher than those that it reads. */
static void
visit(Member *member, TimestampTz snapshot_time, WatchRound round)
{
	const MatTable *table = member->table;
	RefreshState seen = *table->state;
	IdleCheckArgs question = {.table = table, .snapshot_time = snapshot_time};
	bool upstream_is_settled = true;
	List *upstream_logs = NIL;
	ListCell *cell;

	if (member->visited)
		return;
	member->visited = true;
	check_stack_depth();

	seen.data_timestamp = seen.refreshed_at = snapshot_time;
	foreach(cell, member->upstream)
	{
		Member *upstream = lfirst(cell);

		visit(upstream, snapshot_time, round);
		schedule_trail_upstream(&seen, upstream->table);
		upstream_is_settled &= upstream->is_settled;
		upstream_logs = list_concat_unique_oid(upstream_logs, upstream->logs);
	}
	if (!has_nothing_to_do(&question) || !idle_remember(&seen, table->freshness))
		return;
	member->is_settled = upstream_is_settled && !question.reads_clock;
	member->logs = list_concat_unique_oid(question.logs, upstream_logs);
	if (member->is_settled)
		commit_watch_start(table->table, member->logs, round);
	idle_recall(table->state);
}

/* Looking at idle tables early brings them into step, so that the worker wakes once for all. */
static bool
is_half_way(const MatTable *table, TimestampTz due, TimestampTz now)
{
	return table->state->idle && due != NOT_DUE && due - now <= now - table->state->refreshed_at;
}

void
check_idle_tables(List *members, TimestampTz snapshot_time, WatchRound round)
{
	List *due_now = NIL;
	List *half_way = NIL;
	bool idle_table_is_due = false;
	Scope scope = scope_enter();
	ListCell *cell;

	foreach(cell, members)
	{
		Member *member = lfirst(cell);
		TimestampTz due = schedule_next_look(member->table);

		member->visited = member->is_settled = false;
		member->logs = NIL;
		if (due <= snapshot_time)
		{
			due_now = lappend(due_now, member);
			idle_table_is_due |= member->table->state->idle;
		}
		else if (is_half_way(member->table, due, snapshot_time))
			half_way = lappend(half_way, member);
	}

	yield_limit_lock_waits(1);
	if (idle_table_is_due)
		due_now = list_concat(due_now, half_way);
	foreach(cell, due_now)
		visit(lfirst(cell), snapshot_time, round);
	if (due_now != NIL)
		crashes_note_attempt(InvalidOid);
	scope_leave(scope);
}
