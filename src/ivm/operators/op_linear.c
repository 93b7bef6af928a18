/*
 * op_linear.c
 *	  Filters, projections and inner joins. Deltas pass through, and nothing is stored.
 *
 * The delta is the sum of the terms that join_delta.c derives for each input.
 */
#include "postgres.h"

#include "ivm/circuit/index_advice.h"
#include "ivm/exec/join_delta.h"
#include "ivm/operators/operators.h"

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
	.step = join_delta_step,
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
