/*
 * replan.c
 *	  Plan a query again if its snapshot sees partitions of a materialized table
 *	  that its plan may lack.
 *
 * A refresh attaches partitions without locking readers out. So a plan can be
 * older than the snapshot that it runs under, and would return the refresh
 * less the rows of its new partitions. Cache invalidations do not prevent that:
 * they are sent only after the commit has become visible, a transaction that
 * has its locks already does not read them, and a function may keep its plan
 * in spite of them.
 *
 * A refresh therefore stores its newest partition in the table's state, which
 * a reader reads under its own snapshot as the executor starts. If that is news
 * to this backend, it invalidates its own caches of the table. A plan from
 * before then is replaced, for this one execution, by planning the query that
 * it carries. Nothing waits, and nothing is asked of the writer's commit, so
 * this holds for prepared transactions and on standbys too.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "optimizer/planner.h"
#include "storage/sinval.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/definition_io.h"
#include "catalog/definition_trigger.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/refresh_state.h"
#include "planner/replan.h"

/* Plans begun in this epoch or later know the table's partitions up to the newest. */
typedef struct PartitionEpochEntry
{
	Oid table;
	Oid newest_partition;
	int epoch;
} PartitionEpochEntry;

static int current_epoch;

/*
 * Stores in a plan its query, the epoch in which planning began, and the OIDs of the tables to
 * check. They have to survive copyObject(), so they travel in unused fields of a last RTE that
 * nothing refers to. Those are not sent to parallel workers, whose leader has done the checking.
 */
static void
pack(PlannedStmt *plan, SavedQuery *query, int epoch, List *tables)
{
	RangeTblEntry *info = makeNode(RangeTblEntry);

	info->rtekind = RTE_RESULT;
	info->eref = makeAlias("*distbucket*", NIL);
	info->values_lists = query;
	info->coltypmods = list_make1_int(epoch);
	info->coltypes = tables;
	plan->rtable = lappend(plan->rtable, info);
}

static PartitionEpochEntry *
find_epoch(Oid table, HASHACTION action)
{
	static HTAB *tables;
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(PartitionEpochEntry)};

	if (tables == NULL)
		tables = hash_create("newest partitions", 16, &control, HASH_ELEM | HASH_BLOBS);
	return hash_search(tables, &table, action, NULL);
}

static void
invalidate_catalog_row(int cache, Oid relation)
{
	LocalExecuteInvalidationMessage(&(SharedInvalidationMessage){
		.cc = {(int8) cache, MyDatabaseId,
			   GetSysCacheHashValue1(cache, ObjectIdGetDatum(relation))}});
}

/* Acts on the messages that ATTACH PARTITION sends about a parent, at each level of partitions. */
static void
invalidate_parents(Oid parent, int levels)
{
	ListCell *cell;

	invalidate_catalog_row(RELOID, parent);
	invalidate_catalog_row(PARTRELID, parent);
	LocalExecuteInvalidationMessage(
		&(SharedInvalidationMessage){.rc = {SHAREDINVALRELCACHE_ID, MyDatabaseId, parent}});
	if (levels <= 1)
		return;
	foreach(cell, find_inheritance_children(parent, NoLock))
		invalidate_parents(lfirst_oid(cell), levels - 1);
}

/* Returns the first epoch whose plans have all partitions of the table that the snapshot sees. */
static int
learn_partitions(Oid table, Snapshot snapshot)
{
	Oid newest = refresh_state_newest_partition(table, snapshot);
	PartitionEpochEntry *known = find_epoch(table, HASH_FIND);

	if (known == NULL || known->newest_partition != newest)
	{
		invalidate_parents(table, list_length(definition_read(table)->partition_keys));
		known = find_epoch(table, HASH_ENTER);
		known->newest_partition = newest;
		known->epoch = ++current_epoch;
	}
	return known->epoch;
}

