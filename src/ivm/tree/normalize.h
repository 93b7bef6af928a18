/*
 * normalize.h
 *	  Rewriting a query into fewer kinds of construct.
 */
#ifndef DISTBUCKET_NORMALIZE_H
#define DISTBUCKET_NORMALIZE_H

#include "nodes/parsenodes.h"

extern void normalize_query(Query *query);
extern void normalize_comparisons(Query *query);

#endif
