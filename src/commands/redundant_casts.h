/*
 * redundant_casts.h
 *	  Explicit casts in a materialized table's query that the parser would have added anyway.
 */
#ifndef DISTBUCKET_REDUNDANT_CASTS_H
#define DISTBUCKET_REDUNDANT_CASTS_H

#include "nodes/parsenodes.h"

extern List *redundant_casts_find(Oid view);
extern void redundant_casts_check(List *casts, Query *query);
extern void redundant_casts_match(Oid view, Query *query);

#endif
