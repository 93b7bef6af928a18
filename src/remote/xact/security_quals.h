/*
 * security_quals.h
 *	  Security barriers over buckets on other servers.
 */
#ifndef DISTBUCKET_SECURITY_QUALS_H
#define DISTBUCKET_SECURITY_QUALS_H

#include "nodes/pathnodes.h"

extern List *security_quals_keep_local(PlannerInfo *root, const RelOptInfo *scan, List *clauses);
extern bool security_quals_in_join(PlannerInfo *root, const RelOptInfo *join);

#endif
