/*
 * trigger_setup.c
 *	  Put capture triggers on the leaves of a source, and tell whether they have
 *	  been there all along.
 *
 * Each leaf has a row trigger and a TRUNCATE trigger. They are internal, so they
 * are not dumped, and ENABLE ALWAYS, so they fire on a subscriber.
 *
 * Rows can also come and go unseen: with ATTACH, DETACH or DROP of a partition,
 * or while a trigger is disabled. We do not rely on a hook to hear of that, as
 * the session may not have loaded us. All such DDL writes new versions of rows in
 * pg_trigger or pg_inherits. A leaf's stamp is a hash of those versions, and a
 * source's stamp is the sum over its leaves. DDL of our own that moves no row in
 * or out logs the amount by which it changes the sum. A reader adds those amounts
 * to the stamp that it last saw; if that is not the present stamp, it cannot
 * trust the log.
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
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "capture/capture_trigger.h"
#include "capture/log.h"
#include "capture/position.h"
#include "capture/trigger_setup.h"
#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "util/lock_marker.h"

#define TRIGGERS_PER_LEAF 2

/* What one leaf has of a log's triggers. */
typedef struct Wires
{
	List *triggers; /* their rows in pg_trigger */
	bool intact;
	const char *argument;
	Bitmapset *columns;
	bool tids;
	uint64 stamp;
} Wires;

/* The two arguments, each ended by a zero byte. */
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

/* The rows of pg_trigger, for all logs. A NULL snapshot stands for the latest. */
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

static Wires
read_wires(Oid log, Oid leaf, Snapshot snapshot)
{
	Wires wires = {.intact = true, .stamp = hash_bytes_uint32_extended(leaf, 0)};
	ListCell *cell;

	foreach(cell, capture_triggers(leaf, snapshot))
	{
		HeapTuple tuple = lfirst(cell);
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(tuple);
		const char *arguments = arguments_of(tuple);

		if (atooid(arguments) != log)
			continue;
		wires.triggers = lappend(wires.triggers, tuple);
		wires.intact &= trigger->tgenabled == TRIGGER_FIRES_ALWAYS;
		wires.argument = arguments + strlen(arguments) + 1;
		wires.columns = capture_trigger_argument_columns(wires.argument);
		wires.tids = capture_trigger_argument_has_tids(wires.argument);
		wires.stamp += catalog_row_version(tuple);
	}
	wires.intact &= list_length(wires.triggers) == TRIGGERS_PER_LEAF;
	return wires;
}

/* The latest, which count as intact only if they log the right columns of the leaf. */
static Wires
check_wires(Oid source, Oid log, Oid leaf)
{
	Wires wires = read_wires(log, leaf, NULL);

	wires.intact = wires.intact && capture_trigger_argument_fits(source, leaf, wires.argument);
	return wires;
}

/* A hash of the ties from the relation up to the source. */
static uint64
ancestry_stamp(Oid source, Oid relation, Snapshot snapshot)
{
	uint64 stamp = 0;
	ListCell *cell;

	check_stack_depth();
	if (relation == source)
		return 0;
	foreach(cell, catalog_rows(InheritsRelationId, InheritsRelidSeqnoIndexId,
							   Anum_pg_inherits_inhrelid, relation, snapshot))
	{
		HeapTuple tuple = lfirst(cell);

		stamp += catalog_row_version(tuple) +
				 ancestry_stamp(source, ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent, snapshot);
	}
	return stamp;
}

static uint64
leaf_stamp(Oid source, Oid log, Oid leaf, Snapshot snapshot)
{
	uint64 stamp = read_wires(log, leaf, snapshot).stamp + ancestry_stamp(source, leaf, snapshot);
	Relation relation = try_table_open(leaf, AccessShareLock);

	if (relation == NULL)
		return stamp;

	/* SET EXPRESSION changes a generated column's values, and leaves no trace but a new file. */
	if (relation->rd_att->constr != NULL && relation->rd_att->constr->has_generated_stored)
		stamp += hash_bytes_uint32_extended(relation->rd_rel->relfilenode, 1);
	table_close(relation, NoLock);
	return stamp;
}

/* Under the snapshot that the log is read with, so that the two agree. */
uint64
trigger_setup_checksum(Oid source, Snapshot snapshot)
{
	Oid log = log_find(source);
	uint64 stamp = hash_bytes_uint32_extended(log, 2);
	ListCell *cell;

	foreach(cell, catalog_leaves(source, snapshot))
		stamp += leaf_stamp(source, log, lfirst_oid(cell), snapshot);
	return stamp;
}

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

/* Dropping the trigger to make it anew would lock readers out too. */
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
unwire(const Wires *wires)
{
	ListCell *cell;

	foreach(cell, wires->triggers)
		drop_trigger(((Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell)))->oid);
}

/* Columns are only ever added, as a reader that has yet to commit may count on them. */
static void
wire(Oid source, Oid log, Oid leaf, const Wires *wires, const Bitmapset *columns, bool tids)
{
	const char *argument = capture_trigger_argument(
		source, leaf, bms_union(columns, wires->columns), tids || wires->tids);
	ListCell *cell;

	if (list_length(wires->triggers) == TRIGGERS_PER_LEAF)
	{
		foreach(cell, wires->triggers)
			update_trigger(log, lfirst(cell), argument);
		return;
	}
	unwire(wires);
	create_trigger(log, leaf, argument, true);
	create_trigger(log, leaf, argument, false);
}

