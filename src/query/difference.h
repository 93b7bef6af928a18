/*
 * difference.h
 *	  The rows to delete and to insert, to turn one multiset into another.
 */
#ifndef DISTBUCKET_DIFFERENCE_H
#define DISTBUCKET_DIFFERENCE_H

#include "utils/tuplestore.h"

#include "util/sort.h"
#include "util/tuple_bytes.h"

typedef struct Difference
{
	TupleDesc row_type;
	Tuplestorestate *inserts;
	SimpleSort deletes; /* of (leaf, place), in that order */
	int64 delete_count;

	/* While rows are being added. */
	TupleBytesSort *images;
	bool has_old_rows;
} Difference;

extern Difference *difference_begin(TupleDesc row_type);
extern Difference *difference_begin_known(TupleDesc row_type);
extern void difference_add_stored(Difference *difference, TupleTableSlot *row, Oid leaf,
								  ItemPointer place);
extern void difference_add_old(TupleTableSlot *row, void *argument);
extern void difference_add_new(TupleTableSlot *row, void *argument);
extern void difference_add_delete(Difference *difference, Oid leaf, ItemPointer place);
extern void difference_compute(Difference *difference);
extern bool difference_is_empty(const Difference *difference);
extern bool difference_next_delete(Difference *difference, Oid *leaf, ItemPointer place);
extern void difference_end(Difference *difference);

#endif
