/*
 * op_linear.c
 *	  Filters, projections and inner joins. Deltas pass through, and nothing is stored.
 *
 * The delta is the sum of the terms that join_delta.c derives for each input.
 */
#include "postgres.h"

#include "ivm/circuit/index_advice.h"
#include "ivm/circuit/scans.h"
#include "ivm/exec/join_delta.h"
#include "ivm/operators/operators.h"

static void
linear_plan_lookups(const Operator *op, IndexAdvice *advice)
{
	index_advice_add_join(advice, circuit_first_input(op));
}

static void
linear_find_scans(const Operator *op, ScanSearch *search)
{
	const Query *query = circuit_first_input(op);

	scans_add_join(search, query, tree_rtindexes((Node *) query->jointree));
}

static bool
is_join(const Query *query)
{
	return bms_num_members(tree_rtindexes((Node *) query->jointree)) > 1;
}

char *
op_linear_explain(const Operator *op, const char *label)
{
	return psprintf("%s: reads %s", label,
					is_join(circuit_first_input(op)) ? "the rows that a change joins to"
													 : "only the change");
}

static const OperatorRoutine linear_routine = {
	.id = OPERATOR_LINEAR,
	.size = sizeof(Operator),
	.storage = STORAGE_NONE,
	.plan_lookups = linear_plan_lookups,
	.find_scans = linear_find_scans,
	.step = join_delta_step,
	.explain = op_linear_explain,
};

/* Returns an operator for a query that affected_keys_is_linear() accepts. */
Operator *
op_linear_create(Circuit *circuit, Query *query)
{
	return circuit_add(circuit, &linear_routine, is_join(query) ? "join" : "filter and project",
					   list_make1(query), NULL);
}
