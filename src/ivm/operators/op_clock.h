/*
 * op_clock.h
 *	  How the compiler makes the two operators that read the clock.
 */
#ifndef DISTBUCKET_OP_CLOCK_H
#define DISTBUCKET_OP_CLOCK_H

#include "ivm/circuit/circuit.h"

extern Operator *op_clock_create(Circuit *circuit, Expr *bound);
extern Expr *op_clock_bound(const Operator *op);
extern void op_clock_note_readers(Circuit *circuit);

/* op_crossing.c */
typedef struct ClockTest
{
	Expr *expression; /* a condition on RTE 1, the clock and scalar subqueries */
	List *bounds;	  /* the operators for the bounds and subqueries in it */
} ClockTest;

extern Operator *op_crossing_create(Circuit *circuit, Query *rows, List *tests);

#endif
