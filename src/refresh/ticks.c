/*
 * ticks.c
 *	  Choose the partitions to replace in a table with a date formatter.
 *
 * A tick replaces the partitions for the times from the previous tick up to its own, and
 * moves last_tick there. Partitions for earlier times only are history: see history.c.
 * With a daily pattern and hourly ticks, today's partition is replaced each hour, and
 * for the last time at midnight.
 *
 * A tick is served once, so it must see all the rows of its times. A transaction that
 * began at 23:59 writes rows for that day however late it commits, and midnight's tick
 * waits for it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/procarray.h"
#include "utils/backend_status.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "layout/label.h"
#include "refresh/formatter.h"
#include "refresh/graph.h"
#include "refresh/ticks.h"
#include "util/scope.h"
#include "util/sql.h"

/* One run takes at most so many steps through time, and replaces so many partitions. */
#define MAX_STEPS 100000
#define MAX_PARTITIONS 64

#define PREPARED_POLLS 20
#define PREPARED_POLL_MS 10

/* Autovacuum, pg_dump and our own workers write no row that a tick could miss. */
static const char *const oldest_start =
	"SELECT (extract(epoch FROM min(xact_start) - '2000-01-01 00:00+00') * 1000000)::bigint "
	"FROM pg_stat_activity WHERE datid = $1 AND application_name <> 'pg_dump' "
	"AND backend_type NOT IN ('autovacuum worker', 'walsender', 'distbucket worker')";

/*
 * Nothing tells when a prepared transaction began. So those that are prepared now get a
 * moment to end. Returns whether they all did.
 */
static bool
outwait_prepared_transactions(void)
{
	ListCell *cell;
	int polls = 0;

	foreach(cell,
			sql_select("SELECT transaction FROM pg_prepared_xact() WHERE dbid = $1", MyDatabaseId))
	{
		TransactionId xid = (TransactionId) strtoul(((char **) lfirst(cell))[0], NULL, 10);

		while (TransactionIdIsInProgress(xid))
		{
			if (polls++ == PREPARED_POLLS)
				return false;
			(void) WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, PREPARED_POLL_MS,
							 PG_WAIT_EXTENSION);
			CHECK_FOR_INTERRUPTS();
		}
	}
	return true;
}

/*
 * Returns a time such that every transaction of this database that began before it has
 * ended, or NEVER. Call it before the snapshot is taken.
 */
TimestampTz
ticks_horizon(void)
{
	TimestampTz horizon = GetCurrentTransactionStartTimestamp();
	Scope scope = scope_enter_as(BOOTSTRAP_SUPERUSERID);
	const char *oldest;

	pgstat_clear_backend_activity_snapshot();
	oldest = ((char **) linitial(sql_select(oldest_start, MyDatabaseId)))[0];
	if (oldest != NULL)
		horizon = Min(horizon, strtoll(oldest, NULL, 10));

	/* This comes second, as a transaction leaves pg_stat_activity when it is prepared. */
	if (!outwait_prepared_transactions())
		horizon = NEVER;
	scope_leave(scope);
	return horizon;
}

/* Is there nothing to do for the table but a tick that has come, and cannot be served yet? */
bool
ticks_must_wait(const Materialized *table, TimestampTz horizon)
{
	TimestampTz tick;

	if (!table->ticks || table->state->needs_full_refresh || table->state->last_tick == NEVER)
		return false;
	tick = schedule_tick_after(table, table->state->last_tick);
	return tick > horizon && tick <= GetCurrentTimestamp();
}

/* The latest tick that can be served. It also waits for those that upstream tables have to make up.
 */
static TimestampTz
latest_servable_tick(const Materialized *table, TimestampTz horizon)
{
	TimestampTz latest = horizon;
	ListCell *cell;

	if (horizon == NEVER)
		return NEVER;
	foreach(cell, graph_all_inputs(table->table))
	{
		const Materialized *upstream = schedule_read(lfirst_oid(cell));

		if (upstream != NULL && upstream->ticks && upstream->state->last_tick != NEVER &&
			schedule_tick_after(upstream, upstream->state->last_tick) <= horizon)
			latest = Min(latest, upstream->state->last_tick);
	}
	return schedule_tick_at_or_before(table, latest);
}

/* Adds the condition for the partition of a time, unless that is the last one in the list. */
static List *
add_partition(List *conditions, const Materialized *table, const Layout *layout, TimestampTz time)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tick", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const char *condition =
		label_condition(layout, formatter_label(layout, schedule_clock_at(table, time)));

	MemoryContextSwitchTo(caller);
	if (conditions == NIL || strcmp(condition, llast(conditions)) != 0)
		conditions = lappend(conditions, pstrdup(condition));
	MemoryContextDelete(scratch);
	return conditions;
}

/* Adds the partitions for the times from *from up to "to", and moves *from as far as it got. */
static List *
add_partitions(List *conditions, const Materialized *table, const Layout *layout, TimestampTz *from,
			   TimestampTz to)
{
	int64 step = formatter_step(table->definition);

	for (int i = 0; *from < to && i < MAX_STEPS && list_length(conditions) < MAX_PARTITIONS; i++)
	{
		CHECK_FOR_INTERRUPTS();
		conditions = add_partition(conditions, table, layout, *from);
		*from = Min(schedule_step_after(table, *from, step), to);
	}
	return conditions;
}

/* The condition for the partitions of which the table has no row. To fill them replaces nothing. */
static char *
missing_partitions(const Materialized *table)
{
	char *columns = sql_keys(formatter_keys(table->definition));

	return psprintf("(%1$s) NOT IN (SELECT DISTINCT %1$s FROM %2$s WHERE (%1$s) IS NOT NULL)",
					columns, sql_table(table->table));
}

/*
 * Returns the conditions for the partitions to replace, and moves last_tick. Those are the
 * partitions of the ticks up to the horizon, and then those up to the current time. Either
 * time may be NEVER. Without a horizon, the ticks that have come are left for later.
 */
List *
ticks_take(Materialized *table, const Layout *layout, TimestampTz horizon, TimestampTz current)
{
	RefreshState *state = table->state;
	TimestampTz servable = latest_servable_tick(table, horizon);
	List *conditions = NIL;
	TimestampTz from;

	/* The table is from a dump that does not say which of its partitions were complete. */
	if (state->last_tick == NEVER)
	{
		conditions = list_make1(missing_partitions(table));
		state->last_tick = schedule_tick_at_or_before(table, horizon != NEVER ? horizon : current);
	}

	conditions = add_partitions(conditions, table, layout, &state->last_tick, servable);
	if (current == NEVER)
		return conditions;

	from = state->last_tick;
	if (horizon != NEVER || schedule_tick_after(table, from) > current)
		conditions = add_partitions(conditions, table, layout, &from, current);
	return add_partition(conditions, table, layout, current);
}
