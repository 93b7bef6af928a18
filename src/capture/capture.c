/*
 * capture.c
 *	  Subscribe to a source's log, read it, and trim what all have read.
 *
 * Trimming goes by the committed positions. A reader that is about to take its
 * first position has none to protect the entries that its snapshot cannot see,
 * so it shares the trim lock until it commits. Writers never take that lock.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "capture/capture.h"
#include "capture/image.h"
#include "capture/log_buffer.h"
#include "capture/log_scan.h"
#include "capture/toast_reference.h"
#include "capture/trigger_check.h"
#include "capture/trigger_setup.h"
#include "catalog/internal_relation.h"
#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "settings.h"
#include "util/lock.h"
#include "util/lock_marker.h"
#include "util/lock_set.h"

/* Keeps the log from being trimmed until the transaction ends. */
void
capture_hold(Oid source)
{
	lock_take(source, LOCK_FOR_TRIMMING, ShareLock, true);
}

/*
 * Has the columns logged from now on, and returns whether that took locks that keep
 * the source's writers out. Call it before the snapshot is taken.
 */
bool
capture_subscribe(Position *position, const Bitmapset *columns)
{
	bool complete;

	position->valid = position->valid && bms_equal(position->columns, columns) &&
					  trigger_check_is_complete(position->source, columns, false);
	if (position->valid)
		return false;

	capture_hold(position->source);
	complete = trigger_check_is_complete(position->source, columns, false);
	if (!complete)
		trigger_setup_complete(position->source, columns, false);
	position->columns = bms_copy(columns);
	position_write(position);
	return !complete;
}

/* Makes readers leave one at a time, so that the last one sees that the others have gone. */
void
capture_prepare_to_leave(Oid source)
{
	lock_take(source, LOCK_FOR_LEAVING, ExclusiveLock, true);
}

/*
 * Locks the source and the tables that write to its log, which include partitions that have been
 * detached. Call it before locking the log to drop it: writers lock the log last, as they commit.
 */
void
capture_lock_out_writers(Oid source)
{
	ListCell *trigger;
	ListCell *row;
	Oid log;

	LockRelationOid(source, AccessExclusiveLock);
	log = log_find(source);
	if (!OidIsValid(log))
		return;
	find_all_inheritors(source, AccessExclusiveLock, NULL);
	foreach(trigger, catalog_dependents(RelationRelationId, log, TriggerRelationId))
	{
		foreach(row, catalog_rows(TriggerRelationId, TriggerOidIndexId, Anum_pg_trigger_oid,
								  lfirst_oid(trigger), NULL))
			LockRelationOid(((Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(row)))->tgrelid,
							AccessExclusiveLock);
	}
}

/* The sources on which triggers are about to be created, and those that are to lose theirs. */
typedef struct SourceLocks
{
	List *joined;
	List *abandoned;
} SourceLocks;

static void
add_source_locks(LockSet *set, void *argument)
{
	const SourceLocks *sources = argument;
	ListCell *cell;

	foreach(cell, sources->joined)
	{
		lock_marker_check(lfirst_oid(cell));
		lock_set_add_tree(set, lfirst_oid(cell), ShareRowExclusiveLock);
	}
	foreach(cell, sources->abandoned)
		lock_set_add_tree(set, lfirst_oid(cell), AccessExclusiveLock);
}

/*
 * Locks several sources together: those whose triggers capture_subscribe() is going to change, and
 * those of the Positions that capture_unsubscribe() is going to remove. Taken one by one, these
 * locks would deadlock with a transaction that writes the sources in another order.
 */
void
capture_lock_sources(List *joined, List *leaving)
{
	SourceLocks sources = {.joined = joined};
	ListCell *cell;

	foreach(cell, leaving)
	{
		Oid source = ((const Position *) lfirst(cell))->source;

		capture_prepare_to_leave(source);
		if (list_length(position_list_of_source(source)) == 1)
			sources.abandoned = lappend_oid(sources.abandoned, source);
	}
	if (list_length(sources.joined) + list_length(sources.abandoned) > 1)
		lock_set_take(add_source_locks, &sources);
}

