/*
 * lock_waits.h
 *	  The locks to which workers have given way.
 */
#ifndef DISTBUCKET_LOCK_WAITS_H
#define DISTBUCKET_LOCK_WAITS_H

#include "storage/lock.h"

extern void lock_waits_request_memory(void);
extern void lock_waits_note(Oid database, Oid table, const LOCKTAG *tag, LOCKMODE mode);
extern bool lock_waits_try(Oid table, Oid relation, LOCKMODE mode);
extern void lock_waits_forget(Oid table);
extern const char *lock_waits_describe(Oid table);

#endif
