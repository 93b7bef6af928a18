/*
 * idle_check.c
 *	  Find the CONTINUOUS tables that are due but have no change to apply, and
 *	  move their timestamps as a refresh would have, but only in shared memory.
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
#include "worker/idle_check.h"

typedef struct IdleCheckArgs
{
	Oid table;
	bool is_current;
} IdleCheckArgs;

static void
ask(void *argument)
{
	IdleCheckArgs *question = argument;

	question->is_current = incremental_is_current(question->table);
}

static bool
has_nothing_to_do(const MatTable *table)
{
	const RefreshState *state = table->state;
	IdleCheckArgs question = {table->table, false};

	if (table->materialization->mode != REFRESH_CONTINUOUS || table->materialization->suspended ||
		state->needs_full_refresh || state->unguarded || state->failures > 0)
		return false;
	return scope_try(ask, &question) == NULL && question.is_current;
}

/* Upstream first, as a table is no fresher than those that it reads. */
static void
visit(Member *member, TimestampTz snapshot_time)
{
	const MatTable *table = member->table;
	RefreshState seen = *table->state;
	ListCell *cell;

	if (member->visited)
		return;
	member->visited = true;
	check_stack_depth();

	seen.data_timestamp = seen.refreshed_at = snapshot_time;
	foreach(cell, member->upstream)
	{
		visit(lfirst(cell), snapshot_time);
		schedule_trail_upstream(&seen, ((Member *) lfirst(cell))->table);
	}
	if (has_nothing_to_do(table) && idle_remember(&seen, snapshot_time + table->freshness))
		idle_recall(table->state);
}

/* Looking at idle tables early brings them into step, so that the worker wakes once for all. */
static bool
is_half_way(const MatTable *table, TimestampTz due, TimestampTz now)
{
	return table->state->idle && due != NOT_DUE && due - now <= now - table->state->refreshed_at;
}

void
check_idle_tables(List *members, TimestampTz snapshot_time)
{
	List *due_now = NIL;
	List *half_way = NIL;
	bool idle_table_is_due = false;
	Scope scope = scope_enter();
	ListCell *cell;

	foreach(cell, members)
	{
		Member *member = lfirst(cell);
		TimestampTz due = schedule_next_refresh(member->table);

		member->visited = false;
		if (due <= snapshot_time)
		{
			due_now = lappend(due_now, member);
			idle_table_is_due |= member->table->state->idle;
		}
		else if (is_half_way(member->table, due, snapshot_time))
			half_way = lappend(half_way, member);
	}

	scope_set("lock_timeout", "1ms");
	if (idle_table_is_due)
		due_now = list_concat(due_now, half_way);
	foreach(cell, due_now)
		visit(lfirst(cell), snapshot_time);
	scope_leave(scope);
}
