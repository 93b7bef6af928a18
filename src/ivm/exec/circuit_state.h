/*
 * circuit_state.h
 *	  A circuit during one refresh.
 */
#ifndef DISTBUCKET_CIRCUIT_STATE_H
#define DISTBUCKET_CIRCUIT_STATE_H

#include "datatype/timestamp.h"

#include "ivm/circuit/circuit.h"
#include "ivm/exec/delta.h"
#include "query/query.h"

typedef enum CircuitMode
{
	CIRCUIT_FILL, /* a full refresh, which has no deltas */
	CIRCUIT_STEP  /* an incremental one */
} CircuitMode;

typedef enum JoinBudget
{
	JOIN_UNLIMITED,
	JOIN_LIMITED /* to max_joined_rows for each operator */
} JoinBudget;

typedef struct OperatorState
{
	const Operator *op;
	struct CircuitState *parent;
	Oid store;	  /* InvalidOid if it has none, or the table serves as that */
	Delta *delta; /* NULL if it is empty */
} OperatorState;

/* The materialized table in place of the result's store: see store.c. */
typedef struct TableAsStore
{
	Oid table;			/* InvalidOid if it cannot serve */
	Oid index;			/* on row_hash() of some of the keys; needed with CIRCUIT_STEP */
	const List *hashed; /* their numbers */
} TableAsStore;

typedef struct CircuitState
{
	const Circuit *circuit;
	CircuitMode mode;
	OperatorState *operators; /* in the circuit's order */
	TableAsStore table_as_store;
	TimestampTz clock; /* what now() gives */

	/* With CIRCUIT_STEP. */
	DeltaPool *pool;
	TimestampTz previous_clock;
	const List *positions; /* in the logs: one for each of the circuit's sources */
	int64 changes_left;	   /* log entries that are still worth reading */
	bool follows_purges;   /* deletes are read however many they are */
	JoinBudget join_budget;
	int64 max_joined_rows;
} CircuitState;

extern CircuitState *circuit_state_create(const Circuit *circuit, CircuitMode mode);
extern OperatorState *circuit_state_of(const CircuitState *state, const Operator *op);
extern OperatorState *circuit_state_resolve(const CircuitState *state, const RangeTblEntry *rte);
extern const Delta *circuit_state_input_delta(const OperatorState *state);
extern Query *circuit_state_expand(const CircuitState *state, const Query *query);
extern void circuit_state_run(const CircuitState *state, const Query *query, RowHandler handler,
							  void *argument);
extern Query *circuit_state_template(const CircuitState *state, const char *sql, List *inputs);
extern StepResult circuit_state_step(CircuitState *state, const List *operators);
extern bool circuit_state_is_still(CircuitState *state);
extern void circuit_state_fill(CircuitState *state);

#endif
