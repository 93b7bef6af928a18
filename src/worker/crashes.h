/*
 * crashes.h
 *	  Refreshes that crashed the server.
 */
#ifndef DISTBUCKET_CRASHES_H
#define DISTBUCKET_CRASHES_H

#include "mattable/schedule/schedule.h"

typedef void (*CrashHandler)(Oid table, TimestampTz started_at);

extern void crashes_watch(void);
extern void crashes_note_attempt(Oid table);
extern void crashes_collect(CrashHandler handler);
extern bool crashes_suspend_if_too_many(Oid table);

#endif
