/*
 * log_scan.c
 *	  Read the changes that a snapshot sees and a position did not.
 *
 * Both are snapshots, so the transactions in question form a few ranges of the log's index. If
 * the position saw all before 782 except 778, and the snapshot sees all before 790 except 785,
 * they are 778, 782 to 784, and 786 to 789. No entry is fetched that has been read before, or
 * whose transaction is still running.
 *
 * The ranges only save work: each entry and change that they yield is tested again.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/xid8.h"

#include "capture/log_buffer.h"
#include "capture/log_scan.h"
#include "compat.h"

#define RANGE_KEYS 2

struct LogScan
{
	const Position *position;
	Position now; /* the snapshot */
	Relation log;
	TupleTableSlot *slot;

	Relation index;			  /* NULL if the log has none */
	IndexScanDesc index_scan; /* or else the table scan */
	TableScanDesc table_scan;
	List *ranges; /* of RANGE_KEYS scan keys each; the first is being scanned */
	bool stored_are_read;
	List *buffered; /* entries that follow the stored ones */

	LogEntry entry;
	MemoryContext entry_context;
	int64 changes_left; /* in the entry */
	char *cursor;		/* the next of them, once the batch is detoasted */
	LogChange change;
};

/* Adds the range of transactions from "from" to before "to", unless it is empty. */
static void
add_transactions(LogScan *scan, FullTransactionId from, FullTransactionId to)
{
	ScanKey keys;

	if (!FullTransactionIdPrecedes(from, to))
		return;
	keys = palloc(RANGE_KEYS * sizeof(ScanKeyData));
	ScanKeyInit(&keys[0], LOG_KEY_XID, BTGreaterEqualStrategyNumber, F_XID8GE,
				FullTransactionIdGetDatum(from));
	ScanKeyInit(&keys[1], LOG_KEY_XID, BTLessStrategyNumber, F_XID8LT,
				FullTransactionIdGetDatum(to));
	scan->ranges = lappend(scan->ranges, keys);
}

/* Adds the range of one transaction's commands from the given one on. */
static void
add_commands(LogScan *scan, FullTransactionId xid, CommandId from)
{
	ScanKey keys = palloc(RANGE_KEYS * sizeof(ScanKeyData));

	ScanKeyInit(&keys[0], LOG_KEY_XID, BTEqualStrategyNumber, F_XID8EQ,
				FullTransactionIdGetDatum(xid));
	ScanKeyInit(&keys[1], LOG_KEY_COMMAND, BTGreaterEqualStrategyNumber, F_INT8GE,
				Int64GetDatum(from));
	scan->ranges = lappend(scan->ranges, keys);
}

/*
 * Computes the ranges, which do not overlap. Transactions between the two horizons are new,
 * and others are not, except for those that either snapshot names.
 */
static void
find_ranges(LogScan *scan)
{
	const Position *position = scan->position;
	const Position *now = &scan->now;
	FullTransactionId from = position->horizon;
	int count;
	FullTransactionId *named = position_named_xids(position, now, &count);

	for (int i = 0; i < count; i++)
	{
		FullTransactionId xid = named[i];
		CommandId first = FullTransactionIdEquals(xid, position->own_xid) ? position->own_command
																		  : FirstCommandId;

		if (FullTransactionIdFollowsOrEquals(xid, from))
		{
			add_transactions(scan, from,
							 FullTransactionIdPrecedes(xid, now->horizon) ? xid : now->horizon);
			from = FullTransactionIdFromU64(U64FromFullTransactionId(xid) + 1);
		}
		if (position_sees(now, xid, first) && !position_sees(position, xid, first))
			add_commands(scan, xid, first);
	}
	add_transactions(scan, from, now->horizon);
}

/* Starts the index scan on the first of the ranges that are left. */
static void
start_range(LogScan *scan)
{
	if (scan->ranges != NIL)
		index_rescan(scan->index_scan, linitial(scan->ranges), RANGE_KEYS, NULL, 0);
}

/* Begins a scan. If the source may be written to during it, call log_buffer_flush() first. */
LogScan *
log_scan_begin(Oid log, const Position *position, Snapshot snapshot)
{
	LogScan *scan = palloc0(sizeof(LogScan));

	scan->position = position;
	position_set(&scan->now, snapshot);
	scan->log = table_open(log, AccessShareLock);
	scan->slot = table_slot_create(scan->log, NULL);
	scan->index = log_open_index(scan->log);
	scan->buffered = log_buffer_entries(log);
	scan->entry_context =
		AllocSetContextCreate(CurrentMemoryContext, "log entry", ALLOCSET_DEFAULT_SIZES);
	if (scan->index == NULL)
	{
		scan->table_scan = table_beginscan_strat(scan->log, snapshot, 0, NULL, true, false);
		return scan;
	}
	scan->index_scan = compat_begin_range_scan(scan->log, scan->index, snapshot, RANGE_KEYS);
	find_ranges(scan);
	start_range(scan);
	return scan;
}

