/*
 * scans.h
 *	  Checks of each planned scan of a bucket on another server.
 */
#ifndef DISTBUCKET_SCANS_H
#define DISTBUCKET_SCANS_H

#include "nodes/pathnodes.h"

extern void scans_check(PlannerInfo *root, Oid bucket, const RelOptInfo *relation);

#endif
