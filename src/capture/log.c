/*
 * log.c
 *	  Create, append to and scan the log of a source.
 *
 * A log has no index, so a writer pays for one heap insert. Rows are stored as
 * images (see capture_trigger.c), so no DDL on the source has to alter the log.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/xid8.h"

#include "capture/log.h"
#include "catalog/internal_relation.h"

#define INVALIDATION 1

enum
{
	LOG_XID,
	LOG_COMMAND,
	LOG_OLD_ROW,
	LOG_NEW_ROW,
	LOG_STAMP,
	LOG_COLUMNS
};

/* Returns the source's log, or InvalidOid if it has none. */
Oid
log_find(Oid source)
{
	return internal_relation_find((InternalRelationName){INTERNAL_LOG, source, 0});
}

Oid
log_create(Oid source)
{
	static const char *const names[] = {"xid", "command", "old_row", "new_row", "stamp"};
	static const Oid types[] = {XID8OID, CIDOID, BYTEAOID, BYTEAOID, INT8OID};
	TupleDesc type = CreateTemplateTupleDesc(LOG_COLUMNS);

	for (int i = 0; i < LOG_COLUMNS; i++)
		TupleDescInitEntry(type, (AttrNumber) (i + 1), names[i], types[i], -1, 0);
	return internal_relation_create((InternalRelationName){INTERNAL_LOG, source, 0}, type,
									BOOTSTRAP_SUPERUSERID, source);
}

static void
append(Oid log, bytea *old_row, bytea *new_row, uint64 stamp, bool at_end)
{
	Relation relation = table_open(log, RowExclusiveLock);
	CommandId command = GetCurrentCommandId(true);
	Datum values[] = {FullTransactionIdGetDatum(GetTopFullTransactionId()),
					  CommandIdGetDatum(command), PointerGetDatum(old_row),
					  PointerGetDatum(new_row), UInt64GetDatum(stamp)};
	bool nulls[] = {false, false, old_row == NULL, new_row == NULL, stamp == 0};
	BlockNumber blocks = at_end ? RelationGetNumberOfBlocks(relation) : 0;

	if (blocks > 0)
		RelationSetTargetBlock(relation, blocks - 1);
	heap_insert(relation, heap_form_tuple(RelationGetDescr(relation), values, nulls), command,
				HEAP_INSERT_NO_LOGICAL | (at_end ? HEAP_INSERT_SKIP_FSM : 0), NULL);
	table_close(relation, NoLock);
}

/* Logs a changed row. With at_end, it goes to what is now the last block, or to a later one. */
void
log_append_rows(Oid log, bytea *old_row, bytea *new_row, bool at_end)
{
	append(log, old_row, new_row, 0, at_end);
}

/* Logs the amount by which DDL has changed the source's catalog checksum. */
void
log_append_checksum(Oid log, uint64 amount)
{
	append(log, NULL, NULL, amount, amount == INVALIDATION);
}

/*
 * Forces a full refresh of every table that reads this log. The entry adds 1 to the catalog
 * checksum that readers expect, so the comparison in capture_read() fails.
 */
void
log_append_invalidation(Oid log)
{
	log_append_checksum(log, INVALIDATION);
}

LogScan *
log_begin(Oid log, LOCKMODE lock, Snapshot snapshot)
{
	LogScan *scan = palloc0(sizeof(LogScan));

	scan->log = table_open(log, lock);
	scan->scan = table_beginscan_strat(scan->log, snapshot, 0, NULL, true, false);
	return scan;
}

/* Starts the scan at a block, which must exist or be 0. No entry may have been read yet. */
void
log_skip_to(LogScan *scan, BlockNumber block)
{
	if (block > 0)
		heap_setscanlimits(scan->scan, block, ((HeapScanDesc) scan->scan)->rs_nblocks - block);
}

/* Returns the next entry, or NULL. Its images may be toasted, and last until the next call. */
const LogEntry *
log_next(LogScan *scan)
{
	Datum values[LOG_COLUMNS];
	bool nulls[LOG_COLUMNS];

	CHECK_FOR_INTERRUPTS();
	scan->tuple = heap_getnext(scan->scan, ForwardScanDirection);
	if (scan->tuple == NULL)
		return NULL;
	heap_deform_tuple(scan->tuple, RelationGetDescr(scan->log), values, nulls);
	scan->entry = (LogEntry){
		.xid = DatumGetFullTransactionId(values[LOG_XID]),
		.command = DatumGetCommandId(values[LOG_COMMAND]),
		.old_row = nulls[LOG_OLD_ROW] ? NULL : (bytea *) DatumGetPointer(values[LOG_OLD_ROW]),
		.new_row = nulls[LOG_NEW_ROW] ? NULL : (bytea *) DatumGetPointer(values[LOG_NEW_ROW]),
		.stamp = nulls[LOG_STAMP] ? 0 : DatumGetUInt64(values[LOG_STAMP]),
	};
	return &scan->entry;
}

void
log_end(LogScan *scan)
{
	table_endscan(scan->scan);
	table_close(scan->log, NoLock);
	pfree(scan);
}
