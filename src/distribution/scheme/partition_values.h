/*
 * partition_values.h
 *	  Addressing partitions by value.
 */
#ifndef DISTBUCKET_PARTITION_VALUES_H
#define DISTBUCKET_PARTITION_VALUES_H

#include "distribution/scheme/layout.h"

extern void partition_values_from_row(const Layout *layout, TupleTableSlot *row,
									  PartitionValues *label);
extern PartitionValues *partition_values_evaluate(const Layout *layout, List *values, bool partial);
extern char *partition_values_text(const Layout *layout, const PartitionValues *label);
extern char *partition_values_condition(const Layout *layout, const PartitionValues *label);
extern PartitionBoundSpec *partition_values_bound(const Layout *layout,
												  const PartitionValues *label, int depth);
extern int partition_values_explain_no_bound(const Layout *layout, int depth);
extern int partition_values_find(const Layout *layout, const PartitionValues *label, Oid *path);

extern Node *partition_values_constant(const char *text);
extern Node *partition_values_range_limit(const char *text, const char *unbounded);

#endif
