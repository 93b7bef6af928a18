/*
 * halloween.c
 *	  Keep a statement from reading what it has written to another server.
 *
 * postgres_fdw declares a scan's cursor at the first fetch, and again at each rescan.
 * The cursor sees all that has gone down the connection until then. So no scan of a
 * bucket may start once the statement has written to it. If all such scans feed the
 * write, a barrier has them end before it begins. Otherwise the statement is refused.
 *
 * This looks at finished plans, where views and functions have been expanded and
 * buckets pruned.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "remote/bucket/remote.h"
#include "remote/query/halloween.h"
#include "remote/query/spool_node.h"

static bool
may_write_remotely(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->cteList)
	{
		if (may_write_remotely(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery)))
			return true;
	}
	return query->resultRelation > 0 &&
		   rt_fetch(query->resultRelation, query->rtable)->relkind != RELKIND_RELATION;
}

/*
 * Could the statement read what it writes to another server? False for plain tables, and for
 * statements that read nothing but their target.
 */
bool
halloween_need_care(const Query *query)
{
	int entries = list_length(query->rtable);
	bool only_values = entries == 2 && query->resultRelation == 1 &&
					   lsecond_node(RangeTblEntry, query->rtable)->rtekind == RTE_VALUES;

	return may_write_remotely(query) &&
		   (query->hasSubLinks || query->cteList != NIL || (entries > 1 && !only_values));
}

/*
 * Returns the node and those below it. What is below a pushed-down join only rechecks single
 * rows.
 */
static List *
nodes_of(Plan *node)
{
	List *children = NIL;
	List *nodes;
	ListCell *cell;

	check_stack_depth();
	if (node == NULL)
		return NIL;
	if (IsA(node, Append))
		children = ((Append *) node)->appendplans;
	else if (IsA(node, MergeAppend))
		children = ((MergeAppend *) node)->mergeplans;
	else if (IsA(node, CustomScan))
		children = ((CustomScan *) node)->custom_plans;
	else if (IsA(node, SubqueryScan))
		children = list_make1(((SubqueryScan *) node)->subplan);
	else if (!IsA(node, ForeignScan))
		children = list_make2(outerPlan(node), innerPlan(node));

	nodes = list_make1(node);
	foreach(cell, children)
		nodes = list_concat(nodes, nodes_of(lfirst(cell)));
	return nodes;
}

/* Returns the relation of that RTE if it is a bucket on another server, or InvalidOid. */
static Oid
remote_bucket_at(const PlannedStmt *plan, int index)
{
	const RangeTblEntry *entry = rt_fetch(index, plan->rtable);

	if (entry->rtekind != RTE_RELATION || entry->relkind != RELKIND_FOREIGN_TABLE ||
		remote_of(entry->relid) == NULL)
		return InvalidOid;
	return entry->relid;
}

static bool
has_before_update_trigger(Oid table)
{
	Relation relation = table_open(table, NoLock);
	bool found = relation->trigdesc != NULL && relation->trigdesc->trig_update_before_row;

	table_close(relation, NoLock);
	return found;
}

/* Can it send rows to any bucket of its table? An UPDATE moves only rows of this server. */
static bool
routes_rows(const PlannedStmt *plan, const ModifyTable *write)
{
	ListCell *cell;

	if (write->operation != CMD_UPDATE)
		return write->operation != CMD_DELETE;
	foreach(cell, write->resultRelations)
	{
		const RangeTblEntry *entry = rt_fetch(lfirst_int(cell), plan->rtable);

		if (entry->relkind == RELKIND_RELATION &&
			(write->partColsUpdated || has_before_update_trigger(entry->relid)))
			return true;
	}
	return false;
}

static bool
may_write(const PlannedStmt *plan, const ModifyTable *write, Oid bucket)
{
	ListCell *cell;

	foreach(cell, write->resultRelations)
	{
		if (rt_fetch(lfirst_int(cell), plan->rtable)->relid == bucket)
			return true;
	}
	return list_member_oid(get_partition_ancestors(bucket),
						   rt_fetch(write->nominalRelation, plan->rtable)->relid) &&
		   routes_rows(plan, write);
}

/* Is the entry read by the very statement that the server is sent to change that bucket? */
static bool
is_sent_along(const PlannedStmt *plan, const ModifyTable *write, int index)
{
	ListCell *cell;

	foreach(cell, nodes_of(outerPlan(write)))
	{
		const ForeignScan *scan = lfirst(cell);

		if (IsA(scan, ForeignScan) && scan->operation != CMD_SELECT &&
			bms_is_member(index, scan->fs_relids))
			return rt_fetch(scan->resultRelation, plan->rtable)->relid ==
				   rt_fetch(index, plan->rtable)->relid;
	}
	return false;
}

/* Finds a bucket that the node may write, and that the plan has another scan of. */
static Oid
find_other_scan(const PlannedStmt *plan, const ModifyTable *write)
{
	for (int index = 1; index <= list_length(plan->rtable); index++)
	{
		Oid bucket = remote_bucket_at(plan, index);

		if (OidIsValid(bucket) && !list_member_int(write->resultRelations, index) &&
			may_write(plan, write, bucket) && !is_sent_along(plan, write, index))
			return bucket;
	}
	return InvalidOid;
}

