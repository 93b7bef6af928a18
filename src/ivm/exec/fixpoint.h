/*
 * fixpoint.h
 *	  What the operators for WITH RECURSIVE share.
 */
#ifndef DISTBUCKET_FIXPOINT_H
#define DISTBUCKET_FIXPOINT_H

#include "ivm/exec/store.h"

/*
 * Its inputs are the non-recursive and the recursive term. A stored row has the query's columns,
 * a level, any counters of the operator's own, and a hash of what identifies the row.
 */
typedef struct RecursiveOperator
{
	Operator op;
	int width;			  /* the query's columns */
	const List *identity; /* the numbers of the columns that tell stored rows apart */

	/*
	 * Both terms, with the store as their working table, and a level after the query's columns:
	 * 0 in the first term, and in the second one more than that of the working table's row.
	 */
	Operator derivations;
} RecursiveOperator;

/* One pass through the recursive term. Rounds come and go, so that depth costs no memory. */
typedef struct FixpointRound
{
	MemoryContext context;
	CircuitState circuit; /* with a pool of its own, and no delta but the working table */
	OperatorState *own;
} FixpointRound;

extern RecursiveOperator *fixpoint_create(Circuit *circuit, const OperatorRoutine *routine,
										  const char *purpose, List *terms, int counters);
extern List *fixpoint_first_columns(int count);
extern void fixpoint_plan_lookups(const Operator *op, struct IndexAdvice *advice);
extern void fixpoint_find_scans(const Operator *op, struct ScanSearch *search);
extern Query *fixpoint_query(const char *set_operation, const List *terms);
extern Query *fixpoint_read_from(const Query *term, const RangeTblEntry *working_table);

extern StepResult fixpoint_derive(CircuitState *state, const RecursiveOperator *op, Delta **delta);
extern FixpointRound *fixpoint_begin_round(const OperatorState *state);
extern StepResult fixpoint_follow(FixpointRound *round, int64 *followed, Delta **delta);
extern void fixpoint_end_round(FixpointRound *round);

extern void fixpoint_read(const NamedRows *named, RowHandler handler, void *argument);
extern StoreUpdate *fixpoint_begin_writing(const OperatorState *state);
extern void fixpoint_form_row(const RecursiveOperator *op, TupleTableSlot *columns,
							  const int64 *numbers, TupleTableSlot *row);
extern TupleTableSlot *fixpoint_find(StoreUpdate *update, TupleTableSlot *row,
									 const TupleTableSlot *previous);
extern void fixpoint_add_change(const RecursiveOperator *op, TupleBytesSort *changes,
								const TupleTableSlot *row, int64 weight);

#endif
