/*
 * move.c
 *	  Take old buckets out of a table, and move their rows into new ones.
 *
 * The caller holds exclusive locks on the table and all below it, and has set
 * aside its foreign keys. Rows are routed by the executor's own code, but
 * written below it: see writer.c.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "executor/execPartition.h"
#include "storage/bufmgr.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"

#include "catalog/system.h"
#include "compat.h"
#include "layout/label.h"
#include "layout/move.h"
#include "layout/writer.h"
#include "util/progress.h"
#include "util/sql.h"

typedef struct Target
{
	Oid relation;
	Writer *writer; /* NULL until it gets a row */
} Target;

typedef struct Mover
{
	Relation table;
	MemoryContext context;
	HTAB *targets;
	BufferAccessStrategy strategy;
	ModifyTableState *insert; /* what tuple routing expects to be part of */
	PartitionTupleRouting *routing;
} Mover;

/* Creates a partition for each row of the sources that should have one. */
void
move_create_partitions(Layout *layout, List *sources)
{
	bool has_default = !layout->materialized;
	bool automatic = has_default && definition_creates_partitions(layout->definition);
	VersionScan *scan = versions_begin(layout->table, sources);
	const Version *version;
	Label label;

	progress_phase(layout->table, "creating partitions", PROGRESS_UNKNOWN);
	while ((version = versions_next(scan)) != NULL)
	{
		if (!version->live && has_default)
			continue;
		label_from_row(layout, version->row, &label);
		builder_ensure(layout, &label, automatic ? OVER_BUDGET_SKIP : OVER_BUDGET_FAIL);
		progress_add_rows(1);
	}
	versions_end(scan);
}

static void
begin_routing(Mover *mover)
{
	EState *estate = CreateExecutorState();

	mover->insert = makeNode(ModifyTableState);
	mover->insert->ps.state = estate;
	mover->insert->operation = CMD_INSERT;
	mover->insert->mt_nrels = 1;
	mover->insert->rootResultRelInfo = mover->insert->resultRelInfo = makeNode(ResultRelInfo);
	InitResultRelInfo(mover->insert->resultRelInfo, mover->table, 0, NULL, 0);
	mover->routing = ExecSetupPartitionTupleRouting(estate, mover->table);
}

static void
end_routing(Mover *mover)
{
	EState *estate = mover->insert->ps.state;

	ExecCleanupTupleRouting(mover->insert, mover->routing);
	ExecResetTupleTable(estate->es_tupleTable, false);
	FreeExecutorState(estate);
}

static Oid
route(Mover *mover, TupleTableSlot *row)
{
	ResultRelInfo *leaf;

	if (mover->routing == NULL)
		return RelationGetRelid(mover->table);
	ResetPerTupleExprContext(mover->insert->ps.state);
	leaf = ExecFindPartition(mover->insert, mover->insert->resultRelInfo, mover->routing, row,
							 mover->insert->ps.state);
	return RelationGetRelid(leaf->ri_RelationDesc);
}

static void
move_version(Mover *mover, const Version *version)
{
	Oid leaf = route(mover, version->row);
	Target *target = hash_search(mover->targets, &leaf, HASH_FIND, NULL);

	/* A deleted row of a default partition, for which someone has made a partition by hand. */
	if (target == NULL && !version->live)
		return;
	if (target == NULL)
		elog(ERROR, "a row belongs in \"%s\", which is not new", get_rel_name(leaf));

	if (target->writer == NULL)
	{
		MemoryContext row_context = MemoryContextSwitchTo(mover->context);

		target->writer = writer_begin(leaf, version->row->tts_tupleDescriptor, mover->strategy);
		MemoryContextSwitchTo(row_context);
	}
	writer_add(target->writer, version);
}

/* Moves the live versions or the others, and returns whether it passed over any. */
static bool
move_pass(Mover *mover, List *sources, bool live)
{
	VersionScan *scan = versions_begin(RelationGetRelid(mover->table), sources);
	const Version *version;
	bool passed_over = false;

	while ((version = versions_next(scan)) != NULL)
	{
		if (version->live != live)
			passed_over = true;
		else
		{
			move_version(mover, version);
			progress_add_rows(live);
		}
	}
	versions_end(scan);
	return passed_over;
}

