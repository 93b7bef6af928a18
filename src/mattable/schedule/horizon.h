/*
 * horizon.h
 *	  Up to what time all rows have arrived.
 */
#ifndef DISTBUCKET_HORIZON_H
#define DISTBUCKET_HORIZON_H

#include "mattable/schedule/schedule.h"

typedef struct Horizon
{
	TimestampTz time;	/* NEVER if nothing can be said */
	const char *holder; /* what keeps it from being later, to follow "its tick waits for" */
} Horizon;

extern Horizon horizon_of_transactions(void);
extern Horizon horizon_of_ticks(const MatTable *table, Horizon horizon, Snapshot snapshot);
extern Horizon horizon_of_inputs(const MatTable *table, Horizon transactions, Snapshot snapshot);

#endif
