/*
 * affected_keys.h
 *	  Which keys of a query a delta can affect.
 */
#ifndef DISTBUCKET_AFFECTED_KEYS_H
#define DISTBUCKET_AFFECTED_KEYS_H

#include "ivm/circuit/circuit.h"

/* An inner join that yields keys. Those are affected for which a watched RTE has changed. */
typedef struct KeyProbe
{
	const Query *query;
	const Bitmapset *watched;
} KeyProbe;

extern List *affected_keys_probes(const Operator *op);
extern Bitmapset *affected_keys_nullable_rtindexes(const Query *query);
extern bool affected_keys_is_linear(Query *query);
extern bool affected_keys_can_reach(Query *query, List *expressions);
extern List *affected_keys_row_keys(const Circuit *circuit, Query *query);

#endif
