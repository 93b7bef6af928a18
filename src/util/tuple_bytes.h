/*
 * tuple_bytes.h
 *	  Sorting rows so that identical ones come together.
 */
#ifndef DISTBUCKET_TUPLE_BYTES_H
#define DISTBUCKET_TUPLE_BYTES_H

#include "executor/tuptable.h"

typedef struct TupleBytesSort TupleBytesSort;

/* A row as it comes out. Among identical rows, those with a lower tag come first. */
typedef struct TupleBytes
{
	bool starts_run; /* it differs from the row before */
	Oid tag;
	int64 number;
} TupleBytes;

extern TupleBytesSort *tuple_bytes_begin(TupleDesc row_type);
extern void tuple_bytes_add(TupleBytesSort *sorter, const Datum *values, const bool *nulls, Oid tag,
							int64 number);
extern bool tuple_bytes_next(TupleBytesSort *sorter, TupleBytes *entry);
extern TupleTableSlot *tuple_bytes_ended_run(TupleBytesSort *sorter);
extern void tuple_bytes_end(TupleBytesSort *sorter);

extern int tuple_bytes_count_identical(TupleDesc type, const TupleTableSlot *a,
									   const TupleTableSlot *b);
extern int64 tuple_bytes_hash_row(const TupleTableSlot *row, const List *columns);

#endif
