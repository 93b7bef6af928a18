/*
 * updates.h
 *	  The rows of a difference that keep their key.
 */
#ifndef DISTBUCKET_UPDATES_H
#define DISTBUCKET_UPDATES_H

#include "layout/layout.h"
#include "refresh/difference.h"

typedef struct Updates
{
	TupleDesc row_type; /* the table's */

	/*
	 * A new row, in columns named by updates_column_name. Then the "leaf" and "tid" of the row
	 * that it replaces, and the "target" that the UPDATE must name.
	 */
	TupleDesc type;
	int64 count;
	bool may_collide; /* the table has a unique key in which an update can change a value */

	Tuplesortstate *sort;  /* by target, leaf and tid */
	TupleTableSlot *ahead; /* the first row of the next batch */
} Updates;

extern char *updates_column_name(int index);
extern Updates *updates_extract(const Layout *layout, Difference *difference);
extern Oid updates_next_batch(Updates *updates, Tuplestorestate *rows);
extern Difference *updates_as_difference(Updates *updates);
extern void updates_end(Updates *updates);

#endif
