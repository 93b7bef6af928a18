/*
 * op_linear.c
 *	  Filters, projections and inner joins. Deltas pass through, and nothing is stored.
 *
 * The delta is the sum of the terms that join_delta.c derives for each input.
 */
#include "postgres.h"

#include "common/int.h"

#include "ivm/circuit/index_advice.h"
#include "ivm/exec/fallback_cost.h"
#include "ivm/exec/join_delta.h"
#include "ivm/operators/operators.h"

typedef struct TermSum
{
	bool consolidates;
	TupleBytesSort *sort; /* takes the rows if so */
	Delta *delta;		  /* or else this does, as they are */
	int width;
	int sign; /* of the term that is running */
	int64 rows;
} TermSum;

static void
add_weighted_row(TupleTableSlot *row, void *argument)
{
	TermSum *sum = argument;
	int64 weight = sum->sign;

	sum->rows++;
	if (!sum->consolidates)
	{
		delta_add_row(row, sum->delta);
		return;
	}
	for (int i = sum->width; i < row->tts_tupleDescriptor->natts; i++)
	{
		if (pg_mul_s64_overflow(weight, DatumGetInt64(row->tts_values[i]), &weight))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("a join has too many identical rows"));
	}
	tuple_bytes_add(sum->sort, row->tts_values, row->tts_isnull, InvalidOid, weight);
}

/* Runs the terms. Returns false if they yield more rows than the budget allows. */
static bool
add_terms(const CircuitState *parent, List *terms, TermSum *sum)
{
	ListCell *cell;

	foreach(cell, terms)
	{
		DeltaTerm *term = lfirst(cell);

		if (!fallback_cost_admit_term(parent, term->query))
			return false;
		sum->sign = term->sign;
		circuit_state_run(parent, term->query, add_weighted_row, sum);
		if (parent->join_budget == JOIN_LIMITED && sum->rows > parent->max_joined_rows)
			return false;
	}
	return true;
}

StepResult
op_linear_step(OperatorState *state)
{
	const Operator *op = state->op;
	const CircuitState *parent = state->parent;
	TermSum sum = {.width = op->type->natts};
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, op->inputs)
		terms = list_concat(terms, join_delta_terms(parent, lfirst(cell), NULL));
	if (terms == NIL)
		return STEP_DONE;

	/* A single term pairs only rows that have existed together, and an aggregate adds them up. */
	sum.consolidates = list_length(terms) > 1 || !op->feeds_aggregate;
	if (sum.consolidates)
		sum.sort = tuple_bytes_begin(op->type);
	else
		sum.delta = delta_create(parent->pool, op->type);
	if (!add_terms(parent, terms, &sum))
	{
		if (sum.consolidates)
			tuple_bytes_end(sum.sort);
		return STEP_TOO_MANY_JOINED_ROWS;
	}
	if (sum.consolidates)
		state->delta = delta_consolidate(parent->pool, op->type, sum.sort);
	else if (sum.rows > 0)
		state->delta = sum.delta;
	return STEP_DONE;
}

static void
linear_plan_lookups(const Operator *op, IndexAdvice *advice)
{
	index_advice_add_join(advice, circuit_first_input(op));
}

char *
op_linear_explain(const Operator *op, const char *label)
{
	return psprintf("%s: passes changes through", label);
}

static const OperatorRoutine linear_routine = {
	.id = OPERATOR_LINEAR,
	.size = sizeof(Operator),
	.storage = STORAGE_NONE,
	.plan_lookups = linear_plan_lookups,
	.step = op_linear_step,
	.explain = op_linear_explain,
};

/* Returns an operator for a query that affected_keys_is_linear() accepts. */
Operator *
op_linear_create(Circuit *circuit, Query *query)
{
	bool joins = bms_num_members(tree_rtindexes((Node *) query->jointree)) > 1;

	return circuit_add(circuit, &linear_routine, joins ? "join" : "filter and project",
					   list_make1(query), NULL);
}
