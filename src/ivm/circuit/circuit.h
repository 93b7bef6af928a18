/*
 * circuit.h
 *	  A query as a network of operators, each with a rule for its delta. See ../README.md.
 *
 * Only the compiler writes to a Circuit and its Operators. A refresh gets them as const,
 * and keeps what it changes in a CircuitState, as the executor does with a Plan.
 */
#ifndef DISTBUCKET_CIRCUIT_H
#define DISTBUCKET_CIRCUIT_H

#include "ivm/tree/query_utils.h"

/* The most keys that an operator is recomputed by. Any subset of its keys would do. */
#define CIRCUIT_MAX_KEYS 32

typedef struct Operator Operator;
struct IndexAdvice;
struct OperatorState;
struct ScanSearch;

/* Stored signatures hash these numbers, so add new ones at the end. Nothing else reads them. */
typedef enum OperatorId
{
	OPERATOR_SOURCE,
	OPERATOR_LINEAR,
	OPERATOR_UNION_ALL,
	OPERATOR_RECOMPUTE,
	OPERATOR_AGGREGATE,
	OPERATOR_LIMIT,
	OPERATOR_RECURSIVE_ALL,
	OPERATOR_RECURSIVE_UNION,
	OPERATOR_CLOCK,
	OPERATOR_CROSSING
} OperatorId;

/* Where a query that reads an operator finds its rows. */
typedef enum OperatorStorage
{
	STORAGE_NONE,  /* the operator's definition becomes a subquery */
	STORAGE_TABLE, /* in a user's table */
	STORAGE_STORE  /* in a relation of ours: see store.c */
} OperatorStorage;

/* Whether an incremental refresh can go on, or why a full one must take its place. */
typedef enum StepResult
{
	STEP_DONE,
	STEP_LOG_INCOMPLETE,
	STEP_TOO_MANY_CHANGES,
	STEP_TOO_MANY_JOINED_ROWS,
	STEP_TOO_MANY_CROSSED,
	STEP_TOO_MANY_DERIVED,
	STEP_TARGET_LACKS_ROW
} StepResult;

/* All that the rest of the engine knows about a kind of operator. */
typedef struct OperatorRoutine
{
	OperatorId id;
	Size size; /* of its struct, which begins with an Operator */
	OperatorStorage storage;
	int fillfactor; /* of its store */
	bool has_unique_keys;
	bool keeps_columns; /* it yields rows of its one input, with the columns in their places */

	/* Reports the columns by which "step" looks up rows of its inputs. NULL if there are none. */
	void (*plan_lookups)(const Operator *op, struct IndexAdvice *advice);

	/* Reports the searches that "step" makes, given today's indexes. NULL if it makes none. */
	void (*find_scans)(const Operator *op, struct ScanSearch *search);

	/* Makes its store hold its result, in a full refresh. NULL if it has no store. */
	void (*fill)(struct OperatorState *state);

	/* Sets its delta from the deltas of its inputs, and updates its store. */
	StepResult (*step)(struct OperatorState *state);

	/* Would its delta be empty, given that no input has one? NULL unless it reads the clock. */
	bool (*is_still)(struct OperatorState *state);

	/* Says for explain_refresh() what one change reads. The label is like "join of 1, 2". */
	char *(*explain)(const Operator *op, const char *label);
} OperatorRoutine;

/* Rows with equal keys are recomputed together. */
typedef struct OperatorKey
{
	Expr *expression;  /* over the FROM clause of each input */
	AttrNumber column; /* where the result has it */
} OperatorKey;

/*
 * An operator's queries refer to other operators by named RTEs. It may have more
 * columns than its readers use.
 */
struct Operator
{
	const OperatorRoutine *routine;
	int number;
	const char *purpose; /* for explain_refresh() */
	TupleDesc type;

	/* The result is that of the one input, or else of the shell, which calls them t1 and t2. */
	const List *inputs;
	const Query *shell;

	Oid table;			  /* with STORAGE_TABLE */
	const List *keys;	  /* OperatorKeys, with STORAGE_STORE */
	int hidden_columns;	  /* of the result: the last ones, which the table lacks */
	bool fenced;		  /* the query keeps outer expressions away from rows that this rejects */
	bool feeds_aggregate; /* which adds up a delta that is not consolidated */
};

typedef struct Circuit
{
	List *operators;		  /* each after those that it reads */
	List *sources;			  /* the SourceOperators among them */
	const Operator *result;	  /* gives the table's rows; its delta is consolidated */
	char *unsupported_reason; /* if set, the rest is of no use */
	List *relations;		  /* the tables, views and composite types that the query uses */
	bool has_quoted_bodies;	  /* it calls functions whose names are looked up as they run */
	bool reads_clock;		  /* its result can change while no source does */
	bool may_not_end;		  /* it computes all of a recursion that the query may cut short */
	uint64 signature;
	struct PlanCache *plans; /* the one part that refreshes write to */
} Circuit;

/* Building a circuit. */
extern Operator *circuit_append(Circuit *circuit, const OperatorRoutine *routine);
extern Operator *circuit_add(Circuit *circuit, const OperatorRoutine *routine, const char *purpose,
							 List *inputs, Query *shell);
extern void circuit_set_keys(Operator *op, List *expressions);
extern void circuit_refuse(Circuit *circuit, const char *reason);

/* Reading one. */
extern RangeTblEntry *circuit_reference(const Operator *op);
extern const Operator *circuit_resolve(const Circuit *circuit, const RangeTblEntry *rte);
extern Query *circuit_select(const Operator *op, int width);
extern Query *circuit_definition(const Operator *op, const List *inputs);
extern List *circuit_key_expressions(const Operator *op);

static inline const Query *
circuit_first_input(const Operator *op)
{
	return linitial_node(Query, op->inputs);
}

static inline bool
circuit_has_store(const Operator *op)
{
	return op->routine->storage == STORAGE_STORE;
}

#endif
