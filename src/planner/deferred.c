/*
 * deferred.c
 *	  Keep a statement that is given its bucket key from asking every server for
 *	  an estimate.
 *
 * A generic plan covers all buckets, and postgres_fdw asks each one's server as it
 * is made. The plan cache makes one at the sixth execution, if only to see its cost.
 * It gets a stand-in that is too dear to be chosen, and so goes on planning for each
 * execution's values. Those who use nothing but generic plans, as SQL functions do
 * before PostgreSQL 18, have that done for them as the executor starts.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"

#include "planner/deferred.h"
#include "planner/stand_in.h"
#include "remote/remote.h"

/* The tables are those whose key is given. */
bool
deferred_is_wanted(List *tables)
{
	ListCell *cell;

	foreach(cell, tables)
	{
		if (remote_buckets(lfirst_oid(cell)) != NIL)
			return true;
	}
	return false;
}

/* As if the query had ONLY before each partitioned table. */
static bool
leave_out_buckets(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, leave_out_buckets, NULL, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, leave_out_buckets, NULL);
	if (((RangeTblEntry *) node)->relkind == RELKIND_PARTITIONED_TABLE)
		((RangeTblEntry *) node)->inh = false;
	return false;
}

PlannedStmt *
deferred_plan(Query *query, const char *text, int options, planner_hook_type planner)
{
	Query *hollow = copyObject(query);
	PlannedStmt *plan;

	leave_out_buckets((Node *) hollow, NULL);
	plan = planner(hollow, text, options, NULL);
	stand_in_make(plan, STAND_IN_DEFERRED, query, options);
	plan->planTree->total_cost = disable_cost;
	return plan;
}

/* The caller holds the plan, which is for this execution only. */
BucketPlan *
deferred_choose_plan(QueryDesc *execution, int flags)
{
	return bucket_plan_make_for_values(stand_in_query(execution->plannedstmt), execution->params,
									   execution->sourceText,
									   stand_in_options(execution->plannedstmt, flags));
}
