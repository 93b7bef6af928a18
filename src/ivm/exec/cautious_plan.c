/*
 * cautious_plan.c
 *	  Plan a query over whole inputs so that a low estimate does little harm.
 *
 * The planner takes a join's conditions as independent, so a few joins of stored groups are
 * often estimated at one row. It then puts a nested loop on top that runs its whole inner side for
 * each outer row, which saves next to nothing if that is right, and is quadratic if not.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ivm/exec/cautious_plan.h"
#include "ivm/tree/query_utils.h"
#include "query/query.h"
#include "util/scope.h"

/* A plan without nested loops is taken if it is estimated to cost at most so many times more. */
#define MAX_COST_RATIO 2

/* Has the plan a nested loop that repeats its inner side, and expects to do so only once? */
static bool
bets_on_one_row(const Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return false;
	if (IsA(plan, NestLoop) && ((const NestLoop *) plan)->nestParams == NIL &&
		outerPlan(plan)->plan_rows <= 1)
		return true;
	if (IsA(plan, SubqueryScan))
		return bets_on_one_row(((const SubqueryScan *) plan)->subplan);
	if (IsA(plan, Append))
	{
		foreach(cell, ((const Append *) plan)->appendplans)
		{
			if (bets_on_one_row(lfirst(cell)))
				return true;
		}
	}
	return bets_on_one_row(outerPlan(plan)) || bets_on_one_row(innerPlan(plan));
}

static bool
is_named_rows(Node *node, int depth, void *argument)
{
	return IsA(node, RangeTblEntry) && ((RangeTblEntry *) node)->rtekind == RTE_NAMEDTUPLESTORE;
}

/* Does what query_plan() does. A query that starts from a delta or from keys keeps its loops. */
PlannedStmt *
cautious_plan(Query *query)
{
	PlannedStmt *plan = query_plan(query);
	PlannedStmt *other;
	Scope scope;

	if (!bets_on_one_row(plan->planTree) || tree_search(query, is_named_rows, NULL))
		return plan;
	scope = scope_enter();
	scope_set("enable_nestloop", "off");
	other = query_plan(query);
	scope_leave(scope);

	return other->planTree->total_cost <= MAX_COST_RATIO * plan->planTree->total_cost ? other
																					  : plan;
}