static int64
estimate_rows(List *sources)
{
	double rows = 0;
	ListCell *cell;

	foreach(cell, sources)
	{
		double estimate = system_class(((Source *) lfirst(cell))->relation)->reltuples;

		if (estimate < 0)
			return PROGRESS_UNKNOWN;
		rows += estimate;
	}
	return (int64) rows;
}

/* Closes the writers, and returns the relations that got rows. */
static List *
end_writers(Mover *mover, List *new_relations)
{
	List *filled = NIL;
	ListCell *cell;

	foreach(cell, new_relations)
	{
		Target *target = hash_search(mover->targets, &lfirst_oid(cell), HASH_FIND, NULL);

		if (target->writer == NULL)
			continue;
		writer_end(target->writer);
		filled = lappend_oid(filled, target->relation);
	}
	CommandCounterIncrement();
	return filled;
}

/*
 * Moves all rows of the sources to where they belong in the table, which must
 * be one of the relations with new, empty storage, and builds their indexes.
 */
void
move_rows(Oid table, List *sources, List *new_relations)
{
	HASHCTL hash = {
		.keysize = sizeof(Oid), .entrysize = sizeof(Target), .hcxt = CurrentMemoryContext};
	Mover mover = {.table = table_open(table, NoLock), .context = CurrentMemoryContext};
	ReindexParams params = {0};
	ListCell *cell;

	mover.strategy = GetAccessStrategy(BAS_BULKWRITE);
	mover.targets = hash_create("new buckets", 64, &hash, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	foreach(cell, new_relations)
		((Target *) hash_search(mover.targets, &lfirst_oid(cell), HASH_ENTER, NULL))->writer = NULL;
	if (mover.table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		begin_routing(&mover);

	/* Deleted rows go last, or they would take the turns of live ones under ROUND ROBIN. */
	progress_phase(table, "moving rows", estimate_rows(sources));
	if (move_pass(&mover, sources, true))
		move_pass(&mover, sources, false);

	if (mover.routing != NULL)
		end_routing(&mover);
	table_close(mover.table, NoLock);

	progress_phase(table, "building indexes", PROGRESS_UNKNOWN);
	foreach(cell, end_writers(&mover, new_relations))
		compat_reindex(lfirst_oid(cell),
					   REINDEX_REL_SUPPRESS_INDEX_USE | REINDEX_REL_CHECK_CONSTRAINTS, &params);
	FreeAccessStrategy(mover.strategy);
}

static void
free_name(Oid relation, bool is_index)
{
	RenameRelationInternal(relation, psprintf("distbucket_old_%u", relation), true, is_index);
}

/* Detaches the parts, and frees their names for new ones. Returns their OIDs. */
List *
move_retire(List *parts)
{
	List *retired = NIL;
	ListCell *cell;
	ListCell *member;
	ListCell *index;

	foreach(cell, parts)
	{
		const Part *part = lfirst(cell);

		sql_run("ALTER TABLE %s DETACH PARTITION %s", sql_table(part->parent->relation),
				sql_table(part->relation));
		foreach(member, find_all_inheritors(part->relation, NoLock, NULL))
		{
			Relation relation = table_open(lfirst_oid(member), NoLock);
			List *indexes = RelationGetIndexList(relation);

			table_close(relation, NoLock);
			free_name(lfirst_oid(member), false);
			foreach(index, indexes)
				free_name(lfirst_oid(index), true);
		}
		CommandCounterIncrement();
		retired = lappend_oid(retired, part->relation);
	}
	return retired;
}

void
move_discard(List *relations)
{
	ObjectAddresses *objects = new_object_addresses();
	ListCell *cell;

	foreach(cell, relations)
		add_exact_object_address(&(ObjectAddress){RelationRelationId, lfirst_oid(cell), 0},
								 objects);
	performMultipleDeletions(objects, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}
