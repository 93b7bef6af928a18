/*
 * idle_timestamps.h
 *	  When idle materialized tables were last seen to need no refresh.
 */
#ifndef DISTBUCKET_IDLE_TIMESTAMPS_H
#define DISTBUCKET_IDLE_TIMESTAMPS_H

#include "catalog/refresh_state.h"

extern void idle_request_memory(void);
extern bool idle_remember(const RefreshState *state, TimestampTz needed_until);
extern void idle_recall(RefreshState *state);

#endif
