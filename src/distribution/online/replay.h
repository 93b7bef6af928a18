/*
 * replay.h
 *	  Filling a transient table, and keeping it up with its table.
 */
#ifndef DISTBUCKET_REPLAY_H
#define DISTBUCKET_REPLAY_H

#include "distribution/online/transient_table.h"
#include "utils/snapshot.h"

typedef struct Replay Replay;

extern Replay *replay_begin(const Layout *layout, const TransientTable *transient, List *sources,
							Snapshot snapshot);
extern void replay_until_close(Replay *replay);
extern bool replay_is_close(Replay *replay);
extern void replay_finish(Replay *replay);

#endif
