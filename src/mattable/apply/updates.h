/*
 * updates.h
 *	  The rows of a difference that keep their key.
 */
#ifndef DISTBUCKET_UPDATES_H
#define DISTBUCKET_UPDATES_H

#include "utils/queryenvironment.h"

#include "distribution/scheme/layout.h"
#include "query/difference.h"

typedef struct Updates
{
	TupleDesc row_type; /* the table's */

	/*
	 * A new row, in columns named by updates_column_name. Then the "leaf" and "tid" of the row
	 * that it replaces, the "target" that the UPDATE must name, and its "wave".
	 */
	TupleDesc type;
	int64 count;
	List *leaves;	/* OIDs of all that may hold an old row */
	bool some_move; /* to a leaf that may not be among those */

	bool in_physical_order;
	Tuplesortstate *sort;  /* by wave and target; in physical order, also by leaf and tid */
	TupleTableSlot *ahead; /* the first row of the next batch */
} Updates;

/* Rows for one statement. They can be written in any order, once all earlier waves have been. */
typedef struct UpdateBatch
{
	int wave;
	Oid target;
	Tuplestorestate *rows; /* for the caller to end */
} UpdateBatch;

extern char *updates_column_name(int index);
extern EphemeralNamedRelation updates_name_rows(TupleDesc type, Tuplestorestate *rows);
extern Updates *updates_begin_known(const Layout *layout, TupleDesc row_type, int64 expected);
extern void updates_add_known(Updates *updates, TupleTableSlot *row, ItemPointer replaced);
extern Updates *updates_extract(const Layout *layout, Difference *difference, Updates *known);
extern bool updates_next_batch(Updates *updates, UpdateBatch *batch);
extern void updates_end(Updates *updates);

#endif
