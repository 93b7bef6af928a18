/*
 * range_lookup.h
 *	  Conditions by which an ordinary index finds a time bucket, or the rows that cross a bound.
 */
#ifndef DISTBUCKET_RANGE_LOOKUP_H
#define DISTBUCKET_RANGE_LOOKUP_H

#include "ivm/circuit/circuit.h"

/* A test that amounts to "value >= bound", or the like. */
typedef struct BoundComparison
{
	Expr *value;  /* of the row */
	int strategy; /* of a B-tree; <> counts as =, since it changes when that does */
	Expr *bound;
} BoundComparison;

extern void range_lookup_add_bucket(const Circuit *circuit, Query *query, Expr *key, Expr *value);
extern bool range_lookup_parse(Expr *test, BoundComparison *comparison);
extern Expr *range_lookup_key(const BoundComparison *comparison);
extern const Var *range_lookup_column(Expr *test);
extern void range_lookup_add_crossing(const Circuit *circuit, Query *query,
									  const BoundComparison *comparison, Expr *previous);

#endif
