/*
 * stale.h
 *	  Transactions that began before a bucket came to its server.
 */
#ifndef DISTBUCKET_STALE_H
#define DISTBUCKET_STALE_H

#include "nodes/pathnodes.h"

extern void stale_check(PlannerInfo *root, Oid bucket, Oid user);

#endif
