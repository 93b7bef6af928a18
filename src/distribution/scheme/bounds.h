/*
 * bounds.h
 *	  Partition keys and bounds, as DDL takes them.
 */
#ifndef DISTBUCKET_BOUNDS_H
#define DISTBUCKET_BOUNDS_H

#include "distribution/scheme/layout.h"

extern PartitionSpec *bounds_key(const Layout *layout, int depth, const char *name);
extern PartitionBoundSpec *bounds_of_bucket(const Layout *layout, int index);
extern PartitionBoundSpec *bounds_default(void);
extern PartitionBoundSpec *bounds_raw(const PartitionBoundSpec *stored);

#endif
