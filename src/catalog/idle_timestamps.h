/*
 * idle_timestamps.h
 *	  When idle materialized tables were last seen to need no refresh.
 */
#ifndef DISTBUCKET_IDLE_TIMESTAMPS_H
#define DISTBUCKET_IDLE_TIMESTAMPS_H

#include "catalog/refresh_state.h"

#define IDLE_CHANNELS 1024

/* What can end a table's quiet: see commit_watch.c. */
typedef struct ChannelSet
{
	uint64 words[IDLE_CHANNELS / 64];
} ChannelSet;

/* The entries fall into 64 groups. This has a bit for each. */
typedef uint64 IdleGroups;

static inline bool
channel_set_has(const ChannelSet *set, int channel)
{
	return (set->words[channel / 64] >> (channel % 64) & 1) != 0;
}

static inline void
channel_set_add(ChannelSet *set, int channel)
{
	set->words[channel / 64] |= UINT64CONST(1) << (channel % 64);
}

extern void idle_request_memory(void);
extern bool idle_remember(const RefreshState *state, int64 keep_for);
extern void idle_recall(RefreshState *state);
extern TimestampTz idle_quiet_since(Oid table);

/* For commit_watch.c. */
extern IdleGroups idle_propose_quiet(Oid table, const ChannelSet *channels, uint64 round);
extern void idle_confirm_quiet(Oid table, uint64 round);
extern void idle_disturb(IdleGroups groups, int channel);

#endif
