/*
 * sweep.h
 *	  Keeping idle tables fresh without refreshing them.
 */
#ifndef DISTBUCKET_SWEEP_H
#define DISTBUCKET_SWEEP_H

#include "worker/roster.h"

extern void sweep_idle_tables(List *members, TimestampTz snapshot_time);

#endif
