/*
 * partition_values.h
 *	  Addressing partitions by value.
 */
#ifndef DISTBUCKET_PARTITION_VALUES_H
#define DISTBUCKET_PARTITION_VALUES_H

#include "distribution/scheme/layout.h"

extern void label_from_row(const Layout *layout, TupleTableSlot *row, Label *label);
extern Label *label_evaluate(const Layout *layout, List *values, bool partial);
extern char *label_text(const Layout *layout, const Label *label);
extern char *label_condition(const Layout *layout, const Label *label);
extern PartitionBoundSpec *label_bound(const Layout *layout, const Label *label, int depth);
extern int label_explain_no_bound(const Layout *layout, int depth);
extern int label_find(const Layout *layout, const Label *label, Oid *path);

extern Node *label_constant(const char *text);
extern Node *label_range_limit(const char *text, const char *unbounded);

#endif
