/*
 * redundant_casts.h
 *	  Explicit casts in a materialized table's query that the parser would have added anyway.
 */
#ifndef DISTBUCKET_REDUNDANT_CASTS_H
#define DISTBUCKET_REDUNDANT_CASTS_H

#include "nodes/parsenodes.h"

typedef struct RedundantCast
{
	Oid type;
	char *query; /* without this cast, and without the implicit ones */
} RedundantCast;

extern List *redundant_casts_find(Oid view);
extern void redundant_casts_check(List *casts, const char *query);
extern void redundant_casts_match(Oid view, Query *query);

#endif
