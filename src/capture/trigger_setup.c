/*
 * trigger_setup.c
 *	  Put capture triggers on the leaves of a source, and take them off.
 *
 * Each leaf has a row trigger and a TRUNCATE trigger. They are internal, so they
 * are not dumped, and ENABLE ALWAYS, so they fire on a subscriber. Whatever changes
 * them must log what it does to the source's checksum: see trigger_check.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/capture_trigger.h"
#include "capture/log.h"
#include "capture/position.h"
#include "capture/trigger_check.h"
#include "capture/trigger_setup.h"
#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "util/lock.h"
#include "util/lock_marker.h"

static void
create_trigger(Oid log, Oid leaf, const char *columns, bool for_rows)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	ObjectAddress trigger;

	statement->trigname = "distbucket_capture";
	statement->args =
		list_make2(makeString(psprintf("%u", log)), makeString(unconstify(char *, columns)));
	statement->row = for_rows;
	statement->timing = TRIGGER_TYPE_AFTER;
	statement->events = for_rows ? TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE
								 : TRIGGER_TYPE_TRUNCATE;
	trigger = CreateTriggerFiringOn(statement, NULL, leaf, InvalidOid, InvalidOid, InvalidOid,
									extension_function("capture"), InvalidOid, NULL, true, false,
									TRIGGER_FIRES_ALWAYS);
	recordDependencyOn(&trigger, &(ObjectAddress){RelationRelationId, log, 0}, DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

/* Enables a trigger and sets its columns in place, as dropping it would lock readers out too. */
static void
update_trigger(Oid log, HeapTuple trigger, const char *columns)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	char *arguments = psprintf("%u\\000%s\\000", log, columns);
	int changed[] = {Anum_pg_trigger_tgenabled, Anum_pg_trigger_tgargs};
	Datum values[] = {CharGetDatum(TRIGGER_FIRES_ALWAYS),
					  DirectFunctionCall1(byteain, CStringGetDatum(arguments))};

	CatalogTupleUpdate(catalog, &trigger->t_self,
					   heap_modify_tuple_by_cols(trigger, RelationGetDescr(catalog),
												 lengthof(changed), changed, values,
												 (bool[]){false, false}));
	table_close(catalog, RowExclusiveLock);
	CacheInvalidateRelcacheByRelid(((Form_pg_trigger) GETSTRUCT(trigger))->tgrelid);
	CommandCounterIncrement();
}

