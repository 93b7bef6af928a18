/*
 * trigger_check.c
 *	  Tell whether the leaves of a source have their capture triggers, and have had
 *	  them all along.
 *
 * Rows can come and go unseen: with ATTACH, DETACH or DROP of a partition,
 * or while a trigger is disabled. We do not rely on a hook to hear of that, as
 * the session may not have loaded us. All such DDL writes new versions of rows in
 * pg_trigger or pg_inherits. A leaf's checksum is a hash of those versions, and a
 * source's checksum is the sum over its leaves. DDL of our own that moves no row in
 * or out logs the amount by which it changes the sum. A reader adds those amounts
 * to the checksum that it last saw; if that is not the present checksum, it cannot
 * trust the log.
 *
 * Reading all this takes several scans for each leaf, so a complete setup is cached. All such
 * DDL invalidates a leaf or a parent, but only just after it has become visible. Where few
 * transactions have ended since the last use, we see that they have all got that far
 * (commit_mark.c). Otherwise we look for DDL's locks on each relation, and scan pg_inherits,
 * as ATTACH PARTITION and INHERIT take a lock too weak to tell by.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/capture_trigger.h"
#include "capture/log.h"
#include "capture/trigger_check.h"
#include "catalog/catalog_cache.h"
#include "catalog/commit_mark.h"
#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "compat.h"

/* So many transactions can be checked for less than one relation. */
#define XIDS_PER_RELATION 4

/* A source whose leaves all have intact triggers, while no other table has any of its log's. */
typedef struct CaptureSetup
{
	uint64 since;					/* the cache's clock when it was last known to hold */
	LocalTransactionId transaction; /* in which it was read */
	CommitMark read;				/* just after that */
	CommitMark checked;				/* no commit up to here has changed the setup */
	List *tree;
	uint64 tree_checksum;
	Bitmapset *columns; /* that every leaf logs */
	bool has_checksum;
	uint64 checksum;
} CaptureSetup;

/* Returns a capture trigger's two arguments, each ended by a zero byte. */
static const char *
arguments_of(HeapTuple trigger)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	bool isnull;
	Datum arguments =
		heap_getattr(trigger, Anum_pg_trigger_tgargs, RelationGetDescr(catalog), &isnull);

	table_close(catalog, AccessShareLock);
	return VARDATA_ANY(DatumGetByteaPP(arguments));
}

/* Lists a leaf's capture triggers, for all logs. A NULL snapshot stands for the latest. */
static List *
capture_triggers(Oid leaf, Snapshot snapshot)
{
	Oid function = extension_function("capture");
	List *rows = catalog_rows(TriggerRelationId, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid,
							  leaf, snapshot);
	ListCell *cell;

	foreach(cell, rows)
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell));

		if (trigger->tgfoid != function || !trigger->tgisinternal)
			rows = foreach_delete_current(rows, cell);
	}
	return rows;
}

/* Lists the logs that a leaf's capture triggers write to. */
List *
trigger_check_logs_of(Oid leaf)
{
	List *logs = NIL;
	ListCell *cell;

	foreach(cell, capture_triggers(leaf, NULL))
		logs = list_append_unique_oid(logs, atooid(arguments_of(lfirst(cell))));
	return logs;
}

/* Reads what a leaf has of a log's triggers. A NULL snapshot stands for the latest. */
LeafTriggers
trigger_check_read_leaf(Oid log, Oid leaf, Snapshot snapshot)
{
	LeafTriggers found = {.intact = true, .checksum = hash_bytes_uint32_extended(leaf, 0)};
	ListCell *cell;

	foreach(cell, capture_triggers(leaf, snapshot))
	{
		HeapTuple tuple = lfirst(cell);
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(tuple);
		const char *arguments = arguments_of(tuple);

		if (atooid(arguments) != log)
			continue;
		found.triggers = lappend(found.triggers, tuple);
		found.intact &= trigger->tgenabled == TRIGGER_FIRES_ALWAYS;
		found.argument = arguments + strlen(arguments) + 1;
		found.columns = capture_trigger_argument_columns(found.argument);
		found.tids = capture_trigger_argument_has_tids(found.argument);
		found.checksum += catalog_row_version(tuple);
	}
	found.intact &= list_length(found.triggers) == TRIGGERS_PER_LEAF;
	return found;
}

