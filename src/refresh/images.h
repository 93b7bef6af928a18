/*
 * images.h
 *	  Sorting rows so that identical ones come together.
 */
#ifndef DISTBUCKET_IMAGES_H
#define DISTBUCKET_IMAGES_H

#include "utils/tuplesort.h"

typedef struct Images Images;

/* A row as it comes out. Among identical rows, those with a lower tag come first. */
typedef struct Image
{
	bool starts_run; /* it differs from the row before */
	Oid tag;
	int64 number;
} Image;

extern Images *images_begin(TupleDesc row_type);
extern void images_add(Images *images, const Datum *values, const bool *nulls, Oid tag,
					   int64 number);
extern bool images_next(Images *images, Image *image);
extern TupleTableSlot *images_ended_run(Images *images);
extern void images_end(Images *images);

extern int images_count_identical(TupleDesc type, const TupleTableSlot *a, const TupleTableSlot *b);
extern int64 images_hash_row(const TupleTableSlot *row, int columns);

/* A sort of tuples by their first columns, of types that compare without a collation. */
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