/* The log's triggers on tables that have been detached. */
static List *
stray_triggers(Oid log, List *leaves)
{
	List *strays = NIL;
	ListCell *cell;

	foreach(cell, catalog_dependents(RelationRelationId, log, TriggerRelationId))
	{
		List *rows = catalog_rows(TriggerRelationId, TriggerOidIndexId, Anum_pg_trigger_oid,
								  lfirst_oid(cell), NULL);

		if (rows != NIL &&
			!list_member_oid(leaves,
							 ((Form_pg_trigger) GETSTRUCT((HeapTuple) linitial(rows)))->tgrelid))
			strays = lappend_oid(strays, lfirst_oid(cell));
	}
	return strays;
}

/* Are these columns of all the source's rows being logged, and no other table's rows? */
bool
trigger_setup_is_complete(Oid source, const Bitmapset *columns, bool tids)
{
	Oid log = log_find(source);
	List *leaves = catalog_leaves(source, NULL);
	ListCell *cell;

	if (!OidIsValid(log))
		return false;
	foreach(cell, leaves)
	{
		Wires wires = check_wires(source, log, lfirst_oid(cell));

		if (!wires.intact || !bms_is_subset(columns, wires.columns) || (tids && !wires.tids))
			return false;
	}
	return list_length(catalog_dependents(RelationRelationId, log, TriggerRelationId)) ==
		   TRIGGERS_PER_LEAF * list_length(leaves);
}

/* Waits for the source's writers, and keeps new ones out until the transaction ends. */
void
trigger_setup_complete(Oid source, const Bitmapset *columns, bool tids)
{
	bool broken = false;
	List *leaves;
	ListCell *cell;
	Oid log;

	lock_marker_check(source);
	LockRelationOid(source, ShareRowExclusiveLock);
	find_all_inheritors(source, ShareRowExclusiveLock, NULL);
	log = log_find(source);
	if (!OidIsValid(log))
		log = log_create(source);
	columns = bms_union(columns, position_columns(source, &tids));
	leaves = catalog_leaves(source, NULL);

	foreach(cell, leaves)
	{
		Oid leaf = lfirst_oid(cell);
		Wires wires = check_wires(source, log, leaf);

		if (wires.intact && bms_is_subset(columns, wires.columns) && (!tids || wires.tids))
			continue;
		wire(source, log, leaf, &wires, columns, tids);
		if (wires.intact)
			log_append_checksum(log, read_wires(log, leaf, NULL).stamp - wires.stamp);
		broken |= !wires.intact;
	}
	foreach(cell, stray_triggers(log, leaves))
	{
		drop_trigger(lfirst_oid(cell));
		broken = true;
	}
	if (broken)
		log_append_invalidation(log);
}

/* Stops logging TIDs, which have one reader at a time. Locks as trigger_setup_complete does. */
void
trigger_setup_forget_tids(Oid source)
{
	Oid log;
	ListCell *cell;

	LockRelationOid(source, ShareRowExclusiveLock);
	find_all_inheritors(source, ShareRowExclusiveLock, NULL);
	log = log_find(source);
	foreach(cell, OidIsValid(log) ? catalog_leaves(source, NULL) : NIL)
	{
		Oid leaf = lfirst_oid(cell);
		Wires wires = check_wires(source, log, leaf);

		if (!wires.tids)
			continue;
		wires.tids = false;
		wire(source, log, leaf, &wires, NULL, false);
		if (wires.intact)
			log_append_checksum(log, read_wires(log, leaf, NULL).stamp - wires.stamp);
		else
			log_append_invalidation(log);
	}
}

/* Call before leaves are removed that are empty, or whose rows move to other leaves. */
void
trigger_setup_release_leaves(Oid source, List *leaves)
{
	Oid log = log_find(source);
	ListCell *cell;

	foreach(cell, OidIsValid(log) ? leaves : NIL)
	{
		Wires wires = read_wires(log, lfirst_oid(cell), NULL);

		if (wires.intact)
			log_append_checksum(log, -leaf_stamp(source, log, lfirst_oid(cell), NULL));
		else
			log_append_invalidation(log);
		unwire(&wires);
	}
}

/* Call once new parts are in place that are empty, or whose rows came from released leaves. */
void
trigger_setup_adopt_leaves(Oid source, List *relations)
{
	Oid log = log_find(source);
	bool tids = false;
	Bitmapset *columns = OidIsValid(log) ? position_columns(source, &tids) : NULL;
	ListCell *cell;

	foreach(cell, OidIsValid(log) ? relations : NIL)
	{
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_RELATION)
			continue;
		wire(source, log, lfirst_oid(cell), &(Wires){0}, columns, tids);
		log_append_checksum(log, leaf_stamp(source, log, lfirst_oid(cell), NULL));
	}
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
 * Call for a partition that has just been created or attached, and so is locked. The
 * next refresh then need not hold up writers, nor be a full one unless rows came with it.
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

		foreach(cell, OidIsValid(log) ? catalog_leaves(partition, NULL) : NIL)
		{
			Oid leaf = lfirst_oid(cell);

			if (get_rel_relkind(leaf) != RELKIND_RELATION ||
				read_wires(log, leaf, NULL).triggers != NIL)
				continue;
			trigger_setup_adopt_leaves(source, list_make1_oid(leaf));
			if (!has_no_pages(leaf))
				log_append_invalidation(log);
		}
	}
}

/* Call for a table that has become unlogged. A crash would empty it, and leave no trace. */
void
trigger_setup_distrust_leaf(Oid leaf)
{
	ListCell *cell;

	foreach(cell, capture_triggers(leaf, NULL))
		log_append_invalidation(atooid(arguments_of(lfirst(cell))));
}
