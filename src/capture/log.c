/*
 * log.c
 *	  Create the log of a source, and write and decode its entries.
 *
 * Rows are stored as images (see image.c), so no DDL on the source has to alter the log.
 * Which of an entry's columns are null tells its kind:
 *
 *							old_row		new_row		stamp
 *	LOG_ENTRY_BATCH			null		changes		their number
 *	LOG_ENTRY_CHECKSUM		null		null		the amount
 *	LOG_ENTRY_ROW			image		image		null
 *
 * An index on the transaction and the command leads readers to the entries that are new to
 * them. A log of version 0.1 has none until the extension is updated, and is scanned whole.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "utils/rel.h"
#include "utils/xid8.h"

#include "capture/log.h"
#include "catalog/internal_relation.h"
#include "util/scope.h"
#include "util/sql.h"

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

/* What precedes the images of each change in a batch, without alignment. */
typedef struct ChangeHeader
{
	CommandId command;
	int32 old_size; /* or NO_IMAGE */
	int32 new_size;
} ChangeHeader;

#define NO_IMAGE (-1)

/* Returns the source's log, or InvalidOid if it has none. */
Oid
log_find(Oid source)
{
	return internal_relation_find((InternalRelationName){INTERNAL_LOG, source, 0});
}

/* Creates the source's log and its index. */
Oid
log_create(Oid source)
{
	static const char *const names[] = {"xid", "command", "old_row", "new_row", "stamp"};
	static const Oid types[] = {XID8OID, CIDOID, BYTEAOID, BYTEAOID, INT8OID};
	TupleDesc type = CreateTemplateTupleDesc(LOG_COLUMNS);
	Scope scope;
	Oid log;

	for (int i = 0; i < LOG_COLUMNS; i++)
		TupleDescInitEntry(type, (AttrNumber) (i + 1), names[i], types[i], -1, 0);
	log = internal_relation_create((InternalRelationName){INTERNAL_LOG, source, 0}, type,
								   BOOTSTRAP_SUPERUSERID, source);

	/* The type cid has no order. The update from 0.1 creates the same index. */
	scope = scope_enter_as(BOOTSTRAP_SUPERUSERID);
	scope_set("default_tablespace", "");
	sql_run("CREATE INDEX ON %s (xid, (command::pg_catalog.text::bigint))", sql_table(log));
	scope_leave(scope);
	return log;
}

/* Is this the index that log_create() makes, or a copy that REINDEX CONCURRENTLY is building? */
static bool
is_position_index(Relation index)
{
	return index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indnatts == LOG_KEY_COMMAND &&
		   index->rd_index->indkey.values[LOG_KEY_XID - 1] == LOG_XID + 1 &&
		   index->rd_index->indkey.values[LOG_KEY_COMMAND - 1] == InvalidAttrNumber &&
		   TupleDescAttr(RelationGetDescr(index), LOG_KEY_COMMAND - 1)->atttypid == INT8OID;
}

/* Opens the log's index in AccessShareLock. Returns NULL if there is no valid one. */
Relation
log_open_index(Relation log)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(log))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisvalid && is_position_index(index))
			return index;
		index_close(index, AccessShareLock);
	}
	return NULL;
}

/* Returns the number of bytes that log_pack_change() adds. */
int
log_packed_size(const LogChange *change)
{
	return (int) sizeof(ChangeHeader) + change->old_row.size + change->new_row.size;
}

/* Appends a change to the data of a batch. */
void
log_pack_change(StringInfo batch, const LogChange *change)
{
	ChangeHeader header = {change->command,
						   change->old_row.data != NULL ? change->old_row.size : NO_IMAGE,
						   change->new_row.data != NULL ? change->new_row.size : NO_IMAGE};

	appendBinaryStringInfoNT(batch, (char *) &header, sizeof(header));
	if (change->old_row.data != NULL)
		appendBinaryStringInfoNT(batch, change->old_row.data, change->old_row.size);
	if (change->new_row.data != NULL)
		appendBinaryStringInfoNT(batch, change->new_row.data, change->new_row.size);
}

