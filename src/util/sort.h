/*
 * sort.h
 *	  A sort of tuples by their first columns.
 */
#ifndef DISTBUCKET_SORT_H
#define DISTBUCKET_SORT_H

#include "utils/tuplesort.h"

typedef struct SimpleSort
{
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	bool sorted;
} SimpleSort;

extern SimpleSort simple_sort_begin(const Oid *types, int count, int keys);
extern void simple_sort_put(SimpleSort *sort, const Datum *values);
extern const Datum *simple_sort_next(SimpleSort *sort);
extern void simple_sort_end(SimpleSort *sort);

#endif