/* Removes a reader, and with the last one the log. Returns whether that locked the source. */
bool
capture_unsubscribe(const Position *position)
{
	capture_prepare_to_leave(position->source);
	position_delete(position);
	if (position_list_of_source(position->source) != NIL)
	{
		if (!position->tids)
			return false;
		trigger_setup_forget_tids(position->source);
		return true;
	}

	capture_lock_out_writers(position->source);
	if (!OidIsValid(log_find(position->source)))
		return true;
	lock_take(position->source, LOCK_FOR_TRIMMING, ExclusiveLock, true);
	if (position_list_of_source(position->source) == NIL)
		internal_relation_drop(log_find(position->source));
	return true;
}

/* What capture_read() needs for each row. */
typedef struct ChangeReader
{
	const Position *position;
	int width;
	ToastResolver *resolver;
	ChangeHandler handler;
	void *argument;
} ChangeReader;

/* Gives the handler the row in an image, if there is one. Returns false if it lacks a value. */
static bool
pass_on(const ChangeReader *reader, RowImage image, int64 weight)
{
	Datum *values;
	bool *nulls;
	Bitmapset *references;
	int column = -1;

	if (image.data == NULL)
		return true;
	values = palloc0(reader->width * sizeof(Datum));
	nulls = memset(palloc(reader->width * sizeof(bool)), true, reader->width * sizeof(bool));
	if (!image_read(image, reader->position->columns, values, nulls, &references))
		return false;
	while ((column = bms_next_member(references, column)) >= 0)
	{
		if (!toast_reference_resolve(reader->resolver, &values[column - 1]))
			return false;
	}
	reader->handler(values, nulls, weight, reader->argument);
	return true;
}

/*
 * Gives the handler the changes that the active snapshot sees past the position,
 * in arrays of the given width, and counts them off the allowance. Returns false
 * if that runs out, or if the log does not tell all that has happened.
 */
