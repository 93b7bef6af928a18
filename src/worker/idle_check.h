/*
 * idle_check.h
 *	  Keeping idle tables fresh without refreshing them.
 */
#ifndef DISTBUCKET_IDLE_CHECK_H
#define DISTBUCKET_IDLE_CHECK_H

#include "catalog/commit_watch.h"
#include "worker/table_list.h"

extern void check_idle_tables(List *members, TimestampTz snapshot_time, WatchRound round);

#endif
