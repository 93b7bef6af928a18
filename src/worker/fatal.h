/*
 * fatal.h
 *	  Refreshes that ended their worker.
 */
#ifndef DISTBUCKET_FATAL_H
#define DISTBUCKET_FATAL_H

#include "mattable/refresh/refresh.h"

/* A refresh that failed, in a form that fits in shared memory. */
typedef struct FatalNote
{
	Oid database;
	Oid table;
	TimestampTz started_at;
	int sqlerrcode;
	char message[256];
} FatalNote;

extern void fatal_request_memory(void);
extern void fatal_watch(const RefreshRequest *request);
extern bool fatal_leave_note(void);
extern bool fatal_take_note(FatalNote *note);

#endif
