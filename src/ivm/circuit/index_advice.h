/*
 * index_advice.h
 *	  The indexes that a circuit can use.
 */
#ifndef DISTBUCKET_INDEX_ADVICE_H
#define DISTBUCKET_INDEX_ADVICE_H

#include "ivm/circuit/circuit.h"

/* Rows of a source or a store are looked up by these columns. */
typedef struct IndexLookup
{
	const Operator *op;
	List *columns;
} IndexLookup;

typedef struct IndexAdvice IndexAdvice;

/* For an operator's plan_lookups(). */
extern void index_advice_add_join(IndexAdvice *advice, const Query *query);
extern void index_advice_add_values(IndexAdvice *advice, const Query *query, List *values);

extern List *index_advice_list(const Circuit *circuit);
extern bool index_advice_has_index(Oid relation, List *columns);
extern void index_advice_index_store(const Circuit *circuit, const Operator *op, Oid store);

#endif
