/*
 * plan_cache.c
 *	  Keep the plans of a circuit's queries, and the templates that it has analyzed.
 *
 * A plan is found by its query, so an operator need do nothing to have its plans kept. It
 * should only pass values that change between refreshes as NamedRows, and not as constants.
 * Two queries count as equal if their NamedRows are of the same size class: 1, 2 to 4,
 * 5 to 16, and so on.
 *
 * The cache is freed with its circuit, which is for one user and one set of settings (see
 * circuit_cache.c). A plan is also given up if:
 *
 *	  - anything that it depends on is invalidated, as in PostgreSQL's plancache.c, which
 *		before version 18 takes only queries that have a text;
 *	  - a relation has doubled or halved, which invalidates nothing;
 *	  - the active snapshot sees other partitions or children than it was made for.
 *
 * Trees are copied in and out, so dropping an entry frees nothing that is in use.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "port/pg_bitutils.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/catalog_cache.h"
#include "catalog/pg_catalog_access.h"
#include "ivm/exec/cautious_plan.h"
#include "ivm/exec/plan_cache.h"
#include "ivm/tree/query_utils.h"
#include "ivm/tree/template.h"
#include "query/query.h"

/* For one circuit. Past this, the entries go that have been unused the longest. */
#define MAX_BYTES ((Size) 16 * 1024 * 1024)

struct PlanCache
{
	MemoryContext context;
	dlist_head entries; /* the latest used first */
	Size bytes;
};

typedef struct PlanCacheEntry
{
	dlist_node link;
	MemoryContext context; /* holds the entry */
	Size bytes;
	uint32 hash;
	List *key;
	Node *tree; /* a PlannedStmt, or the shell of a template */

	/* What a plan was made for. */
	uint64 since;  /* the catalog cache's clock */
	List *pages;   /* of each relation that it reads */
	List *parents; /* the tables with children that it reads */
	List *leaves;  /* of those */
} PlanCacheEntry;

/* Creates a cache that lasts as long as the current memory context. */
PlanCache *
plan_cache_create(void)
{
	PlanCache *cache = palloc0(sizeof(PlanCache));

	cache->context = CurrentMemoryContext;
	dlist_init(&cache->entries);
	return cache;
}

static PlanCacheEntry *
find_entry(PlanCache *cache, uint32 hash, const List *key)
{
	dlist_iter position;

	dlist_foreach(position, &cache->entries)
	{
		PlanCacheEntry *entry = dlist_container(PlanCacheEntry, link, position.cur);

		if (entry->hash == hash && equal(entry->key, key))
		{
			dlist_move_head(&cache->entries, &entry->link);
			return entry;
		}
	}
	return NULL;
}

static void
drop_entry(PlanCache *cache, PlanCacheEntry *entry)
{
	cache->bytes -= entry->bytes;
	dlist_delete(&entry->link);
	MemoryContextDelete(entry->context);
}

/* Adds a copy of the entry. Until that is whole, an error frees it. */
static void
add_entry(PlanCache *cache, const PlanCacheEntry *original)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "distbucket plan", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	PlanCacheEntry *entry = palloc(sizeof(PlanCacheEntry));

	*entry = (PlanCacheEntry){.context = context,
							  .hash = original->hash,
							  .key = copyObject(original->key),
							  .tree = copyObject(original->tree),
							  .since = original->since,
							  .pages = list_copy(original->pages),
							  .parents = list_copy(original->parents),
							  .leaves = list_copy(original->leaves)};
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(context, cache->context);
	entry->bytes = MemoryContextMemAllocated(context, true);
	cache->bytes += entry->bytes;
	dlist_push_head(&cache->entries, &entry->link);
	while (cache->bytes > MAX_BYTES)
		drop_entry(cache, dlist_tail_element(PlanCacheEntry, link, &cache->entries));
}

/* Replaces each number of named rows with its size class, and hashes the names and the classes. */
static bool
classify_rows(Node *node, int depth, void *argument)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;
	uint32 *hash = argument;

	if (!IsA(node, RangeTblEntry) || rte->rtekind != RTE_NAMEDTUPLESTORE)
		return false;
	rte->enrtuples = (int) (pg_ceil_log2_64((uint64) rte->enrtuples) + 1) >> 1;
	*hash = hash_combine(*hash, string_hash(rte->enrname, NAMEDATALEN) + (uint32) rte->enrtuples);
	return false;
}

/* Lists the relations that a plan reads. Its relationOids also have any constant of type oid. */
static List *
relations_read(const PlannedStmt *plan)
{
	List *relations = NIL;
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_RELATION)
			relations = lappend_oid(relations, lfirst_node(RangeTblEntry, cell)->relid);
	}
	return relations;
}

/* Returns the size of a locked relation. A partitioned table has none. */
static int
count_pages(Oid relation)
{
	Relation table = table_open(relation, NoLock);
	BlockNumber pages =
		RELKIND_HAS_STORAGE(table->rd_rel->relkind) ? RelationGetNumberOfBlocks(table) : 0;

	table_close(table, NoLock);
	return (int) Min(pages, INT_MAX);
}

