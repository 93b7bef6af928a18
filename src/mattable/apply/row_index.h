/*
 * row_index.h
 *	  The index by which a refresh finds a row of a CONTINUOUS table.
 */
#ifndef DISTBUCKET_ROW_INDEX_H
#define DISTBUCKET_ROW_INDEX_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

typedef struct RowIndex
{
	Oid index;		/* InvalidOid if the table has none */
	List *columns;	/* the numbers of those that it hashes, in ascending order */
	Oid superseded; /* an older one that is still to be dropped, or InvalidOid */
} RowIndex;

extern RowIndex row_index_of_relation(Relation relation);
extern RowIndex row_index_find(Oid table);

/* Call these as the table's owner, under the refresh lock. */
extern List *row_index_choose_columns(Oid table);
extern bool row_index_review(Oid table);
extern bool row_index_ensure(Oid table);

#endif
