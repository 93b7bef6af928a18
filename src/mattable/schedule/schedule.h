/*
 * schedule.h
 *	  When a materialized table is due.
 */
#ifndef DISTBUCKET_SCHEDULE_H
#define DISTBUCKET_SCHEDULE_H

#include "catalog/refresh_state.h"
#include "definition.h"

#define NOT_DUE DT_NOEND

/* A materialized table, as read at one moment. */
typedef struct Materialized
{
	Oid table;
	Materialization *materialization;
	TableDefinition *definition;
	RefreshState *state;
	int64 freshness; /* microseconds */
	bool ticks;		 /* is FULL, and has a date formatter */
	int inputs;		 /* how many tables it reads through all chains; set only in a plan */
} Materialized;

extern Materialized *schedule_read(Oid table);
extern void schedule_read_state(Materialized *table, Snapshot snapshot);
extern void schedule_trail_upstream(RefreshState *state, const Materialized *upstream);
extern TimestampTz schedule_next_refresh(const Materialized *table);
extern bool schedule_can_keep_up(const Materialized *table);

extern TimestampTz schedule_tick_at_or_before(const Materialized *table, TimestampTz time);
extern TimestampTz schedule_round(const Materialized *table, TimestampTz time);
extern TimestampTz schedule_tick_after(const Materialized *table, TimestampTz tick);
extern TimestampTz schedule_step_after(const Materialized *table, TimestampTz time, int64 step);
extern const char *schedule_zone_name(const Materialized *table);
extern Timestamp schedule_clock_at(const Materialized *table, TimestampTz time);
extern TimestampTz schedule_time_at(const Materialized *table, Timestamp clock);

#endif
