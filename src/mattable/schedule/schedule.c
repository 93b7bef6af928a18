/*
 * schedule.c
 *	  Work out when a materialized table is due. Takes no lock on it.
 *
 * A table is stalest just before a refresh commits: it then trails by the time
 * since the previous refresh began. So a refresh is due one expected duration,
 * and a margin, before the freshness runs out. It is due at once if a session
 * waits for it: see waiters.c.
 *
 * A FULL table with a date formatter is due on ticks instead: the multiples of
 * its freshness on the clock of its time zone. Ticks of up to an hour run on
 * through a change of the clock; longer ones keep their time of day.
 */
#include "postgres.h"

#include <math.h>

#include "commands/defrem.h"
#include "pgtime.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "catalog/definition_io.h"
#include "distribution/scheme/formatter.h"
#include "mattable/schedule/schedule.h"
#include "mattable/schedule/waiters.h"

#define MILLISECONDS INT64CONST(1000)
#define START_UP (150 * MILLISECONDS) /* for a worker to be found or started */
#define JITTER (5 * MILLISECONDS)	  /* for a sleep to end, and a commit to be flushed */
#define FIRST_RETRY (500 * MILLISECONDS)

/*
 * Reads a table's definition and latest refresh state. Returns NULL if it is no
 * materialized table.
 */
MatTable *
schedule_read(Oid table)
{
	MatTable *result = palloc0(sizeof(MatTable));

	result->table = table;
	result->materialization = definition_read_materialization(table);
	if (result->materialization == NULL)
		return NULL;
	result->definition = definition_read(table);
	result->freshness = definition_interval_usecs(definition_freshness(result->materialization));
	result->ticks =
		result->materialization->mode == REFRESH_FULL && formatter_is_used(result->definition);
	schedule_read_state(result, NULL);
	return result;
}

/* Sets table->state as of a snapshot. A NULL snapshot stands for the latest. */
void
schedule_read_state(MatTable *table, Snapshot snapshot)
{
	RefreshState *state = refresh_state_read_as_of(table->table, snapshot);

	/* A restored table has no state, but its dump may say how far its ticks had come. */
	if (state->last_tick == NEVER && state->refreshed_at == NEVER)
		state->last_tick = definition_read_last_tick(table->table);

	/* The formatter may have been set since the latest refresh. */
	if (table->ticks && state->last_tick == NEVER && state->refreshed_at != NEVER)
		state->last_tick = schedule_round(table, state->refreshed_at);
	table->state = state;
}

/* Holds a table's timestamps back to those of a materialized table that it reads. */
void
schedule_trail_upstream(RefreshState *state, const MatTable *upstream)
{
	state->data_timestamp = Min(state->data_timestamp, upstream->state->data_timestamp);

	/*
	 * Coming back early helps only if the upstream table can then be refreshed in the
	 * same transaction.
	 */
	if (!upstream->ticks && !upstream->materialization->suspended &&
		upstream->state->failures == 0 && upstream->state->refreshed_at != NEVER)
		state->refreshed_at = Min(state->refreshed_at, upstream->state->refreshed_at);
}

/*
 * Looks up a stored time zone. Version 0.1 stored a number of hours as it was SET. As a
 * name, it would have the other sign.
 */
static pg_tz *
zone_named(const char *name)
{
	char *end;
	double hours = strtod(name, &end);

	if (end == name || *end != '\0')
		return pg_tzset(name);
	return fabs(hours) <= HOURS_PER_DAY ? pg_tzset_offset((long) (-hours * SECS_PER_HOUR)) : NULL;
}

static pg_tz *
zone_of(const MatTable *table)
{
	DefElem *setting = definition_find_option(table->materialization->settings, "TimeZone");
	pg_tz *zone = setting != NULL ? zone_named(defGetString(setting)) : NULL;

	return zone != NULL ? zone : session_timezone;
}

const char *
schedule_zone_name(const MatTable *table)
{
	return pg_get_timezone_name(zone_of(table));
}

static Timestamp
to_clock(pg_tz *zone, TimestampTz time)
{
	struct pg_tm fields;
	fsec_t fraction;
	int seconds_west = 0;

	timestamp2tm(time, &seconds_west, &fields, &fraction, NULL, zone);
	return time - seconds_west * USECS_PER_SEC;
}

