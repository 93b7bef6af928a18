/*
 * builder.h
 *	  Creating partitions and buckets.
 */
#ifndef DISTBUCKET_BUILDER_H
#define DISTBUCKET_BUILDER_H

#include "distribution/scheme/layout.h"

/* What to do about a partition that the lock table cannot carry. */
typedef enum OverBudget
{
	OVER_BUDGET_FAIL,
	OVER_BUDGET_SKIP,
	OVER_BUDGET_EXCEED /* it is dropped again before the command ends */
} OverBudget;

extern void builder_prepare(Layout *layout);
extern int builder_leaves_per_partition(const Layout *layout);
extern bool builder_refuses_rows(const Layout *layout, const Part *part);
extern bool builder_has_room(Layout *layout, int depth_found);
extern void builder_fill(Layout *layout, Part *part);
extern Part *builder_add(Layout *layout, Part *parent, PartitionBoundSpec *bound);
extern Oid builder_add_bucket(Layout *layout, const Part *old);
extern bool builder_ensure(Layout *layout, const PartitionValues *values, OverBudget over_budget);

#endif
