/*
 * snapshot_check.h
 *	  Transactions that began before a bucket came to its server.
 */
#ifndef DISTBUCKET_SNAPSHOT_CHECK_H
#define DISTBUCKET_SNAPSHOT_CHECK_H

#include "nodes/pathnodes.h"

extern void check_remote_snapshot(PlannerInfo *root, Oid bucket, Oid user);

#endif
