/*
 * ticks.c
 *	  Choose the partitions to replace in a table with a date formatter.
 *
 * The table is complete up to its last_tick. The partitions for that time and later
 * ones are open, and the others are history: see history.c. A tick replaces the
 * partitions from there up to its own time, and moves last_tick. With a daily pattern
 * and hourly ticks, today's partition is replaced each hour, and for the last time at
 * midnight.
 *
 * Nothing moves last_tick past the table's horizon: see horizon.c.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "distribution/scheme/formatter.h"
#include "distribution/scheme/partition_values.h"
#include "mattable/schedule/ticks.h"
#include "util/scope.h"
#include "util/sql.h"

/* One run takes at most so many steps through time, and replaces so many partitions. */
#define MAX_STEPS 100000
#define MAX_PARTITIONS 64

/* Has a tick come, by the given time, that the table has not served? */
bool
ticks_are_pending(const MatTable *table, TimestampTz time)
{
	return table->ticks && table->state->last_tick != NEVER &&
		   schedule_tick_after(table, table->state->last_tick) <= time;
}

/*
 * Returns what the table's tick waits for, if there is nothing else to do for the
 * table; or NULL.
 */
const char *
ticks_obstacle(const MatTable *table, Horizon transactions)
{
	Horizon horizon;

	if (table->state->needs_full_refresh || !ticks_are_pending(table, GetCurrentTimestamp()))
		return NULL;
	horizon = horizon_of_ticks(table, transactions, NULL);
	return ticks_are_pending(table, horizon.time) ? NULL : horizon.holder;
}

/* Notes that the table has all rows up to the horizon, which closes the partitions before it. */
void
ticks_close(MatTable *table, Horizon horizon)
{
	RefreshState *state = table->state;

	if (horizon.time != NEVER)
		state->last_tick = Max(state->last_tick, schedule_round(table, horizon.time));
	else if (state->last_tick == NEVER)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot tell which partitions of materialized table \"%s\" are complete",
					   get_rel_name(table->table)),
				errdetail("Its first tick waits for %s.", horizon.holder),
				errhint("Commit or roll back prepared transactions, and refresh upstream tables."));
}

/* Adds the condition for the partition of a time, unless that is the last one in the list. */
static List *
add_partition(List *conditions, const MatTable *table, const Layout *layout, TimestampTz time)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tick", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const char *condition =
		partition_values_condition(layout, formatter_label(layout, schedule_clock_at(table, time)));

	MemoryContextSwitchTo(caller);
	if (conditions == NIL || strcmp(condition, llast(conditions)) != 0)
		conditions = lappend(conditions, pstrdup(condition));
	MemoryContextDelete(scratch);
	return conditions;
}

/*
 * Returns the conditions for the open partitions of the times before *until, which may
 * be NEVER. If they are too many for one run, *until is moved back. The partition of
 * "current" is added, unless that is NEVER or the partition is closed.
 */
List *
ticks_partitions(const MatTable *table, const Layout *layout, TimestampTz *until,
				 TimestampTz current)
{
	int64 step = formatter_step(table->definition);
	TimestampTz time = table->state->last_tick;
	List *conditions = NIL;

	for (int i = 0; time < *until && i < MAX_STEPS && list_length(conditions) < MAX_PARTITIONS; i++)
	{
		CHECK_FOR_INTERRUPTS();
		conditions = add_partition(conditions, table, layout, time);
		time = schedule_step_after(table, time, step);
	}
	*until = Min(*until, time);
	if (current != NEVER)
		conditions =
			add_partition(conditions, table, layout, Max(current, table->state->last_tick));
	return conditions;
}

/*
 * Returns the condition for the partitions of which the table has no row. To fill them
 * replaces nothing. It lists the partition values, as the query is run under row
 * security. Call as the owner.
 */
char *
ticks_missing_partitions(const MatTable *table)
{
	List *keys = formatter_keys(table->definition);
	List *texts = NIL;
	List *present = NIL;
	char *columns;
	char *condition;
	Scope scope;
	ListCell *cell;

	foreach(cell, keys)
		texts =
			lappend(texts, psprintf("%s::text", quote_identifier(((Key *) lfirst(cell))->column)));
	columns = sql_join(texts, ", ");
	condition = psprintf("(%s) IS NOT NULL", columns);

	scope = scope_enter_above_row_security();
	foreach(cell, sql_select(psprintf("SELECT DISTINCT %s FROM %s WHERE %s", columns,
									  sql_table(table->table), condition),
							 InvalidOid))
	{
		List *values = NIL;

		for (int i = 0; i < list_length(keys); i++)
			values = lappend(values, quote_literal_cstr(((char **) lfirst(cell))[i]));
		present = lappend(present, psprintf("(%s)", sql_join(values, ", ")));
	}
	scope_leave(scope);
	if (present == NIL)
		return condition;
	return psprintf("%s AND (%s) NOT IN (VALUES %s)", condition, columns, sql_join(present, ", "));
}
