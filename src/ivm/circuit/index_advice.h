/*
 * index_advice.h
 *	  The indexes that a circuit can use.
 */
#ifndef DISTBUCKET_INDEX_ADVICE_H
#define DISTBUCKET_INDEX_ADVICE_H

#include "ivm/circuit/circuit.h"

/* Rows of a source or a store are looked up by these columns. */
typedef struct Lookup
{
	const Operator *op;
	List *columns;
} Lookup;

extern List *index_advice_list(const Circuit *circuit);
extern bool index_advice_has_index(Oid relation, List *columns);
extern void index_advice_index_store(const Circuit *circuit, const Operator *op);

#endif
