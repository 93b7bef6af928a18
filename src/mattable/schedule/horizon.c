/*
 * horizon.c
 *	  Find the time up to which all rows have arrived in a table's sources.
 *
 * A partition is closed once, so it must have all the rows of its times by then. A
 * transaction that began at 23:59 writes rows for that day however late it commits, and
 * an upstream table that has ticks of its own passes them on only with the next of those.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/procarray.h"
#include "utils/backend_status.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "catalog/dependency_graph.h"
#include "mattable/schedule/horizon.h"
#include "mattable/schedule/read_only_backends.h"
#include "util/scope.h"
#include "util/sql.h"

#define PREPARED_POLLS 20
#define PREPARED_POLL_MS 10

/* VACUUM, pg_dump and our own workers write no row that a tick could miss. */
static const char *const open_transactions =
	"SELECT (extract(epoch FROM xact_start - '2000-01-01 00:00+00') * 1000000)::bigint, pid "
	"FROM pg_stat_activity WHERE datid = $1 AND xact_start IS NOT NULL "
	"AND application_name <> 'pg_dump' AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum) "
	"AND backend_type NOT IN ('autovacuum worker', 'parallel worker', 'walsender', "
	"'distbucket worker') ORDER BY xact_start";

/*
 * Nothing tells when a prepared transaction began. So those that are prepared now get a
 * moment to end. Returns the name of one that did not, or NULL.
 */
static const char *
outwait_prepared_transactions(void)
{
	ListCell *cell;
	int polls = 0;

	foreach(cell, sql_select("SELECT transaction, gid FROM pg_prepared_xact() WHERE dbid = $1",
							 MyDatabaseId))
	{
		char **row = lfirst(cell);

		while (TransactionIdIsInProgress((TransactionId) strtoul(row[0], NULL, 10)))
		{
			if (polls++ == PREPARED_POLLS)
				return row[1];
			(void) WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, PREPARED_POLL_MS,
							 PG_WAIT_EXTENSION);
			CHECK_FOR_INTERRUPTS();
		}
	}
	return NULL;
}

static Horizon
held_by_process(TimestampTz time, int pid)
{
	return (Horizon){time, psprintf("a transaction that began before it, in process %d", pid)};
}

/*
 * Returns a time such that every transaction of this database that began before it has
 * ended, or only reads. Call before the snapshot is taken.
 */
Horizon
horizon_of_transactions(void)
{
	Horizon horizon = held_by_process(GetCurrentTransactionStartTimestamp(), MyProcPid);
	Scope scope = scope_enter_as(BOOTSTRAP_SUPERUSERID);
	const char *prepared;
	ListCell *cell;

	pgstat_clear_backend_activity_snapshot();
	foreach(cell, sql_select(open_transactions, MyDatabaseId))
	{
		char **row = lfirst(cell);
		TimestampTz start = strtoll(row[0], NULL, 10);
		int pid = pg_strtoint32(row[1]);

		if (start < horizon.time && !read_only_backends_include(pid))
			horizon = held_by_process(start, pid);
	}

	/* This comes second, as a transaction leaves pg_stat_activity when it is prepared. */
	prepared = outwait_prepared_transactions();
	if (prepared != NULL)
		horizon = (Horizon){NEVER, psprintf("a transaction that began before it, prepared as %s",
											quote_literal_cstr(prepared))};
	scope_leave(scope);
	return horizon;
}

/* Lowers the horizon to the time, and names the upstream table as the reason. */
static void
hold_back(Horizon *horizon, TimestampTz time, const MatTable *upstream)
{
	if (time < horizon->time)
		*horizon = (Horizon){time, psprintf("upstream table %s", sql_table(upstream->table))};
}

/*
 * Holds a horizon back to where the ticks of upstream tables have come, as of a
 * snapshot or, if that is NULL, now. Between time zones, a query may keep a row's
 * instant or its local date and time.
 */
Horizon
horizon_of_ticks(const MatTable *table, Horizon horizon, Snapshot snapshot)
{
	ListCell *cell;

	foreach(cell, graph_all_inputs(table->table))
	{
		MatTable *upstream = schedule_read(lfirst_oid(cell));
		TimestampTz complete;

		if (upstream == NULL || !upstream->ticks)
			continue;
		schedule_read_state(upstream, snapshot);
		complete = upstream->state->last_tick;
		hold_back(&horizon, complete, upstream);
		if (complete != NEVER &&
			schedule_clock_at(upstream, complete) < schedule_clock_at(table, complete))
			hold_back(&horizon, schedule_time_at(table, schedule_clock_at(upstream, complete)),
					  upstream);
	}
	return horizon;
}

/* Has any transaction ended since the snapshot was taken? */
static bool
is_overtaken(Snapshot snapshot)
{
	Snapshot latest = GetLatestSnapshot();

	return latest->xmax != snapshot->xmax || latest->xcnt != snapshot->xcnt;
}

/*
 * Returns the horizon of what a refresh reads under a snapshot. That the transactions
 * have ended says nothing of a snapshot or an upstream table that is older than the
 * knowledge. Then no partition is closed, unless the table has no last_tick yet and
 * needs one.
 */
Horizon
horizon_of_inputs(const MatTable *table, Horizon transactions, Snapshot snapshot)
{
	Horizon horizon = horizon_of_ticks(table, transactions, snapshot);
	bool is_sure = !IsolationUsesXactSnapshot() || !is_overtaken(snapshot);
	ListCell *cell;

	foreach(cell, graph_inputs(table->table))
	{
		MatTable *upstream = schedule_read(lfirst_oid(cell));

		if (upstream == NULL || upstream->ticks)
			continue;
		schedule_read_state(upstream, snapshot);
		hold_back(&horizon, upstream->state->data_timestamp, upstream);
		is_sure &= upstream->state->refreshed_at >= transactions.time;
	}
	if (!is_sure && table->state->last_tick != NEVER)
		horizon.time = NEVER;
	return horizon;
}
