/*
 * force_custom_plan.c
 *	  Keep a statement that is given its bucket key from asking every server for
 *	  an estimate.
 *
 * A generic plan covers all buckets, and postgres_fdw asks each one's server as it
 * is made. The plan cache makes one at the sixth execution, if only to see its cost.
 * It gets a placeholder that is too dear to be chosen, and so goes on planning for each
 * execution's values. Those who use nothing but generic plans, as SQL functions do
 * before PostgreSQL 18, have that done for them as the executor starts.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "utils/lsyscache.h"

#include "planner/force_custom_plan.h"
#include "planner/placeholder_plan.h"
#include "remote/bucket/remote.h"
#include "util/expression.h"

/* The tables are those whose key is given. */
bool
force_custom_is_wanted(List *tables)
{
	ListCell *cell;

	foreach(cell, tables)
	{
		if (remote_buckets(lfirst_oid(cell)) != NIL)
			return true;
	}
	return false;
}

/*
 * Locks all below the table, and has the plan cache do so each time, as for any
 * generic plan. The executor's snapshot is then taken after the wait for them.
 */
static void
lock_parts(PlannedStmt *plan, const RangeTblEntry *table)
{
	ListCell *cell;

	foreach(cell, list_delete_first(find_all_inheritors(table->relid, table->rellockmode, NULL)))
	{
		RangeTblEntry *part = makeNode(RangeTblEntry);

		part->rtekind = RTE_RELATION;
		part->relid = lfirst_oid(cell);
		part->relkind = get_rel_relkind(part->relid);
		part->rellockmode = table->rellockmode;
		part->eref = makeAlias(table->eref->aliasname, NIL);
		plan->rtable = lappend(plan->rtable, part);
		plan->relationOids = lappend_oid(plan->relationOids, part->relid);
	}
}

/* The placeholder is made from a plan for the query with ONLY before each partitioned table. */
PlannedStmt *
force_custom_plan(Query *query, const char *text, int options, planner_hook_type planner)
{
	Query *parents_only = copyObject(query);
	List *tables = NIL;
	PlannedStmt *plan;
	ListCell *cell;

	foreach(cell, expression_relations(parents_only))
	{
		RangeTblEntry *table = lfirst(cell);

		if (table->relkind != RELKIND_PARTITIONED_TABLE || !table->inh)
			continue;
		table->inh = false;
		tables = lappend(tables, copyObject(table));
	}
	plan = planner(parents_only, text, options, NULL);
	foreach(cell, tables)
		lock_parts(plan, lfirst(cell));
	placeholder_plan_make(plan, PLACEHOLDER_CUSTOM, query, options);
	plan->planTree->total_cost = disable_cost;
	return plan;
}