/* Reads a leaf's latest triggers, which count as intact only if they log the right columns. */
LeafTriggers
trigger_check_leaf(Oid source, Oid log, Oid leaf)
{
	LeafTriggers found = trigger_check_read_leaf(log, leaf, NULL);

	found.intact = found.intact && capture_trigger_argument_fits(source, leaf, found.argument);
	return found;
}

/* Hashes the rows of pg_inherits from the relation up to the source. */
static uint64
ancestry_checksum(Oid source, Oid relation, Snapshot snapshot)
{
	uint64 checksum = 0;
	ListCell *cell;

	check_stack_depth();
	if (relation == source)
		return 0;
	foreach(cell, catalog_rows(InheritsRelationId, InheritsRelidSeqnoIndexId,
							   Anum_pg_inherits_inhrelid, relation, snapshot))
	{
		HeapTuple tuple = lfirst(cell);

		checksum +=
			catalog_row_version(tuple) +
			ancestry_checksum(source, ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent, snapshot);
	}
	return checksum;
}

/* Returns the leaf's share of the source's checksum. */
uint64
trigger_check_leaf_checksum(Oid source, Oid log, Oid leaf, Snapshot snapshot)
{
	uint64 checksum = trigger_check_read_leaf(log, leaf, snapshot).checksum +
					  ancestry_checksum(source, leaf, snapshot);
	Relation relation = try_table_open(leaf, AccessShareLock);

	if (relation == NULL)
		return checksum;

	/* SET EXPRESSION changes a generated column's values, and leaves no trace but a new file. */
	if (relation->rd_att->constr != NULL && relation->rd_att->constr->has_generated_stored)
		checksum += hash_bytes_uint32_extended(relation->rd_rel->relfilenode, 1);
	table_close(relation, NoLock);
	return checksum;
}

/*
 * Lists the source and its partitions at all levels, or its direct children by inheritance,
 * as they are now, in OID order. Sets *checksum to a hash of their rows in pg_inherits.
 */
static List *
read_tree(Oid source, uint64 *checksum)
{
	List *tree = list_make1_oid(source);
	ListCell *cell;

	*checksum = 0;
	for (int i = 0; i < list_length(tree); i++)
	{
		Oid parent = list_nth_oid(tree, i);

		if (parent != source && get_rel_relkind(parent) != RELKIND_PARTITIONED_TABLE)
			continue;
		foreach(cell, catalog_rows(InheritsRelationId, InheritsParentIndexId,
								   Anum_pg_inherits_inhparent, parent, NULL))
		{
			Form_pg_inherits row = (Form_pg_inherits) GETSTRUCT((HeapTuple) lfirst(cell));

			*checksum += catalog_row_version(lfirst(cell));
			if (!row->inhdetachpending)
				tree = lappend_oid(tree, row->inhrelid);
		}
	}
	list_sort(tree, list_oid_cmp);
	return tree;
}

static LocalTransactionId
current_transaction(void)
{
	VirtualTransactionId transaction;

	GET_VXID_FROM_PGPROC(transaction, *MyProc);
	return transaction.localTransactionId;
}

static void *
copy_setup(const void *value)
{
	CaptureSetup *copy = palloc(sizeof(CaptureSetup));

	*copy = *(const CaptureSetup *) value;
	copy->read.running = list_copy(copy->read.running);
	copy->checked.running = list_copy(copy->checked.running);
	copy->tree = list_copy(copy->tree);
	copy->columns = bms_copy(copy->columns);
	return copy;
}

/* Returns a copy of the cached setup, or NULL. It may be outdated: see setup_is_current(). */
static CaptureSetup *
find_setup(Oid source, Oid log)
{
	void *setup = NULL;

	catalog_cache_find((CacheKey){source, CACHE_CAPTURE_SETUP, log}, copy_setup, &setup);
	return setup;
}

static void
store_setup(Oid source, Oid log, const CaptureSetup *setup)
{
	catalog_cache_store((CacheKey){source, CACHE_CAPTURE_SETUP, log}, copy_setup, setup,
						setup->since);
}

/* Has no invalidation come for the tree, or for a catalog whose rows VACUUM FULL can move? */
static bool
tree_is_unchanged(const List *tree, uint64 since)
{
	return catalog_cache_relations_unchanged(
		list_concat(list_make2_oid(TriggerRelationId, InheritsRelationId), tree), since);
}