static bool
note_parent(Node *node, int depth, void *argument)
{
	const RangeTblEntry *rte = (RangeTblEntry *) node;
	List **parents = argument;

	if (IsA(node, RangeTblEntry) && rte->rtekind == RTE_RELATION && has_subclass(rte->relid))
		*parents = list_append_unique_oid(*parents, rte->relid);
	return false;
}

static List *
list_leaves(const List *parents, Snapshot snapshot)
{
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, parents)
		leaves = list_concat(leaves, catalog_leaves(lfirst_oid(cell), snapshot));
	list_sort(leaves, list_oid_cmp);
	return leaves;
}

/* Has nothing been invalidated that the plan depends on? A domain's constraints are in its type. */
static bool
is_valid(const PlannedStmt *plan, uint64 since)
{
	return catalog_cache_relations_unchanged(plan->relationOids, since) &&
		   catalog_cache_objects_unchanged(since) &&
		   (plan->invalItems == NIL || catalog_cache_types_unchanged(since));
}

/* Locks the plan's relations, as planning would. Returns whether the plan can still be used. */
static bool
lock_and_check(const PlanCacheEntry *entry)
{
	const PlannedStmt *plan = castNode(PlannedStmt, entry->tree);
	List *relations = relations_read(plan);
	ListCell *relation;
	ListCell *pages;

	/* The first check spares us locks on relations that the plan no longer needs. */
	if (!is_valid(plan, entry->since))
		return false;
	foreach(relation, relations)
		LockRelationOid(lfirst_oid(relation), AccessShareLock);
	if (!is_valid(plan, entry->since))
		return false;

	forboth(relation, relations, pages, entry->pages)
	{
		int64 now = count_pages(lfirst_oid(relation));
		int64 then = lfirst_int(pages);

		if (now > 2 * then || then > 2 * now)
			return false;
	}
	return equal(entry->leaves, list_leaves(entry->parents, GetActiveSnapshot())) &&
		   is_valid(plan, entry->since);
}

/* Plans the query, and keeps the plan unless it is right only for the active snapshot. */
static PlannedStmt *
plan_and_keep(PlanCache *cache, PlanCacheEntry *entry, Query *query)
{
	Query *original = copyObject(query);
	PlannedStmt *plan = cautious_plan(query);
	ListCell *cell;

	if (plan->transientPlan || !equal(query, original) || !is_valid(plan, entry->since))
		return plan;
	tree_search(query, note_parent, &entry->parents);
	entry->leaves = list_leaves(entry->parents, GetActiveSnapshot());
	foreach(cell, relations_read(plan))
		entry->pages = lappend_int(entry->pages, count_pages(lfirst_oid(cell)));
	entry->tree = (Node *) plan;
	add_entry(cache, entry);
	return plan;
}

/*
 * Returns a plan for what the query expands to, with its relations locked. The expansion
 * must depend on nothing but the circuit and the OIDs of its stores.
 */
PlannedStmt *
plan_cache_plan(PlanCache *cache, const Query *query, List *stores, QueryExpander expand,
				const void *argument)
{
	Query *classified = copyObject(unconstify(Query *, query));
	List *settings = list_make2_int(work_mem, (int) Min(random_page_cost * 100, INT_MAX));
	PlanCacheEntry wanted = {.key = list_make3(classified, stores, settings)};
	PlanCacheEntry *entry;

	tree_search(classified, classify_rows, &wanted.hash);
	entry = find_entry(cache, wanted.hash, wanted.key);
	if (entry != NULL && lock_and_check(entry))
		return (PlannedStmt *) copyObject(entry->tree);
	if (entry != NULL)
		drop_entry(cache, entry);
	wanted.since = catalog_cache_clock();
	return plan_and_keep(cache, &wanted, expand(query, argument));
}

/* Returns what template_query() would. */
Query *
plan_cache_template(PlanCache *cache, const char *sql, List *inputs)
{
	PlanCacheEntry wanted = {.hash = hash_bytes((const unsigned char *) sql, (int) strlen(sql)),
							 .key = list_make1(makeString(unconstify(char *, sql)))};
	const PlanCacheEntry *entry;
	ListCell *input;
	ListCell *cell;

	foreach(input, inputs)
	{
		List *types = NIL;

		foreach(cell, lfirst_node(Query, input)->targetList)
		{
			const Node *value = (Node *) lfirst_node(TargetEntry, cell)->expr;

			if (lfirst_node(TargetEntry, cell)->resjunk)
				continue;
			types = lappend_oid(types, exprType(value));
			types = lappend_oid(types, (Oid) exprTypmod(value));
			types = lappend_oid(types, exprCollation(value));
		}
		wanted.key = lappend(wanted.key, types);
	}
	entry = find_entry(cache, wanted.hash, wanted.key);
	if (entry != NULL)
		return template_fill(castNode(Query, entry->tree), inputs);
	wanted.tree = (Node *) template_analyze(sql, inputs);
	add_entry(cache, &wanted);
	return template_fill(castNode(Query, wanted.tree), inputs);
}
