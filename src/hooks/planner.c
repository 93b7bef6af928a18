/*
 * planner.c
 *	  The planner hook, and the one for each relation that is planned.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"

#include "catalog/internal_relation.h"
#include "hooks/hooks.h"
#include "planner/placeholder_plan.h"
#include "planner/planner.h"
#include "planner/prune_by_values.h"
#include "planner/replan.h"
#include "remote/query/scans.h"
#include "remote/query/spool_node.h"

static planner_hook_type next_planner;
static get_relation_info_hook_type previous_relation_hook;

static PlannedStmt *
plan_for_buckets(Query *query, const char *text, int options, ParamListInfo parameters)
{
	return planner_plan(query, text, options, parameters, next_planner);
}

/* Does the query just read tables that are not partitioned? Then we leave its plan alone. */
static bool
reads_plain_tables(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION ? entry->relkind != RELKIND_RELATION
										   : entry->rtekind != RTE_JOIN)
			return false;
	}
	return query->commandType == CMD_SELECT && !query->hasSubLinks && query->cteList == NIL;
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	if (reads_plain_tables(query))
		return next_planner(query, text, options, parameters);
	return replan_plan(query, text, options, parameters, plan_for_buckets);
}

/* Readers are checked this early, as the planner hands statistics to a user's operators. */
static void
on_relation_info(PlannerInfo *root, Oid relation, bool is_parent, RelOptInfo *info)
{
	(void) internal_relation_check_reader(planner_rt_fetch(info->relid, root), true);
	if (previous_relation_hook != NULL)
		previous_relation_hook(root, relation, is_parent, info);
	scans_check(root, relation, info);
	prune_by_values_note_relation(root, info);
}

void
hooks_install_planner(void)
{
	spool_node_register();
	placeholder_plan_register();
	next_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = plan_query;
	previous_relation_hook = get_relation_info_hook;
	get_relation_info_hook = on_relation_info;
}
