/*
 * join_delta.h
 *	  The changes to an inner join, as a sum of queries.
 */
#ifndef DISTBUCKET_JOIN_DELTA_H
#define DISTBUCKET_JOIN_DELTA_H

#include "ivm/circuit/circuit.h"

/* A row of the query counts "sign" times the product of the weights that follow its columns. */
typedef struct Term
{
	Query *query;
	int sign;
} Term;

extern List *join_delta_terms(const Circuit *circuit, const Query *join, const Bitmapset *watched);

#endif
