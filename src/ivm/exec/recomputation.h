/*
 * recomputation.h
 *	  Computing stored rows anew from an operator's inputs.
 */
#ifndef DISTBUCKET_RECOMPUTATION_H
#define DISTBUCKET_RECOMPUTATION_H

#include "ivm/circuit/ordered_lookup.h"
#include "ivm/exec/store.h"

typedef struct Recomputation
{
	OperatorState *state;
	StoreUpdate *update;
	List *sets;						 /* of the keys that have been scheduled */
	const OrderedLookup *first_rows; /* all that a key needs of the input; or NULL */
} Recomputation;

extern Recomputation recomputation_begin(OperatorState *state);
extern void recomputation_schedule(Recomputation *work, TupleTableSlot *row);
extern void recomputation_schedule_extremes(Recomputation *work, TupleTableSlot *row,
											const List *lookups);
extern void recomputation_end(Recomputation *work);

extern bool recomputation_can_look_up(const OperatorState *state, const OrderedLookup *lookup);
extern void recomputation_of_first_rows(OperatorState *state, const Query *keys,
										const OrderedLookup *lookup);
extern void recomputation_of_keys(OperatorState *state, const Query *keys);
extern void recomputation_of_all(OperatorState *state);

#endif