/* Fetches the next stored entry into the slot. Returns false if there is none. */
static bool
fetch_stored(LogScan *scan)
{
	if (scan->index == NULL)
		return table_scan_getnextslot(scan->table_scan, ForwardScanDirection, scan->slot);
	while (scan->ranges != NIL)
	{
		if (index_getnext_slot(scan->index_scan, ForwardScanDirection, scan->slot))
			return true;
		scan->ranges = list_delete_first(scan->ranges);
		start_range(scan);
	}
	return false;
}

/* Moves on to the next entry that the position has not read whole. Returns false at the end. */
static bool
next_entry(LogScan *scan)
{
	do
	{
		CHECK_FOR_INTERRUPTS();
		scan->stored_are_read = scan->stored_are_read || !fetch_stored(scan);
		if (!scan->stored_are_read)
			scan->entry =
				log_read_entry(scan->log, ExecFetchSlotHeapTuple(scan->slot, false, NULL));
		else if (scan->buffered != NIL)
		{
			scan->entry = *(LogEntry *) linitial(scan->buffered);
			scan->buffered = list_delete_first(scan->buffered);
		}
		else
			return false;
	} while (position_sees(scan->position, scan->entry.xid, scan->entry.command));

	MemoryContextReset(scan->entry_context);
	scan->changes_left = scan->entry.changes;
	scan->cursor = NULL;
	return true;
}

/* Returns the bytes in a value of the current entry, which may be NULL. */
static RowImage
detoast(const LogScan *scan, bytea *value)
{
	MemoryContext caller;

	if (value == NULL)
		return (RowImage){0};
	caller = MemoryContextSwitchTo(scan->entry_context);
	value = DatumGetByteaPP(PointerGetDatum(value));
	MemoryContextSwitchTo(caller);
	return (RowImage){VARDATA_ANY(value), (int32) VARSIZE_ANY_EXHDR(value)};
}

/* Moves on to the current entry's next new change. Returns false if it has no more. */
static bool
next_change(LogScan *scan)
{
	const LogEntry *entry = &scan->entry;

	while (scan->changes_left > 0)
	{
		scan->changes_left--;
		if (entry->kind != LOG_ENTRY_BATCH)
			scan->change = (LogChange){entry->command, detoast(scan, entry->old_row),
									   detoast(scan, entry->new_row)};
		else
			scan->cursor = log_unpack_change(
				scan->cursor != NULL ? scan->cursor : detoast(scan, entry->batch).data,
				&scan->change);
		if (position_sees(&scan->now, entry->xid, scan->change.command) &&
			!position_sees(scan->position, entry->xid, scan->change.command))
			return true;
	}
	return false;
}

/*
 * Returns the next change, which lasts until the next call, or NULL. A checksum amount comes
 * as a change without images.
 */
const LogChange *
log_scan_next(LogScan *scan)
{
	while (!next_change(scan))
	{
		if (!next_entry(scan))
			return NULL;
	}
	return &scan->change;
}

/* Ends the scan. It gives up its lock, which would keep VACUUM from truncating the log. */
void
log_scan_end(LogScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	if (scan->index != NULL)
	{
		index_endscan(scan->index_scan);
		index_close(scan->index, AccessShareLock);
	}
	else
		table_endscan(scan->table_scan);
	table_close(scan->log, AccessShareLock);
	MemoryContextDelete(scan->entry_context);
	pfree(scan);
}

/*
 * Counts the changes that a scan would return, and stops soon after passing the limit. Adds
 * their checksum amounts to *amounts, unless that is NULL.
 */
int64
log_scan_count(Oid log, const Position *position, Snapshot snapshot, int64 limit, uint64 *amounts)
{
	LogScan *scan = log_scan_begin(log, position, snapshot);
	const LogEntry *entry = &scan->entry;
	int64 count = 0;

	while (count <= limit && next_entry(scan))
	{
		/* Only a snapshot's own transaction can be visible in part. */
		if (entry->kind == LOG_ENTRY_BATCH &&
			(FullTransactionIdEquals(entry->xid, position->own_xid) ||
			 FullTransactionIdEquals(entry->xid, scan->now.own_xid)))
		{
			while (next_change(scan))
				count++;
		}
		else
			count += entry->changes;
		if (amounts != NULL)
			*amounts += entry->amount;
	}
	log_scan_end(scan);
	return count;
}
