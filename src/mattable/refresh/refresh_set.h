/*
 * refresh_set.h
 *	  Which tables to refresh together, and their locks.
 */
#ifndef DISTBUCKET_REFRESH_SET_H
#define DISTBUCKET_REFRESH_SET_H

#include "mattable/schedule/schedule.h"

typedef enum RefreshCause
{
	CAUSE_SCHEDULE,	  /* a worker: the table is due */
	CAUSE_CATCH_UP,	  /* the table and all upstream of it, each by its normal route */
	CAUSE_DEFINITION, /* the table is new, or its query is: recompute it, but keep its history */
	CAUSE_COMMAND	  /* REFRESH: recompute this table */
} RefreshCause;

extern List *refresh_set_make(Oid table, RefreshCause cause, int64 *microseconds);
extern bool refresh_set_lock_sources(List *plan, RefreshCause cause);

#endif
