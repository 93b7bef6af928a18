/*
 * evaluate.h
 *	  Running a circuit.
 */
#ifndef DISTBUCKET_EVALUATE_H
#define DISTBUCKET_EVALUATE_H

#include "ivm/circuit/circuit.h"
#include "ivm/exec/delta.h"

extern Batch *evaluate_changes(Circuit *circuit);
extern void evaluate_in_full(Circuit *circuit, const Operator *op);

#endif
