/*
 * operators.h
 *	  How the compiler makes each kind of operator. All else goes through OperatorRoutine.
 */
#ifndef DISTBUCKET_OPERATORS_H
#define DISTBUCKET_OPERATORS_H

#include "ivm/circuit/circuit.h"

typedef struct SourceOperator
{
	Operator op;
	Bitmapset *columns; /* that are logged */
} SourceOperator;

extern Operator *op_source_create(Circuit *circuit, Oid table, const Bitmapset *columns);
extern char *op_source_column_names(const Operator *op, List *columns);

extern Operator *op_linear_create(Circuit *circuit, Query *query);
extern Operator *op_union_all_create(Circuit *circuit, const Operator *left, const Operator *right,
									 int width);
extern Operator *op_recompute_create(Circuit *circuit, const char *purpose, List *inputs,
									 Query *shell, List *keys);
extern Operator *op_limit_create(Circuit *circuit, Query *query);
extern Operator *op_recursive_all_create(Circuit *circuit, List *terms);
extern Operator *op_recursive_union_create(Circuit *circuit, List *terms);

extern bool op_aggregate_supports(List *keys, List *aggregates);
extern bool op_aggregate_may_recompute(List *keys, List *aggregates);
extern List *op_aggregate_input_columns(List *keys, List *aggregates);
extern Operator *op_aggregate_create(Circuit *circuit, const Operator *rows, List *keys,
									 List *aggregates);

/* UNION ALL is linear too. */
extern char *op_linear_explain(const Operator *op, const char *label);

#endif
