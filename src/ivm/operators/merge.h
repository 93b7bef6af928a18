/*
 * merge.h
 *	  Adding the changes to a group to its stored row.
 */
#ifndef DISTBUCKET_MERGE_H
#define DISTBUCKET_MERGE_H

#include "nodes/execnodes.h"

#include "ivm/circuit/circuit.h"
#include "ivm/exec/delta.h"

typedef struct Merge
{
	Query *shares; /* has a row for each group that has changed, which begins with its keys */

	ExprContext *context;
	ProjectionInfo *combine;
	ProjectionInfo *conclude;
	TupleTableSlot *absent;
} Merge;

typedef struct MergedGroup
{
	TupleTableSlot *row; /* NULL if the group has no row left */
	bool doubtful;		 /* only its keys can be trusted */
} MergedGroup;

extern Merge *merge_begin(const Operator *op, const Batch *changes);
extern MergedGroup merge_group(Merge *merge, TupleTableSlot *share, TupleTableSlot *stored);
extern void merge_end(Merge *merge);

#endif
