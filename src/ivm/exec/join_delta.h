/*
 * join_delta.h
 *	  The delta of an inner join, as a sum of queries.
 */
#ifndef DISTBUCKET_JOIN_DELTA_H
#define DISTBUCKET_JOIN_DELTA_H

#include "ivm/exec/circuit_state.h"

/* A row of the query counts "sign" times the product of the weights that follow its columns. */
typedef struct DeltaTerm
{
	Query *query;
	int sign;
} DeltaTerm;

extern List *join_delta_terms(const CircuitState *state, const Query *join,
							  const Bitmapset *watched);

#endif
