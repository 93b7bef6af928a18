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
typedef struct MatTable
{
	Oid table;
	MatTableDef *materialization;
	TableDefinition *definition;
	RefreshState *state;
	int64 freshness; /* microseconds */
	bool ticks;		 /* is FULL, and has a date formatter */
	int inputs;		 /* how many tables it reads through all chains; set only in a plan */
} MatTable;

extern MatTable *schedule_read(Oid table);
extern void schedule_read_state(MatTable *table, Snapshot snapshot);
extern void schedule_trail_upstream(RefreshState *state, const MatTable *upstream);
extern TimestampTz schedule_next_refresh(const MatTable *table);
extern TimestampTz schedule_next_look(const MatTable *table);
extern bool schedule_can_keep_up(const MatTable *table);

extern TimestampTz schedule_tick_at_or_before(const MatTable *table, TimestampTz time);
extern TimestampTz schedule_round(const MatTable *table, TimestampTz time);
extern TimestampTz schedule_tick_after(const MatTable *table, TimestampTz tick);
extern TimestampTz schedule_step_after(const MatTable *table, TimestampTz time, int64 step);
extern const char *schedule_zone_name(const MatTable *table);
extern Timestamp schedule_clock_at(const MatTable *table, TimestampTz time);
extern TimestampTz schedule_time_at(const MatTable *table, Timestamp clock);

#endif
