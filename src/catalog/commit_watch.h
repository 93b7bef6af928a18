/*
 * commit_watch.h
 *	  Hearing of the commits that end a table's quiet.
 */
#ifndef DISTBUCKET_COMMIT_WATCH_H
#define DISTBUCKET_COMMIT_WATCH_H

#include "nodes/pg_list.h"

/* Numbers a worker's look at the logs. Each is greater than all before it. */
typedef uint64 WatchRound;

#define NO_WATCH_ROUND 0

extern void commit_watch_install(void);
extern void commit_watch_note_write(Oid log);
extern WatchRound commit_watch_begin_round(void);
extern void commit_watch_start(Oid table, const List *logs, WatchRound round);

#endif
