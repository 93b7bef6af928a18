/*
 * recomputation.h
 *	  Computing stored rows anew from an operator's inputs.
 */
#ifndef DISTBUCKET_RECOMPUTATION_H
#define DISTBUCKET_RECOMPUTATION_H

#include "ivm/exec/store.h"

typedef struct Recomputation
{
	OperatorState *state;
	StoreUpdate *update;
	List *sets; /* of the keys that have been scheduled */
} Recomputation;

extern Recomputation recomputation_begin(OperatorState *state);
extern void recomputation_schedule(Recomputation *work, TupleTableSlot *row);
extern void recomputation_end(Recomputation *work);

extern void recomputation_of_keys(OperatorState *state, const Query *keys);
extern void recomputation_of_all(OperatorState *state);

#endif