/* Takes in the invalidations of committed DDL on the tree, relation by relation, if it can. */
static bool
catch_up_on_tree(Oid source, const CaptureSetup *setup)
{
	uint64 tree_checksum;
	ListCell *cell;

	read_tree(source, &tree_checksum);
	if (tree_checksum != setup->tree_checksum)
		return false;
	foreach(cell, setup->tree)
	{
		if (!catalog_cache_catch_up(lfirst_oid(cell)))
			return false;
	}
	return true;
}

/*
 * Is it certain that nothing the setup rests on has changed between its reading and now?
 * If so, the cache notes that.
 */
static bool
setup_is_current(Oid source, Oid log, CaptureSetup *setup)
{
	CommitMark now = commit_mark_now();

	if (!commit_mark_catch_up(&setup->checked, &now,
							  XIDS_PER_RELATION * list_length(setup->tree)) &&
		!catch_up_on_tree(source, setup))
		return false;
	if (setup->since != catalog_cache_clock() && !tree_is_unchanged(setup->tree, setup->since))
		return false;
	setup->since = catalog_cache_clock();
	setup->checked = now;
	store_setup(source, log, setup);
	return true;
}

/*
 * Was the snapshot certainly taken after the setup was read? Under READ COMMITTED every
 * snapshot is taken in its own transaction. At other levels it may have been imported.
 */
static bool
setup_precedes(const CaptureSetup *setup, Snapshot snapshot)
{
	return snapshot == NULL ||
		   (!IsolationUsesXactSnapshot() && (setup->transaction != current_transaction() ||
											 commit_mark_precedes(&setup->read, snapshot)));
}

static uint64
compute_checksum(Oid source, Oid log, Snapshot snapshot)
{
	uint64 checksum = hash_bytes_uint32_extended(log, 2);
	ListCell *cell;

	foreach(cell, catalog_leaves(source, snapshot))
		checksum += trigger_check_leaf_checksum(source, log, lfirst_oid(cell), snapshot);
	return checksum;
}

/*
 * Returns the source's checksum as of the snapshot that its log is read with, so that the
 * two agree. A NULL snapshot stands for the latest. The caller has locked the leaves; one that
 * has joined since is locked here.
 *
 * If nothing has changed from before the snapshot until now, one checksum holds throughout.
 */
uint64
trigger_check_checksum(Oid source, Snapshot snapshot)
{
	Oid log = log_find(source);
	CaptureSetup *setup = find_setup(source, log);

	if (setup == NULL || !setup_precedes(setup, snapshot) || !setup_is_current(source, log, setup))
		return compute_checksum(source, log, snapshot);

	if (!setup->has_checksum)
	{
		/* Without a snapshot this may see a later commit, which then outdates the setup too. */
		setup->checksum = compute_checksum(source, log, snapshot);
		setup->has_checksum = true;
		store_setup(source, log, setup);
	}
	return setup->checksum;
}

/* Are these columns of all the source's rows being logged, and no other table's rows? */
bool
trigger_check_is_complete(Oid source, const Bitmapset *columns, bool tids)
{
	CaptureSetup setup = {.since = catalog_cache_clock(), .transaction = current_transaction()};
	Oid log = log_find(source);
	CaptureSetup *cached = find_setup(source, log);
	List *leaves;
	ListCell *cell;

	if (!OidIsValid(log))
		return false;
	if (!tids && cached != NULL && setup_is_current(source, log, cached))
		return bms_is_subset(columns, cached->columns);

	setup.tree = read_tree(source, &setup.tree_checksum);
	leaves = catalog_leaves(source, NULL);
	foreach(cell, leaves)
	{
		LeafTriggers found = trigger_check_leaf(source, log, lfirst_oid(cell));

		if (!found.intact || !bms_is_subset(columns, found.columns) || (tids && !found.tids))
			return false;
		setup.columns = foreach_current_index(cell) == 0
							? found.columns
							: bms_int_members(setup.columns, found.columns);
	}
	if (list_length(catalog_dependents(RelationRelationId, log, TriggerRelationId)) !=
		TRIGGERS_PER_LEAF * list_length(leaves))
		return false;

	setup.read = commit_mark_now();

	/* The checksum of a child by inheritance also covers its parents outside the tree. */
	if (leaves != NIL &&
		(list_length(setup.tree) == 1 || get_rel_relkind(source) == RELKIND_PARTITIONED_TABLE) &&
		tree_is_unchanged(setup.tree, setup.since))
		store_setup(source, log, &setup);
	return true;
}
