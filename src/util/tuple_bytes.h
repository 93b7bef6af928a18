/*
 * tuple_bytes.h
 *	  Sorting rows so that identical ones come together.
 */
#ifndef DISTBUCKET_TUPLE_BYTES_H
#define DISTBUCKET_TUPLE_BYTES_H

#include "executor/tuptable.h"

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

#endif