static void
drop_trigger(Oid trigger)
{
	performDeletion(&(ObjectAddress){TriggerRelationId, trigger, 0}, DROP_RESTRICT,
					PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

static void
drop_leaf_triggers(const LeafTriggers *found)
{
	ListCell *cell;

	foreach(cell, found->triggers)
		drop_trigger(((Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell)))->oid);
}

/*
 * Makes a leaf's triggers log the columns. Columns are only ever added, as a reader that has
 * yet to commit may count on them.
 */
static void
set_leaf_triggers(Oid source, Oid log, Oid leaf, const LeafTriggers *found,
				  const Bitmapset *columns, bool tids)
{
	const char *argument = capture_trigger_argument(
		source, leaf, bms_union(columns, found->columns), tids || found->tids);
	ListCell *cell;

	if (list_length(found->triggers) == TRIGGERS_PER_LEAF)
	{
		foreach(cell, found->triggers)
			update_trigger(log, lfirst(cell), argument);
		return;
	}
	drop_leaf_triggers(found);
	create_trigger(log, leaf, argument, true);
	create_trigger(log, leaf, argument, false);
}

/* Lists the tables that have triggers of the source's log, but are no longer its leaves. */
static List *
former_leaves(Oid source, Oid log)
{
	List *leaves = catalog_leaves(source, NULL);
	List *former = NIL;
	ListCell *cell;

	foreach(cell, catalog_dependents(RelationRelationId, log, TriggerRelationId))
	{
		List *rows = catalog_rows(TriggerRelationId, TriggerOidIndexId, Anum_pg_trigger_oid,
								  lfirst_oid(cell), NULL);
		Oid table = rows != NIL ? ((Form_pg_trigger) GETSTRUCT((HeapTuple) linitial(rows)))->tgrelid
								: InvalidOid;

		if (OidIsValid(table) && !list_member_oid(leaves, table))
			former = list_append_unique_oid(former, table);
	}
	return former;
}

/*
 * Stops capture on a table that has left the source, and forces a full refresh of the readers.
 * Locks that table in AccessExclusiveLock, but not the source.
 */
static void
release_former_leaf(Oid source, Oid log, Oid table)
{
	LeafTriggers found;

	LockRelationOid(table, AccessExclusiveLock);
	found = trigger_check_read_leaf(log, table, NULL);

	/* It may have been released, or attached again, while we waited. */
	if (found.triggers == NIL || list_member_oid(catalog_leaves(source, NULL), table))
		return;

	/* DETACH CONCURRENTLY ends without an active snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	drop_leaf_triggers(&found);
	log_append_invalidation(log);
	PopActiveSnapshot();
}

/* Stops capture on all tables that have left the source. Returns whether there were any. */
static bool
release_former_leaves(Oid source)
{
	Oid log = log_find(source);
	List *former = OidIsValid(log) ? former_leaves(source, log) : NIL;
	ListCell *cell;

	foreach(cell, former)
		release_former_leaf(source, log, lfirst_oid(cell));
	return former != NIL;
}

/*
 * Sees to it that every leaf logs the columns, and no other table writes to the log. Unless only
 * the latter is amiss, waits for the source's writers, and keeps new ones out until the
 * transaction ends.
 */
void
trigger_setup_complete(Oid source, const Bitmapset *columns, bool tids)
{
	bool broken = false;
	List *leaves;
	ListCell *cell;
	Oid log;

	lock_marker_check(source);
	if (!tids && release_former_leaves(source) && trigger_check_is_complete(source, columns, false))
		return;
	lock_for_triggers(source);
	log = log_find(source);
	if (!OidIsValid(log))
		log = log_create(source);
	columns = bms_union(columns, position_columns(source, &tids));
	leaves = catalog_leaves(source, NULL);

	foreach(cell, leaves)
	{
		Oid leaf = lfirst_oid(cell);
		LeafTriggers found = trigger_check_leaf(source, log, leaf);

		if (found.intact && bms_is_subset(columns, found.columns) && (!tids || found.tids))
			continue;
		set_leaf_triggers(source, log, leaf, &found, columns, tids);
		if (found.intact)
			log_append_checksum(log,
								trigger_check_read_leaf(log, leaf, NULL).checksum - found.checksum);
		broken |= !found.intact;
	}
	release_former_leaves(source);
	if (broken)
		log_append_invalidation(log);
}

/* Stops logging TIDs, which have one reader at a time. Locks as trigger_setup_complete(). */
void
trigger_setup_forget_tids(Oid source)
{
	Oid log;
	ListCell *cell;

	lock_for_triggers(source);
	log = log_find(source);
	if (!OidIsValid(log))
		return;
	foreach(cell, catalog_leaves(source, NULL))
	{
		Oid leaf = lfirst_oid(cell);
		LeafTriggers found = trigger_check_leaf(source, log, leaf);

		if (!found.tids)
			continue;
		found.tids = false;
		set_leaf_triggers(source, log, leaf, &found, NULL, false);
		if (found.intact)
			log_append_checksum(log,
								trigger_check_read_leaf(log, leaf, NULL).checksum - found.checksum);
		else
			log_append_invalidation(log);
	}
}

/* Stops one source's capture on leaves that are about to be removed. */
static void
release_leaves(Oid source, List *leaves)
{
	Oid log = log_find(source);
	ListCell *cell;

	if (!OidIsValid(log))
		return;
	foreach(cell, leaves)
	{
		LeafTriggers found = trigger_check_read_leaf(log, lfirst_oid(cell), NULL);

		if (found.intact)
			log_append_checksum(log,
								-trigger_check_leaf_checksum(source, log, lfirst_oid(cell), NULL));
		else
			log_append_invalidation(log);
		drop_leaf_triggers(&found);
	}
}

/*
 * Stops capture on leaves about to be removed, for their table and those that it is a partition
 * of. The leaves are empty, or their rows go to other leaves.
 */
void
trigger_setup_release_leaves(Oid table, List *leaves)
{
	ListCell *cell;

	foreach(cell, catalog_with_ancestors(table))
		release_leaves(lfirst_oid(cell), leaves);
}

/* Logs the leaves' checksums times a factor, for their table and its ancestors. */
static void
log_checksums(Oid table, List *leaves, int factor)
{
	ListCell *source;
	ListCell *cell;

	foreach(source, catalog_with_ancestors(table))
	{
		Oid log = log_find(lfirst_oid(source));
		uint64 sum = 0;

		if (!OidIsValid(log) || leaves == NIL)
			continue;
		foreach(cell, leaves)
			sum += trigger_check_leaf_checksum(lfirst_oid(source), log, lfirst_oid(cell), NULL);
		log_append_checksum(log, sum * (uint64) factor);
	}
}

/*
 * Call these two around work that changes the files or catalog rows of leaves which stay, but lets
 * no row leave the table. They take no lock that a writer would wait for.
 */
void
trigger_setup_before_rewrite(Oid table, List *leaves)
{
	log_checksums(table, leaves, -1);
}

void
trigger_setup_after_rewrite(Oid table, List *leaves)
{
	log_checksums(table, leaves, 1);
}

/* Logs the leaves' rows as deleted. Capture on them must stop before the commit. */
void
trigger_setup_log_all_deleted(Oid source, List *leaves)
{
	Oid log = log_find(source);
	ListCell *cell;

	foreach(cell, leaves)
	{
		LeafTriggers found = trigger_check_leaf(source, log, lfirst_oid(cell));

		if (found.intact)
			capture_trigger_log_all_deleted(log, lfirst_oid(cell), found.argument);
	}
}

/* Stops capture on leaves about to be removed with their rows, which are logged as deleted. */
void
trigger_setup_purge_leaves(Oid source, List *leaves)
{
	trigger_setup_log_all_deleted(source, leaves);
	release_leaves(source, leaves);
}

/* Starts one source's capture on the leaves among the relations. */
static void
adopt_leaves(Oid source, List *relations)
{
	Oid log = log_find(source);
	Bitmapset *columns;
	bool tids = false;
	ListCell *cell;

	if (!OidIsValid(log))
		return;
	columns = position_columns(source, &tids);
	foreach(cell, relations)
	{
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_RELATION)
			continue;
		set_leaf_triggers(source, log, lfirst_oid(cell), &(LeafTriggers){0}, columns, tids);
		log_append_checksum(log, trigger_check_leaf_checksum(source, log, lfirst_oid(cell), NULL));
	}
}

/*
 * Starts capture on new leaves, for their table and those that it is a partition of. The leaves
 * are empty, or their rows came from released leaves.
 */
void
trigger_setup_adopt_leaves(Oid table, List *relations)
{
	ListCell *cell;

	foreach(cell, catalog_with_ancestors(table))
		adopt_leaves(lfirst_oid(cell), relations);
}

/*
 * Stops capture on the tables that the statement has just taken from a parent, and so has locked.
 * The next refresh then needs no lock on them, whoever reads them by then.
 */
void
trigger_setup_release_detached(Oid parent)
{
	Oid log = log_find(parent);
	ListCell *cell;

	check_stack_depth();
	if (OidIsValid(log))
	{
		foreach(cell, former_leaves(parent, log))
		{
			if (CheckRelationOidLockedByMe(lfirst_oid(cell), AccessExclusiveLock, false))
				release_former_leaf(parent, log, lfirst_oid(cell));
		}
	}
	foreach(cell, catalog_rows(InheritsRelationId, InheritsRelidSeqnoIndexId,
							   Anum_pg_inherits_inhrelid, parent, NULL))
		trigger_setup_release_detached(
			((Form_pg_inherits) GETSTRUCT((HeapTuple) lfirst(cell)))->inhparent);
}

static bool
has_no_pages(Oid leaf)
{
	Relation relation = table_open(leaf, NoLock);
	bool empty = RelationGetNumberOfBlocks(relation) == 0;

	table_close(relation, NoLock);
	return empty;
}

/*
 * Starts capture on a partition that has just been created or attached, and so is locked.
 * The next refresh then need not hold up writers, nor be a full one unless rows came with it.
 */
void
trigger_setup_adopt_partition(Oid partition)
{
	ListCell *ancestor;
	ListCell *cell;

	foreach(ancestor, get_partition_ancestors(partition))
	{
		Oid source = lfirst_oid(ancestor);
		Oid log = log_find(source);

		if (!OidIsValid(log))
			continue;
		foreach(cell, catalog_leaves(partition, NULL))
		{
			Oid leaf = lfirst_oid(cell);

			if (get_rel_relkind(leaf) != RELKIND_RELATION ||
				trigger_check_read_leaf(log, leaf, NULL).triggers != NIL)
				continue;
			adopt_leaves(source, list_make1_oid(leaf));
			if (!has_no_pages(leaf))
				log_append_invalidation(log);
		}
	}
}

/* Forces a full refresh of the readers of a leaf that is now unlogged: a crash would empty it. */
void
trigger_setup_distrust_leaf(Oid leaf)
{
	ListCell *cell;

	foreach(cell, trigger_check_logs_of(leaf))
		log_append_invalidation(lfirst_oid(cell));
}
