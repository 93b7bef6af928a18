/*
 * join_delta.h
 *	  The delta of an inner join, from the deltas of its inputs.
 */
#ifndef DISTBUCKET_JOIN_DELTA_H
#define DISTBUCKET_JOIN_DELTA_H

#include "ivm/exec/circuit_state.h"

extern StepResult join_delta_step(OperatorState *state);
extern List *join_delta_touched_rows(const CircuitState *state, const Query *join,
									 const Bitmapset *watched);

#endif