/*
 * Finds a bucket on another server that is one of the node's targets, and is scanned below
 * "top".
 */
static Oid
find_own_scan(const PlannedStmt *plan, const ModifyTable *write, Plan *top)
{
	ListCell *node;
	ListCell *target;

	foreach(node, nodes_of(top))
	{
		const ForeignScan *scan = lfirst(node);

		if (!IsA(scan, ForeignScan))
			continue;
		foreach(target, write->resultRelations)
		{
			if (bms_is_member(lfirst_int(target), scan->fs_relids) &&
				OidIsValid(remote_bucket_at(plan, lfirst_int(target))))
				return remote_bucket_at(plan, lfirst_int(target));
		}
	}
	return InvalidOid;
}

/*
 * Finds a target that an UPDATE scans on the inner side of a nested loop. To a DELETE that does
 * no harm.
 */
static Oid
find_repeated_scan(const PlannedStmt *plan, const ModifyTable *write)
{
	Oid bucket = InvalidOid;
	ListCell *cell;

	if (write->operation != CMD_UPDATE)
		return InvalidOid;
	foreach(cell, nodes_of(outerPlan(write)))
	{
		if (IsA(lfirst(cell), NestLoop) && !OidIsValid(bucket))
			bucket = find_own_scan(plan, write, innerPlan(lfirst(cell)));
	}
	return bucket;
}

static bool
runs_subquery(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubPlan) || (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC))
		return true;
	return expression_tree_walker(node, runs_subquery, NULL);
}

/* Is all the reading done once the node has all its input? */
static bool
reads_only_for_input(const PlannedStmt *plan, const ModifyTable *write)
{
	return !plan->hasModifyingCTE && write->operation != CMD_MERGE &&
		   !runs_subquery((Node *) list_make4(write->returningLists, write->withCheckOptionLists,
											  write->onConflictSet, write->onConflictWhere),
						  NULL);
}

/*
 * Is each bucket on another server sent the whole statement, and no join? Then any
 * subquery is a parameter of those statements, and is run before the first is sent.
 */
static bool
only_sends_statements(const PlannedStmt *plan, const ModifyTable *write)
{
	ListCell *cell;

	foreach(cell, nodes_of(outerPlan(write)))
	{
		const ForeignScan *scan = lfirst(cell);

		if (IsA(scan, ForeignScan) && (scan->operation == CMD_SELECT || scan->scan.scanrelid == 0))
			return false;
	}
	return !routes_rows(plan, write);
}

/*
 * Turns off asynchronous scans in the plan's subqueries. postgres_fdw sends a statement right
 * after it has run the subqueries for its parameters, and fails if one of those has left an
 * asynchronous fetch pending.
 */
static void
make_subqueries_synchronous(const PlannedStmt *plan)
{
	ListCell *subquery;
	ListCell *cell;

	foreach(subquery, plan->subplans)
	{
		foreach(cell, nodes_of(lfirst(subquery)))
			((Plan *) lfirst(cell))->async_capable = false;
	}
}

static Oid
hide_writes_of(PlannedStmt *plan, ModifyTable *write)
{
	Oid bucket = find_other_scan(plan, write);
	bool sends_statements = !bms_is_empty(write->fdwDirectModifyPlans);

	if (sends_statements)
		make_subqueries_synchronous(plan);
	if (OidIsValid(bucket) && !reads_only_for_input(plan, write))
		return bucket;
	if (!OidIsValid(bucket))
		bucket = find_repeated_scan(plan, write);
	if (!OidIsValid(bucket))
		return InvalidOid;

	/* A statement that is sent whole writes as it is read, so no barrier would hold it up. */
	if (sends_statements)
		return only_sends_statements(plan, write) ? InvalidOid : bucket;
	outerPlan(write) = spool_node_over(outerPlan(write));
	if (write->operation != CMD_INSERT)
		compat_keep_rechecks_from_pruning(plan);
	return InvalidOid;
}

/*
 * Has the plan read first where that helps. Returns a bucket in which it could still
 * read its own writes, or InvalidOid.
 */
Oid
halloween_hide(PlannedStmt *plan)
{
	Oid bucket = InvalidOid;
	ListCell *cell;

	foreach(cell, lcons(plan->planTree, list_copy(plan->subplans)))
	{
		if (lfirst(cell) != NULL && IsA(lfirst(cell), ModifyTable) && !OidIsValid(bucket))
			bucket = hide_writes_of(plan, lfirst(cell));
	}
	return bucket;
}

void
halloween_refuse(Oid bucket)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot both write to table \"%s\" and read it in this statement",
			   get_rel_name(catalog_root(bucket))),
		errdetail(
			"Bucket \"%s\" is on another server, where the statement would read its own writes.",
			get_rel_name(bucket)),
		errhint("Read the rows into a temporary table first."));
}
