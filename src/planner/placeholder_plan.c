/*
 * placeholder_plan.c
 *	  Make a plan that the plan cache can keep, and that carries its query.
 *
 * A placeholder has the result type, the cost and the dependencies of the plan that it
 * was made from. It cannot be run: see planner.c.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/extensible.h"

#include "planner/placeholder_plan.h"
#include "planner/saved_query.h"

static Node *
refuse_to_run(CustomScan *stand_in)
{
	elog(ERROR, "a stand-in for a plan was started without distbucket's executor hook");
}

static const CustomScanMethods methods = {"Bucket Lookup", refuse_to_run};

void
placeholder_plan_register(void)
{
	RegisterCustomScanMethods(&methods);
}

/* The query is as it was before planning. */
void
placeholder_plan_make(PlannedStmt *plan, PlaceholderKind kind, Query *query, int options)
{
	CustomScan *stand_in = makeNode(CustomScan);

	stand_in->scan.plan.startup_cost = plan->planTree->startup_cost;
	stand_in->scan.plan.total_cost = plan->planTree->total_cost;
	stand_in->scan.plan.targetlist = plan->planTree->targetlist;
	stand_in->flags = CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
	stand_in->custom_private = list_make4(makeInteger(kind), query, makeInteger(options),
										  makeInteger(query_fingerprint(query)));
	stand_in->methods = &methods;
	plan->planTree = &stand_in->scan.plan;
	plan->subplans = NIL;
}

static List *
contents(const PlannedStmt *plan)
{
	return ((const CustomScan *) plan->planTree)->custom_private;
}

PlaceholderKind
placeholder_plan_kind(const PlannedStmt *plan)
{
	const CustomScan *top = (const CustomScan *) plan->planTree;

	return IsA(top, CustomScan) && top->methods == &methods ? intVal(linitial(contents(plan)))
															: PLACEHOLDER_NONE;
}

/* Raises an error if the query can no longer be planned. */
Query *
placeholder_plan_query(const PlannedStmt *plan)
{
	query_fingerprint_check(lsecond(contents(plan)), intVal(lfourth(contents(plan))));
	return lsecond(contents(plan));
}

/* For planning the replacement. A cursor may scroll only because the placeholder has said it could.
 */
int
placeholder_plan_options(const PlannedStmt *plan, int executor_flags)
{
	return intVal(lthird(contents(plan))) |
		   (executor_flags & EXEC_FLAG_BACKWARD ? CURSOR_OPT_SCROLL : 0);
}
