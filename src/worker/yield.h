/*
 * yield.h
 *	  Getting a worker out of a user's way.
 */
#ifndef DISTBUCKET_YIELD_H
#define DISTBUCKET_YIELD_H

#include "util/worker_slots.h"

extern void yield_limit_lock_waits(int milliseconds);

/* For the launcher. */
extern void yield_note_lock_waits(const Slot *slots);
extern void yield_to_waiting_users(const Slot *slots, TimestampTz now);

#endif
