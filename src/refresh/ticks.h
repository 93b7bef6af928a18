/*
 * ticks.h
 *	  Which partitions of a table with a date formatter are to be replaced.
 */
#ifndef DISTBUCKET_TICKS_H
#define DISTBUCKET_TICKS_H

#include "layout/layout.h"
#include "refresh/schedule.h"

extern TimestampTz ticks_horizon(void);
extern bool ticks_must_wait(const Materialized *table, TimestampTz horizon);
extern List *ticks_take(Materialized *table, const Layout *layout, TimestampTz horizon,
						TimestampTz current);

#endif
