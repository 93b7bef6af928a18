/*
 * result_key.h
 *	  The columns that tell the rows of a query's result apart.
 */
#ifndef DISTBUCKET_RESULT_KEY_H
#define DISTBUCKET_RESULT_KEY_H

#include "nodes/parsenodes.h"

typedef struct ResultKey
{
	bool exists;
	Bitmapset *columns; /* their numbers; none if there is at most one row */
} ResultKey;

extern ResultKey result_key_of_query(const Query *query);
extern List *result_key_list_declared(Oid table);

#endif
