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
	const struct OrderedLookup *ordered; /* if they are read in the order of the last; or NULL */
} IndexLookup;

typedef struct IndexAdvice IndexAdvice;

/* For an operator's plan_lookups(). */
extern void index_advice_add_join(IndexAdvice *advice, const Query *query);
extern void index_advice_add_values(IndexAdvice *advice, const Query *query, List *values);
extern void index_advice_add_ordered(IndexAdvice *advice, const struct OrderedLookup *ordered);

extern bool index_advice_fits_btree(const Operator *op, List *columns);
extern void index_advice_add_keys(IndexAdvice *advice, const Query *query, List *keys);

extern List *index_advice_list(const Circuit *circuit);
extern bool index_advice_has_index(Oid relation, List *columns);
extern void index_advice_index_store(const Circuit *circuit, const Operator *op, Oid store);

#endif
