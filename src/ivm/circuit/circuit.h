/*
 * circuit.h
 *	  A query as a network of operators, each with a rule for its changes.
 */
#ifndef DISTBUCKET_CIRCUIT_H
#define DISTBUCKET_CIRCUIT_H

#include "ivm/tree/query_utils.h"

/* The most keys that an operator is recomputed by. Any subset of its keys would do. */
#define CIRCUIT_MAX_KEYS 32

typedef enum OperatorKind
{
	OPERATOR_SOURCE,	/* its changes come from a log */
	OPERATOR_LINEAR,	/* filters, projections and inner joins: changes pass through */
	OPERATOR_UNION_ALL, /* the same */

	/* These keep their result in a store. */
	OPERATOR_KEYED, /* recomputes the keys that changes can affect */
	OPERATOR_SUMS,	/* adds changes to its groups */
	OPERATOR_LIMIT	/* recomputes if a change reaches into its rows */
} OperatorKind;

/* Rows with equal keys are recomputed together. */
typedef struct OperatorKey
{
	Expr *expression;  /* over the FROM clause of each input */
	AttrNumber column; /* where the result has it */
} OperatorKey;

/* An inner join that yields keys. Those are affected for which a watched entry has changed. */
typedef struct Probe
{
	Query *query;
	Bitmapset *watched;
} Probe;

/*
 * Its queries refer to other operators by named range table entries. It may have
 * more columns than its readers use.
 */
typedef struct Operator
{
	OperatorKind kind;
	int number;
	const char *purpose; /* for explain_refresh() */
	TupleDesc type;

	/* The result is that of the one input, or else of the shell, which calls them t1 and t2. */
	List *inputs;
	Query *shell;

	Oid source;
	Bitmapset *source_columns;
	List *keys;
	List *probes;
	int hidden_columns; /* of the result: the last ones, which the table lacks */
	bool fenced;		/* the query keeps outer expressions away from rows that this rejects */
	bool feeds_sums;
	char *merge;	   /* OPERATOR_SUMS: see sums.c */
	bool has_extremes; /* the same: it recomputes a group that loses its min or max */

	/* During a refresh. */
	Oid store;
	double source_rows;	   /* see fallback_cost.c */
	struct Batch *changes; /* NULL if there are none */
} Operator;

typedef struct Circuit
{
	List *operators;  /* each after those that it reads */
	Operator *result; /* gives the table's rows, and its changes are net ones */
	char *obstacle;	  /* if set, the query cannot be maintained, and the rest is of no use */
	List *relations;  /* the tables, views and composite types that the query uses */
	uint64 signature;

	/* During a refresh. */
	struct BatchPool *pool;
	int64 allowance; /* the most changes that a linear operator may yield */
} Circuit;

/* circuit.c */
extern Operator *circuit_add(Circuit *circuit, OperatorKind kind, const char *purpose, List *inputs,
							 Query *shell);
extern Operator *circuit_source(Circuit *circuit, Oid source, const Bitmapset *columns);
extern List *circuit_sources(const Circuit *circuit);
extern RangeTblEntry *circuit_reference(const Operator *op);
extern Operator *circuit_resolve(const Circuit *circuit, const RangeTblEntry *entry);
extern Query *circuit_select(const Operator *op, int width);
extern Query *circuit_expand(const Circuit *circuit, const Query *query);
extern Query *circuit_definition(const Operator *op, List *inputs);
extern bool circuit_has_store(const Operator *op);
extern void circuit_refuse(Circuit *circuit, const char *obstacle);

/* signature.c */
extern void signature_compute(Circuit *circuit);

/* compile.c */
extern Circuit *compile_circuit(Query *query);
extern Operator *compile_query(Circuit *circuit, Query *query, Node *filter);
extern Operator *compile_rows(Circuit *circuit, Query *query);

/* bind.c */
extern void bind_inputs(Circuit *circuit, Query *query);

/* pull_up_sort.c */
extern void ordering_carry_up(Circuit *circuit, Query *query, bool is_array);

/* setops.c */
extern Operator *setops_compile(Circuit *circuit, Query *query);
extern Operator *setops_union_all(Circuit *circuit, const Operator *left, const Operator *right,
								  int width);
extern void setops_replace_full_joins(Circuit *circuit, Query *query);

/* outer_join.c */
extern bool outer_join_can_split(Query *query);
extern Operator *outer_join_compile(Circuit *circuit, Query *query);

/* affected_keys.c */
extern bool affected_keys_is_linear(Query *query);
extern bool affected_keys_can_reach(Query *query, List *expressions);
extern bool affected_keys_can_be_key(Expr *expression);
extern bool affected_keys_has_equalimage(const Node *value);
extern List *affected_keys_row_keys(const Circuit *circuit, Query *query);
extern void affected_keys_make(Operator *op, List *keys);

/* sums.c */
extern bool sums_are_suitable(const Circuit *circuit, Query *groups, List *keys, List *outputs);
extern Operator *sums_compile(Circuit *circuit, Query *groups, List *keys, List *aggregates);

#endif