static TimestampTz
from_clock(pg_tz *zone, Timestamp clock)
{
	struct pg_tm fields;
	fsec_t fraction;

	timestamp2tm(clock, NULL, &fields, &fraction, NULL, NULL);
	return clock + DetermineTimeZoneOffset(&fields, zone) * USECS_PER_SEC;
}

static int64
past_multiple(Timestamp clock, int64 step)
{
	return (clock % step + step) % step;
}

static TimestampTz
step_at_or_before(const MatTable *table, TimestampTz time, int64 step)
{
	pg_tz *zone = zone_of(table);
	Timestamp clock = to_clock(zone, time);
	int64 past = past_multiple(clock, step);

	return step <= USECS_PER_HOUR ? time - past : Min(from_clock(zone, clock - past), time);
}

/* Returns the table's last tick that is not after the time. */
TimestampTz
schedule_tick_at_or_before(const MatTable *table, TimestampTz time)
{
	return step_at_or_before(table, time, table->freshness);
}

/* Rounds a time down as far as leaves it in the same partition, and before the same tick. */
TimestampTz
schedule_round(const MatTable *table, TimestampTz time)
{
	return Max(schedule_tick_at_or_before(table, time),
			   step_at_or_before(table, time, formatter_step(table->definition)));
}

/* Returns the first multiple of the step after a time, on the table's clock. */
TimestampTz
schedule_step_after(const MatTable *table, TimestampTz time, int64 step)
{
	pg_tz *zone = zone_of(table);
	Timestamp clock = to_clock(zone, time);
	int64 ahead = step - past_multiple(clock, step);

	return step <= USECS_PER_HOUR ? time + ahead : Max(from_clock(zone, clock + ahead), time + 1);
}

TimestampTz
schedule_tick_after(const MatTable *table, TimestampTz tick)
{
	return schedule_step_after(table, tick, table->freshness);
}

/* Returns what the table's clock shows at a time. */
Timestamp
schedule_clock_at(const MatTable *table, TimestampTz time)
{
	return to_clock(zone_of(table), time);
}

/* Returns the instant at which the table's clock shows this local time. */
TimestampTz
schedule_time_at(const MatTable *table, Timestamp clock)
{
	return from_clock(zone_of(table), clock);
}

/*
 * Returns how long to wait after a failure. That doubles with each failure, up to the
 * freshness, within 10 seconds to 5 minutes.
 */
static int64
back_off(const MatTable *table)
{
	int64 longest = Min(Max(table->freshness, 10 * USECS_PER_SEC), 5 * USECS_PER_MINUTE);

	return Min(FIRST_RETRY << Min(table->state->failures - 1, 20), longest);
}

/*
 * Returns when the table's next refresh should start: NOT_DUE if it is suspended, and
 * NEVER, which is before any time, if at once.
 */
TimestampTz
schedule_next_refresh(const MatTable *table)
{
	const RefreshState *state = table->state;
	int64 pause = Min(Max(table->freshness / 10, MILLISECONDS), 10 * MILLISECONDS);
	int64 lead;

	if (table->materialization->suspended)
		return NOT_DUE;
	if (state->failures > 0)
		return state->attempted_at + back_off(table);
	if (state->needs_full_refresh || state->refreshed_at == NEVER)
		return NEVER;
	if (table->ticks)
		return schedule_tick_after(table, state->last_tick);
	if (state->refreshed_at < waiters_wanted_time(table->table))
		return state->attempted_at + pause;

	lead = state->expected_duration * 3 / 2 + Min(table->freshness / 10, USECS_PER_MINUTE) +
		   Max(Min(table->freshness / 4, START_UP), Min(table->freshness / 2, JITTER));

	/* However long its refreshes take, an idle table is not looked at without pause. */
	if (state->idle)
		lead = Min(lead, table->freshness - Max(table->freshness / 4, pause));
	return Max(state->refreshed_at + table->freshness - lead, state->attempted_at + pause);
}

/* Returns when a worker should look at the table, unless it is woken: NOT_DUE if it is quiet. */
TimestampTz
schedule_next_look(const MatTable *table)
{
	return table->state->quiet ? NOT_DUE : schedule_next_refresh(table);
}

/*
 * Are the table's refreshes fast enough for its freshness? Even back to back, a table
 * trails by two refreshes.
 */
bool
schedule_can_keep_up(const MatTable *table)
{
	return table->state->expected_duration * (table->ticks ? 1 : 2) <= table->freshness;
}