/* The materialized table, if the entry is one or a part of one, and can get partitions. */
static Oid
growing_table(const RangeTblEntry *entry)
{
	Oid table = InvalidOid;
	Relation relation;

	if (entry->rtekind != RTE_RELATION || entry->relkind != RELKIND_PARTITIONED_TABLE)
		return InvalidOid;
	relation = table_open(entry->relid, AccessShareLock);

	/* Only buckets are cut by hash. Each part of a materialized table has a trigger. */
	if (relation->trigdesc != NULL && relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE &&
		RelationGetPartitionKey(relation)->strategy != PARTITION_STRATEGY_HASH)
	{
		Oid root = catalog_root(entry->relid);

		if (root == entry->relid ? definition_trigger_is_on(relation, DEFINITION_MATERIALIZED)
								 : definition_trigger_read(root, DEFINITION_MATERIALIZED) != NULL)
			table = root;
	}
	table_close(relation, NoLock);
	return table;
}

/* The planner may put the body of an SQL function in place of its call. */
static bool
may_be_inlined(const RangeTblEntry *entry)
{
	const Node *call;
	HeapTuple function;
	bool is_sql;

	if (entry->rtekind != RTE_FUNCTION)
		return false;
	call = linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	if (!IsA(call, FuncExpr))
		return false;
	function = SearchSysCache1(PROCOID, ObjectIdGetDatum(((const FuncExpr *) call)->funcid));
	if (function == NULL)
		return false;
	is_sql = ((Form_pg_proc) GETSTRUCT(function))->prolang == SQLlanguageId;
	ReleaseSysCache(function);
	return is_sql;
}

/* Finds out whether the plan could come to read a table that gets partitions. */
static bool
may_grow_walker(Node *node, void *concerned)
{
	const int flags = QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;

		return query->hasSubLinks || query->cteList != NIL
				   ? query_tree_walker(query, may_grow_walker, concerned, flags)
				   : range_table_walker(query->rtable, may_grow_walker, concerned, flags);
	}
	if (IsA(node, RangeTblEntry))
	{
		Oid table = growing_table((RangeTblEntry *) node);

		/* Left to the executor, this would have each session plan its first query twice. */
		if (OidIsValid(table) && find_epoch(table, HASH_FIND) == NULL && ActiveSnapshotSet())
			(void) learn_partitions(table, GetActiveSnapshot());
		*(bool *) concerned |= OidIsValid(table) || may_be_inlined((RangeTblEntry *) node);
		return false;
	}
	return expression_tree_walker(node, may_grow_walker, concerned);
}

/* The range table keeps a table even if all its partitions were pruned. */
static List *
growing_tables(const PlannedStmt *plan)
{
	Bitmapset *children = NULL;
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, plan->appendRelations)
	{
		const AppendRelInfo *link = lfirst(cell);

		if (OidIsValid(link->parent_reloid))
			children = bms_add_member(children, (int) link->child_relid);
	}
	foreach(cell, plan->rtable)
	{
		Oid table = bms_is_member(foreach_current_index(cell) + 1, children)
						? InvalidOid
						: growing_table(lfirst(cell));

		if (OidIsValid(table))
			tables = list_append_unique_oid(tables, table);
	}
	return tables;
}

/* Plans a query through "next". A plan that new partitions could outdate carries its query. */
PlannedStmt *
replan_plan(Query *query, const char *text, int options, ParamListInfo parameters,
			planner_hook_type next)
{
	bool concerned = false;
	PlannedStmt *plan;
	Query *original;
	List *tables;
	int epoch;

	may_grow_walker((Node *) query, &concerned);
	if (!concerned)
		return next(query, text, options, parameters);

	original = copyObject(query);
	epoch = current_epoch;
	plan = next(query, text, options, parameters);
	tables = growing_tables(plan);
	if (tables != NIL)
		pack(plan, saved_query_make(original, options), epoch, tables);
	return plan;
}

/* Returns the plan's query if the snapshot sees partitions that the plan may lack, or else NULL. */
const SavedQuery *
replan_query_if_outdated(const QueryDesc *execution)
{
	const RangeTblEntry *info;
	int needed = 0;
	ListCell *cell;

	if (execution->plannedstmt->rtable == NIL)
		return NULL;
	info = llast(execution->plannedstmt->rtable);
	if (info->rtekind != RTE_RESULT || info->values_lists == NIL)
		return NULL;
	foreach(cell, info->coltypes)
	{
		int epoch = learn_partitions(lfirst_oid(cell), execution->snapshot);

		needed = Max(needed, epoch);
	}
	return linitial_int(info->coltypmods) < needed ? info->values_lists : NULL;
}