bool
capture_read(const Position *position, int width, int64 *allowance, ChangeHandler handler,
			 void *argument)
{
	Oid log = log_find(position->source);
	ChangeReader reader = {position, width, NULL, handler, argument};
	uint64 checksum = position->stamp;
	MemoryContext row_context;
	const LogChange *change;
	LogScan *scan;
	bool usable = true;

	/* This comes first, as a table that has left the source may have logged other types. */
	int64 count = log_scan_count(log, position, GetActiveSnapshot(), *allowance, &checksum);

	*allowance -= count;
	if (*allowance < 0 || checksum != trigger_check_checksum(position->source, GetActiveSnapshot()))
		return false;
	if (count == 0)
		return true;

	row_context = AllocSetContextCreate(CurrentMemoryContext, "logged row", ALLOCSET_DEFAULT_SIZES);
	reader.resolver = toast_reference_begin(log, position);
	scan = log_scan_begin(log, position, GetActiveSnapshot());
	while (usable && (change = log_scan_next(scan)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		usable = pass_on(&reader, change->old_row, -1) && pass_on(&reader, change->new_row, 1);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	log_scan_end(scan);
	toast_reference_end(reader.resolver);
	MemoryContextDelete(row_context);
	return usable;
}

/* Does the active snapshot see any change past the position? */
bool
capture_has_changes(const Position *position, Oid log)
{
	return log_scan_count(log, position, GetActiveSnapshot(), 0, NULL) > 0;
}

/*
 * Can the active snapshot be saved as a log position? Under READ COMMITTED it always can, as it was
 * taken after our locks. A transaction's snapshot cannot if that transaction may have run DDL on
 * the source. For example, our own TRUNCATE also removed rows that were committed after the
 * snapshot; their log entries would later be applied as inserts.
 */
bool
capture_fits_snapshot(Oid source)
{
	ListCell *cell;

	if (!IsolationUsesXactSnapshot())
		return true;
	foreach(cell, list_concat(lcons_oid(source, catalog_former_leaves(source)),
							  catalog_leaves(source, NULL)))
	{
		if (catalog_is_locked(lfirst_oid(cell)))
			return false;
	}
	return true;
}

/* Records that the table now reflects all that the active snapshot sees. */
void
capture_advance(Position *position)
{
	position->valid = true;
	position->stamp = trigger_check_checksum(position->source, GetActiveSnapshot());
	position_move(position, GetActiveSnapshot());
	position_write(position);
}

/* Invalidates a table's positions, to force a full refresh, unless it is being refreshed now. */
static void
abandon(Position *position)
{
	ListCell *cell;

	if (!lock_for_refresh(position->table, false))
		return;
	foreach(cell, position_list_of_table(position->table))
	{
		Position *latest = lfirst(cell);

		if (!FullTransactionIdEquals(latest->own_xid, position->own_xid))
			return;
		latest->valid = false;
		position_write(latest);
	}
	CacheInvalidateRelcacheByRelid(position->table);
	ereport(LOG,
			errmsg("materialized table \"%s\" will be refreshed in full",
				   get_rel_name(position->table)),
			errdetail("Its backlog of changes to \"%s\" has grown past distbucket.max_backlog.",
					  get_rel_name(position->source)));
}

/* Returns the space that an entry takes, in the log and in its TOAST table. */
static int64
entry_bytes(const HeapTupleData *tuple, const LogEntry *entry)
{
	const bytea *values[] = {entry->batch, entry->old_row, entry->new_row};
	int64 bytes = tuple->t_len;

	for (size_t i = 0; i < lengthof(values); i++)
	{
		if (values[i] != NULL && VARATT_IS_EXTERNAL(values[i]))
			bytes += (int64) toast_datum_size(PointerGetDatum(values[i]));
	}
	return bytes;
}

/* Deletes the entries that no reader needs, and gives up on readers that are too far behind. */
void
capture_trim(Oid source)
{
	List *readers;
	int64 *backlogs;
	Snapshot snapshot;
	Relation log;
	TableScanDesc scan;
	HeapTuple tuple;
	ListCell *cell;

	if (!ConditionalLockRelationOid(source, AccessShareLock) ||
		!lock_take(source, LOCK_FOR_TRIMMING, ExclusiveLock, false) ||
		!OidIsValid(log_find(source)))
		return;
	log_buffer_flush();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	readers = position_list_of_source(source);
	backlogs = palloc0(list_length(readers) * sizeof(int64));

	log = table_open(log_find(source), RowExclusiveLock);
	scan = table_beginscan_strat(log, snapshot, 0, NULL, true, false);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		LogEntry entry = log_read_entry(log, tuple);
		bool needed = false;

		CHECK_FOR_INTERRUPTS();
		foreach(cell, readers)
		{
			const Position *reader = lfirst(cell);

			if (!reader->valid || position_sees(reader, entry.xid, entry.command))
				continue;
			needed = true;
			backlogs[foreach_current_index(cell)] += entry_bytes(tuple, &entry);
		}
		if (!needed)
			simple_heap_delete(log, &tuple->t_self);
	}
	table_endscan(scan);
	table_close(log, NoLock);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();

	foreach(cell, readers)
	{
		if (backlogs[foreach_current_index(cell)] > settings_max_backlog * INT64CONST(1024))
			abandon(lfirst(cell));
	}
}

/* Forgets the source's readers that a session without our library has dropped. */
void
capture_forget_dropped(Oid source)
{
	List *positions = position_list_of_source(source);
	ListCell *cell;

	/* Catalogs older than the positions would lack a table that was created just now. */
	InvalidateCatalogSnapshot();
	foreach(cell, positions)
	{
		const Position *position = lfirst(cell);

		if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(position->table)))
			capture_unsubscribe(position);
	}
}

/* The tables that have a reader. */
List *
capture_sources(void)
{
	List *sources = NIL;
	ListCell *cell;

	foreach(cell, position_list_of_table(InvalidOid))
		sources = lappend_oid(sources, ((const Position *) lfirst(cell))->source);
	list_sort(sources, list_oid_cmp);
	list_deduplicate_oid(sources);
	return sources;
}
