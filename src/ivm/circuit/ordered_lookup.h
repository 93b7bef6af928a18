/*
 * ordered_lookup.h
 *	  Reading only the first rows of a key, from an index.
 */
#ifndef DISTBUCKET_ORDERED_LOOKUP_H
#define DISTBUCKET_ORDERED_LOOKUP_H

#include "ivm/circuit/index_advice.h"

typedef struct OrderedLookup
{
	/* Sorts and limits the rows of one operator. The conditions on the keys are yet to be added. */
	const Query *query;
	List *values; /* the keys and the first sort column, over its FROM clause */

	/* What an index must begin with: the keys in any order, and then the first sort column. */
	const Operator *storage;
	List *columns;
	bool descending;
	bool nulls_first;

	AttrNumber result; /* of a min or max: the column of the reading operator that it gives */
} OrderedLookup;

extern bool ordered_lookup_can_trace(const Circuit *circuit, const Operator *op, int key_count,
									 AttrNumber column);
extern OrderedLookup *ordered_lookup_of_extreme(const Circuit *circuit, const Operator *op,
												AttrNumber column);
extern OrderedLookup *ordered_lookup_of_first_rows(const Circuit *circuit, const Operator *op);

extern Query *ordered_lookup_query(const OrderedLookup *lookup, uint32 null_keys);
extern bool ordered_lookup_has_index(const OrderedLookup *lookup, Oid relation);
extern bool ordered_lookup_lacks_source_index(const OrderedLookup *lookup);
extern char *ordered_lookup_index_columns(const OrderedLookup *lookup);

#endif
