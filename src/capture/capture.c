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
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "capture/capture.h"
#include "capture/capture_trigger.h"
#include "capture/trigger_setup.h"
#include "catalog/internal_relation.h"
#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "settings.h"
#include "util/lock.h"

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
					  trigger_setup_is_complete(position->source, columns, false);
	if (position->valid)
		return false;

	capture_hold(position->source);
	complete = trigger_setup_is_complete(position->source, columns, false);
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

	/* Writers lock their table before the log. */
	LockRelationOid(position->source, AccessExclusiveLock);
	if (!OidIsValid(log_find(position->source)))
		return true;
	find_all_inheritors(position->source, AccessExclusiveLock, NULL);
	lock_take(position->source, LOCK_FOR_TRIMMING, ExclusiveLock, true);
	if (position_list_of_source(position->source) == NIL)
		internal_relation_drop(log_find(position->source));
	return true;
}

/* Gives the handler the row in an image, if there is one. Returns false if it lacks a column. */
static bool
pass_on(const Position *position, bytea *image, int width, int64 weight, ChangeHandler handler,
		void *argument)
{
	Datum *values;
	bool *nulls;

	if (image == NULL)
		return true;
	values = palloc0(width * sizeof(Datum));
	nulls = memset(palloc(width * sizeof(bool)), true, width * sizeof(bool));
	if (!capture_trigger_read_image(image, position->columns, values, nulls))
		return false;
	handler(values, nulls, weight, argument);
	return true;
}

/*
 * Counts the entries that the active snapshot sees past the position, and adds up their
 * checksum amounts. Stops at the first one over the limit.
 */
static int64
count_unread(const Position *position, Oid log, int64 limit, uint64 *checksum)
{
	LogScan *scan = log_begin(log, AccessShareLock, GetActiveSnapshot());
	const LogEntry *entry;
	int64 entries = 0;

	*checksum = position->stamp;
	while (entries <= limit && (entry = log_next(scan)) != NULL)
	{
		if (position_has_read(position, entry))
			continue;
		entries++;
		*checksum += entry->stamp;
	}
	log_end(scan);
	return entries;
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
	MemoryContext row_context;
	const LogEntry *entry;
	LogScan *scan;
	uint64 checksum;
	bool usable = true;

	/* This comes first, as a table that has left the source may have logged other types. */
	*allowance -= count_unread(position, log, *allowance, &checksum);
	if (*allowance < 0 || checksum != trigger_setup_checksum(position->source, GetActiveSnapshot()))
		return false;

	row_context = AllocSetContextCreate(CurrentMemoryContext, "logged row", ALLOCSET_DEFAULT_SIZES);
	scan = log_begin(log, AccessShareLock, GetActiveSnapshot());
	while (usable && (entry = log_next(scan)) != NULL)
	{
		MemoryContext caller;

		if (position_has_read(position, entry))
			continue;
		caller = MemoryContextSwitchTo(row_context);
		usable = pass_on(position, entry->old_row, width, -1, handler, argument) &&
				 pass_on(position, entry->new_row, width, 1, handler, argument);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	log_end(scan);
	MemoryContextDelete(row_context);
	return usable;
}

/* Does the active snapshot see any entry past the position? */
bool
capture_has_changes(const Position *position, Oid log)
{
	uint64 checksum;
	bool found = count_unread(position, log, 0, &checksum) > 0;

	UnlockRelationOid(log, AccessShareLock);
	return found;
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
	position->stamp = trigger_setup_checksum(position->source, GetActiveSnapshot());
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

static int64
entry_bytes(const LogScan *scan)
{
	const bytea *images[] = {scan->entry.old_row, scan->entry.new_row};
	int64 bytes = scan->tuple->t_len;

	for (size_t i = 0; i < lengthof(images); i++)
	{
		if (images[i] != NULL && VARATT_IS_EXTERNAL(images[i]))
			bytes += (int64) toast_datum_size(PointerGetDatum(images[i]));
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
	const LogEntry *entry;
	LogScan *scan;
	ListCell *cell;

	if (!ConditionalLockRelationOid(source, AccessShareLock) ||
		!lock_take(source, LOCK_FOR_TRIMMING, ExclusiveLock, false) ||
		!OidIsValid(log_find(source)))
		return;
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	readers = position_list_of_source(source);
	backlogs = palloc0(list_length(readers) * sizeof(int64));

	scan = log_begin(log_find(source), RowExclusiveLock, snapshot);
	while ((entry = log_next(scan)) != NULL)
	{
		bool needed = false;

		foreach(cell, readers)
		{
			const Position *reader = lfirst(cell);

			if (!reader->valid || position_has_read(reader, entry))
				continue;
			needed = true;
			backlogs[foreach_current_index(cell)] += entry_bytes(scan);
		}
		if (!needed)
			simple_heap_delete(scan->log, &scan->tuple->t_self);
	}
	log_end(scan);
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
