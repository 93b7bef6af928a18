/*
 * new_partitions.c
 *	  Create the partitions that are asked for, and those that rows wait for in a default one.
 *
 * PostgreSQL would lock the default partition and scan it for each new one, and refuse the rows
 * that it found. So the default partition is hidden meanwhile. The caller must move those rows
 * before it commits, under an exclusive lock. Until then a ShareUpdateExclusiveLock on the table is
 * enough, as nobody else sees any of this.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "capture/trigger_setup.h"
#include "catalog/progress.h"
#include "distribution/alter/foreign_keys.h"
#include "distribution/alter/partitions.h"
#include "distribution/attach/new_partitions.h"
#include "distribution/partition/hide_partition.h"
#include "distribution/rewrite/rewrite_scan.h"
#include "distribution/scheme/partition_values.h"

typedef struct Creation
{
	Layout *layout;
	const PartitionValues *values;
	OverBudget over_budget;
} Creation;

static void
create(void *argument)
{
	const Creation *creation = argument;

	builder_ensure(creation->layout, creation->values, creation->over_budget);
}

/*
 * Lets writers back into the tables that foreign keys join. PostgreSQL has locked them out, to give
 * those tables triggers for the new partition. The exclusive locks before the commit will do that.
 */
static void
release_joined_tables(Oid table)
{
	ListCell *joined;
	ListCell *cell;

	foreach(joined, lcons_oid(table, foreign_keys_other_tables(table)))
	{
		foreach(cell, find_all_inheritors(lfirst_oid(joined), NoLock, NULL))
		{
			Oid relation = lfirst_oid(cell);

			if (!CheckRelationOidLockedByMe(relation, ShareRowExclusiveLock, false))
				continue;
			LockRelationOid(relation, ShareUpdateExclusiveLock);
			while (CheckRelationOidLockedByMe(relation, ShareRowExclusiveLock, false))
				UnlockRelationOid(relation, ShareRowExclusiveLock);
		}
	}
}

/* Creates the partition for the values below a parent that lacks it. */
static void
create_below(NewPartitions *request, Oid parent, const PartitionValues *values,
			 OverBudget over_budget)
{
	Layout *layout = request->layout;
	Oid others = get_default_partition_oid(parent);
	Creation creation = {layout, values, over_budget};
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(layout));
	bool is_old = OidIsValid(others) && !list_member_oid(layout->created, others);

	if (is_old && !list_member_oid(request->defaults, others))
	{
		request->defaults = lappend_oid(request->defaults, others);
		trigger_setup_before_rewrite(layout->table, layout_leaves(others, NoLock));
	}
	if (is_old)
		hide_partition(parent, others);
	foreign_keys_run(layout->table, create, &creation);
	if (is_old)
		unhide_partition(parent, others);
	if (request->as_of != NULL)
		release_joined_tables(layout->table);
	MemoryContextSwitchTo(caller);
}

/* Creates what a version of a waiting row needs, and notes in the census where it will go. */
static void
provide_for(NewPartitions *request, const Version *version, LeafCensus *census)
{
	Layout *layout = request->layout;
	Oid path[PARTITION_MAX_KEYS + 1];
	PartitionValues values;
	bool is_wanting;
	bool moves = false;
	int depth;

	partition_values_from_row(layout, version->row, &values);
	depth = partition_values_find(layout, &values, path);
	is_wanting = depth < layout->depth && partition_values_bound(layout, &values, depth) != NULL;
	if (is_wanting && version->live)
	{
		bool is_automatic = definition_creates_partitions(layout->definition);

		moves = !is_automatic || builder_has_room(layout, depth);
		if (moves)
			create_below(request, path[depth], &values, OVER_BUDGET_FAIL);
	}

	/* An earlier row may have had the partition made. OIDs are looked up once for a run of rows. */
	if (!moves && depth > 0 && path[depth] != request->latest_new &&
		list_member_oid(layout->created, path[depth]))
		request->latest_new = path[depth];
	moves |= depth > 0 && path[depth] == request->latest_new;
	census->may_lose_rows |= moves || is_wanting;
	census->has_staying_rows |= version->live && !moves;
}

static LeafCensus *
read_leaf(NewPartitions *request, Oid leaf)
{
	LeafCensus *census = palloc(sizeof(LeafCensus));
	List *sources = rewrite_scan_sources(list_make1_oid(leaf));
	const Version *version;
	RewriteScan *scan;

	*census = (LeafCensus){.leaf = leaf};
	if (sources == NIL)
		return census;
	((Source *) linitial(sources))->as_of = request->as_of;
	scan = rewrite_scan_begin(request->layout->table, sources);
	while ((version = rewrite_scan_next(scan)) != NULL)
	{
		provide_for(request, version, census);
		progress_add_rows(1);
	}
	rewrite_scan_end(scan);
	return census;
}

/*
 * Fulfills the request, and fills in what it has found. The caller has locked the default
 * partitions' leaves against VACUUM, and calls trigger_setup_after_rewrite() for those in the
 * census once their rows have moved.
 */
void
new_partitions_create(NewPartitions *request)
{
	Layout *layout = request->layout;
	List *defaults = partitions_defaults(layout);
	List *all = NIL;
	ListCell *cell;
	ListCell *leaf;

	builder_prepare(layout);
	progress_phase(layout->table, "creating partitions", PROGRESS_UNKNOWN);
	foreach(cell, request->values_list)
	{
		Oid path[PARTITION_MAX_KEYS + 1];
		int depth = partition_values_find(layout, lfirst(cell), path);

		if (depth < layout->depth)
			create_below(request, path[depth], lfirst(cell), request->over_budget);
	}
	foreach(cell, defaults)
	{
		List *leaves = NIL;

		foreach(leaf, layout_leaves(lfirst_oid(cell), NoLock))
			leaves = lappend(leaves, read_leaf(request, lfirst_oid(leaf)));
		all = lappend(all, leaves);
	}
	forboth(cell, defaults, leaf, all)
	{
		if (list_member_oid(request->defaults, lfirst_oid(cell)))
			request->census = list_concat(request->census, lfirst(leaf));
	}
}
