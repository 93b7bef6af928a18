/*
 * first_load.c
 *	  Give a table that waits for its first load its final layout.
 *
 * This happens as the loading transaction commits, and only if every lock is
 * free at that moment: two loaders that waited to upgrade their locks would
 * deadlock. It runs as the table's owner, in a subtransaction, and a failure
 * leaves the layout as it was and lets the commit go on.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/catalog_cache.h"
#include "catalog/definition_io.h"
#include "catalog/run_as.h"
#include "distribution/alter/change.h"
#include "distribution/alter/lock_tree.h"
#include "util/commit.h"
#include "util/leaf_scan.h"
#include "util/restore.h"
#include "util/scope.h"
#include "util/trigger.h"

/* A statement that writes this many rows is a load; a table that holds as many is loaded. */
#define BULK_ROWS 100

/* Tables found to be filled already, so that each insert need not look again. */
static List *filled_tables;
static uint64 filled_at; /* the catalog cache's clock; any invalidation empties the list */

static bool
is_known_filled(Oid table)
{
	if (filled_at != catalog_cache_clock())
	{
		list_free(filled_tables);
		filled_tables = NIL;
		filled_at = catalog_cache_clock();
	}
	return list_member_oid(filled_tables, table);
}

static void
remember_filled(Oid table)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	if (!is_known_filled(table))
		filled_tables = lappend_oid(filled_tables, table);
	MemoryContextSwitchTo(caller);
}

/* Did one command of this transaction write a load into a table that had none? */
static bool
was_loaded(Oid table)
{
	LeafScan *scan =
		leaf_scan_begin(table, layout_leaves(table, AccessShareLock), GetLatestSnapshot());
	CommandId commands = GetCurrentCommandId(false) + 1;
	uint8 *written = MemoryContextAllocExtended(CurrentMemoryContext, commands,
												MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	int earlier_rows = 0;
	bool bulk = false;

	while (earlier_rows < BULK_ROWS && leaf_scan_next(scan) != NULL)
	{
		HeapTupleHeader header =
			ExecFetchSlotHeapTuple(leaf_scan_stored(scan), false, NULL)->t_data;

		if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(header)))
			earlier_rows++;
		else if (!bulk && HeapTupleHeaderGetCmin(header) < commands)
			bulk = ++written[HeapTupleHeaderGetCmin(header)] == BULK_ROWS;
	}
	leaf_scan_end(scan);

	if (earlier_rows == BULK_ROWS)
		remember_filled(table);
	return bulk && earlier_rows < BULK_ROWS;
}

/* Gives the table its final layout, if it awaits a load and this transaction has made one. */
static void
settle(void *argument)
{
	Oid table = *(Oid *) argument;
	TableDefinition *definition;
	Scope scope;

	/* Nothing has made the rows of a lone INSERT visible to its own transaction yet. */
	CommandCounterIncrement();

	/* The insert may have been rolled back, and its lock with it. */
	if (!ConditionalLockRelationOid(table, AccessShareLock))
		return;
	definition = definition_read_layout(table);
	if (definition == NULL || !definition->distribution.awaits_load)
		return;

	/* A temporary table is the session's own, and cannot get buckets in a restricted operation. */
	scope = get_rel_persistence(table) == RELPERSISTENCE_TEMP ? scope_enter() : run_as_owner(table);
	scope_set("lock_timeout", "1ms");
	if (was_loaded(table))
	{
		if (!try_lock_tree(table))
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("another session is using it"));
		change_layout(table, definition, 0);
	}
	scope_leave(scope);
}

/* A CommitAction, which runs settle() and reports a failure as a notice. */
static void
settle_at_commit(Oid table)
{
	ErrorData *error = scope_try_optional(settle, &table);

	if (error == NULL)
		return;
	ereport(NOTICE, errmsg("table \"%s\" keeps its provisional layout", get_rel_name(table)),
			errdetail_internal("%s", error->message), errhint("Run ALTER TABLE ... REBUILD."));
}

PG_FUNCTION_INFO_V1(distbucket_layout);

/*
 * Has settle() run at commit, after an INSERT. This is the function of the trigger that
 * holds a table's definition.
 */
Datum
distbucket_layout(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = trigger_data(fcinfo, TRIGGER_TYPE_STATEMENT);
	Oid table = RelationGetRelid(trigger->tg_relation);

	/* A parallel restore may still have indexes to attach to the buckets that it made. */
	if (TRIGGER_FIRED_BY_INSERT(trigger->tg_event) && !is_known_filled(table) &&
		!restore_is_this_session())
		commit_before(settle_at_commit, table);
	return PointerGetDatum(NULL);
}
