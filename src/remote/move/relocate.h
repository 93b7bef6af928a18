/*
 * relocate.h
 *	  Moving buckets between servers.
 */
#ifndef DISTBUCKET_RELOCATE_H
#define DISTBUCKET_RELOCATE_H

#include "distribution/scheme/layout.h"

extern void relocate_commit(void);
extern void relocate_bucket(Layout *layout, const Part *part, Oid server);

#endif
