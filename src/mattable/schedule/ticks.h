/*
 * ticks.h
 *	  Which partitions of a table with a date formatter are to be replaced.
 */
#ifndef DISTBUCKET_TICKS_H
#define DISTBUCKET_TICKS_H

#include "distribution/scheme/layout.h"
#include "mattable/schedule/horizon.h"

extern bool ticks_are_pending(const MatTable *table, TimestampTz time);
extern const char *ticks_obstacle(const MatTable *table, Horizon transactions);
extern void ticks_close(MatTable *table, Horizon horizon);
extern char *ticks_missing_partitions(const MatTable *table);
extern List *ticks_partitions(const MatTable *table, const Layout *layout, TimestampTz *until,
							  TimestampTz current);

#endif
