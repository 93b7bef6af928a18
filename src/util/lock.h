/*
 * lock.h
 *	  Our own locks on a table, which none of PostgreSQL's conflicts with.
 */
#ifndef DISTBUCKET_LOCK_H
#define DISTBUCKET_LOCK_H

#include "storage/lock.h"

/* The numbers show in pg_locks, as objsubid. */
typedef enum LockPurpose
{
	LOCK_FOR_REFRESH = 1, /* see refresh_set.c */
	LOCK_FOR_TRIMMING,	  /* see capture.c */
	LOCK_FOR_LEAVING,	  /* see capture.c */
	LOCK_FOR_MARKER,	  /* see lock_marker.c */
	LOCK_FOR_PREPARED	  /* see commit_watch.c */
} LockPurpose;

extern LOCKTAG lock_tag(Oid table, LockPurpose purpose);
extern bool lock_take(Oid table, LockPurpose purpose, LOCKMODE mode, bool wait);
extern bool lock_for_refresh(Oid table, bool wait);
extern void lock_refuse_waits(Oid *table);
extern void lock_for_triggers(Oid table);

#endif
