/*
 * op_limit.c
 *	  LIMIT. Its stored rows are all recomputed, but only if the input's delta reaches them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"

#include "ivm/circuit/index_advice.h"
#include "ivm/circuit/scans.h"
#include "ivm/exec/recomputation.h"
#include "ivm/operators/operators.h"

/*
 * Returns a query that has a row unless all of the delta sorts after a full set of
 * stored rows. It applies the limit, with ties, to both together.
 */
static Query *
find_change_within_limit(const OperatorState *state, const Delta *delta)
{
	const Operator *op = state->op;
	int width = op->type->natts;
	Query *query = copyObject(linitial_node(Query, op->inputs));
	Query *changed;

	if (query->sortClause == NIL)
		return tree_select(NIL, NIL);

	changed = delta_query(delta);
	changed->targetList = list_truncate(changed->targetList, width);
	linitial(query->rtable) = tree_subquery(circuit_state_template(
		state->parent, "SELECT *, false FROM t1 UNION ALL SELECT *, true FROM t2",
		list_make2(circuit_select(op, width), changed)));
	tree_add_target(query,
					(Expr *) makeVar(1, (AttrNumber) (width + 1), BOOLOID, -1, InvalidOid, 0));
	query->limitOffset = NULL;
	query->limitOption = LIMIT_OPTION_WITH_TIES;
	return circuit_state_template(
		state->parent, psprintf("SELECT FROM t1 WHERE c%d LIMIT 1", width + 1), list_make1(query));
}

static StepResult
limit_step(OperatorState *state)
{
	const Delta *delta = circuit_state_input_delta(state);

	if (delta != NULL)
		recomputation_of_keys(state, find_change_within_limit(state, delta));
	return STEP_DONE;
}

static List *
first_sort_key(const Query *query)
{
	return list_make1(get_sortgroupclause_expr(linitial(query->sortClause), query->targetList));
}

static void
limit_plan_lookups(const Operator *op, IndexAdvice *advice)
{
	const Query *query = circuit_first_input(op);

	if (query->sortClause != NIL)
		index_advice_add_values(advice, query, first_sort_key(query));
}

static void
limit_find_scans(const Operator *op, ScanSearch *search)
{
	const Query *query = circuit_first_input(op);

	if (query->sortClause != NIL)
		scans_add_order(search, query, first_sort_key(query));
}

static char *
limit_explain(const Operator *op, const char *label)
{
	return psprintf(
		"%s: reads its stored rows, and its input's first rows if a change is among them", label);
}

static const OperatorRoutine limit_routine = {
	.id = OPERATOR_LIMIT,
	.size = sizeof(Operator),
	.storage = STORAGE_STORE,
	.fillfactor = HEAP_DEFAULT_FILLFACTOR,
	.plan_lookups = limit_plan_lookups,
	.find_scans = limit_find_scans,
	.fill = recomputation_of_all,
	.step = limit_step,
	.explain = limit_explain,
};

/* Returns an operator for a query that only sorts and limits the columns of another one. */
Operator *
op_limit_create(Circuit *circuit, Query *query)
{
	Assert(query->limitCount != NULL);
	return circuit_add(circuit, &limit_routine, "LIMIT", list_make1(query), NULL);
}