/* Decodes the change at the cursor, and returns where the next one begins. */
char *
log_unpack_change(char *cursor, LogChange *change)
{
	ChangeHeader header;

	memcpy(&header, cursor, sizeof(header));
	cursor += sizeof(header);
	*change = (LogChange){.command = header.command};
	if (header.old_size != NO_IMAGE)
		change->old_row = (RowImage){cursor, header.old_size};
	cursor += change->old_row.size;
	if (header.new_size != NO_IMAGE)
		change->new_row = (RowImage){cursor, header.new_size};
	return cursor + change->new_row.size;
}

/* Inserts an entry with the given cmin, and indexes it. */
static void
append(Relation log, CommandId cmin, CommandId command, bytea *batch, uint64 stamp)
{
	Datum xid = FullTransactionIdGetDatum(GetTopFullTransactionId());
	Datum values[] = {xid, CommandIdGetDatum(command), (Datum) 0, PointerGetDatum(batch),
					  UInt64GetDatum(stamp)};
	bool nulls[] = {false, false, true, batch == NULL, false};
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(log), values, nulls);
	List *indexes = RelationGetIndexList(log);
	ListCell *cell;

	heap_insert(log, tuple, cmin, HEAP_INSERT_NO_LOGICAL, NULL);
	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		if (index->rd_index->indisready && is_position_index(index))
			index_insert(index, (Datum[]){xid, Int64GetDatum(command)}, (bool[]){false, false},
						 &tuple->t_self, log, UNIQUE_CHECK_NO, false, NULL);
		index_close(index, NoLock);
	}
	list_free(indexes);
	heap_freetuple(tuple);
}

/*
 * Writes a batch of this transaction's changes, unless it has since dropped the log. The
 * entry's cmin is the first change's command, so every snapshot that sees a change sees the entry.
 */
void
log_append_batch(Oid log, const LogEntry *entry, CommandId first_command)
{
	Relation relation = try_table_open(log, RowExclusiveLock);

	Assert(entry->kind == LOG_ENTRY_BATCH);
	if (relation == NULL)
		return;
	append(relation, first_command, entry->command, entry->batch, entry->changes);
	table_close(relation, NoLock);
}

/* Logs the amount by which DDL has changed the source's catalog checksum. */
void
log_append_checksum(Oid log, uint64 amount)
{
	Relation relation = table_open(log, RowExclusiveLock);
	CommandId command = GetCurrentCommandId(true);

	append(relation, command, command, NULL, amount);
	table_close(relation, NoLock);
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

/* Decodes a tuple of the log. The entry points into it. */
LogEntry
log_read_entry(Relation log, HeapTuple tuple)
{
	Datum values[LOG_COLUMNS];
	bool nulls[LOG_COLUMNS];
	LogEntry entry = {.changes = 1};

	heap_deform_tuple(tuple, RelationGetDescr(log), values, nulls);
	entry.xid = DatumGetFullTransactionId(values[LOG_XID]);
	entry.command = DatumGetCommandId(values[LOG_COMMAND]);
	if (nulls[LOG_OLD_ROW] && nulls[LOG_NEW_ROW])
	{
		entry.kind = LOG_ENTRY_CHECKSUM;
		entry.amount = nulls[LOG_STAMP] ? 0 : DatumGetUInt64(values[LOG_STAMP]);
	}
	else if (nulls[LOG_STAMP])
	{
		entry.kind = LOG_ENTRY_ROW;
		entry.old_row = nulls[LOG_OLD_ROW] ? NULL : (bytea *) DatumGetPointer(values[LOG_OLD_ROW]);
		entry.new_row = nulls[LOG_NEW_ROW] ? NULL : (bytea *) DatumGetPointer(values[LOG_NEW_ROW]);
	}
	else
	{
		entry.kind = LOG_ENTRY_BATCH;
		entry.batch = (bytea *) DatumGetPointer(values[LOG_NEW_ROW]);
		entry.changes = DatumGetInt64(values[LOG_STAMP]);
	}
	return entry;
}
