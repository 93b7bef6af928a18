/*
 * copy.c
 *	  Copy the rows of a bucket, local or foreign, to another server or to a new
 *	  local bucket.
 *
 * The caller has locked every writer out, and the rows are read under a snapshot
 * taken after that. No trigger fires. Call with portable values.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/progress.h"
#include "compat.h"
#include "distribution/rewrite/rewrite_heap.h"
#include "remote/move/copy.h"
#include "util/scope.h"
#include "util/sql.h"

#define ROWS_PER_FETCH 100
#define BYTES_PER_INSERT (256 * 1024)

typedef void (*RowHandler)(TupleTableSlot *row, void *argument);

typedef struct Sender
{
	RemoteConnection *connection;
	StringInfoData insert;
	int empty_length; /* of the statement without rows */
} Sender;

typedef struct CopyReceiver
{
	RewriteHeap *writer;
	ResultRelInfo *bucket;
	EState *estate;
} CopyReceiver;

/*
 * Passes each row of the bucket to the handler. The handler runs in a memory context that lasts
 * for one row. Returns the number of rows.
 */
static int64
read_rows(Oid bucket, List *columns, RowHandler handler, void *argument)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "copied row", ALLOCSET_DEFAULT_SIZES);
	char *query = psprintf("SELECT %s FROM ONLY %s", sql_join(columns, ", "), sql_table(bucket));
	TupleTableSlot *row;
	int64 rows = 0;
	uint64 fetched;
	Scope scope = scope_enter_above_row_security();
	Portal cursor;

	/* An error is better than a row that a policy hides. */
	scope_set("row_security", "off");
	PushActiveSnapshot(GetLatestSnapshot());
	SPI_connect();
	cursor =
		SPI_cursor_open_with_args(NULL, query, 0, NULL, NULL, NULL, true, CURSOR_OPT_NO_SCROLL);
	row = MakeSingleTupleTableSlot(CreateTupleDescCopy(cursor->tupDesc), &TTSOpsHeapTuple);
	do
	{
		SPITupleTable *batch;

		SPI_cursor_fetch(cursor, true, ROWS_PER_FETCH);
		batch = SPI_tuptable;
		fetched = SPI_processed;
		for (uint64 i = 0; i < fetched; i++)
		{
			MemoryContext caller = MemoryContextSwitchTo(row_context);

			slot_getallattrs(ExecStoreHeapTuple(batch->vals[i], row, false));
			handler(row, argument);
			MemoryContextSwitchTo(caller);
			MemoryContextReset(row_context);
		}
		SPI_freetuptable(batch);
		progress_add_rows((int64) fetched);
		rows += (int64) fetched;
	} while (fetched > 0);
	ExecDropSingleTupleTableSlot(row);
	SPI_cursor_close(cursor);
	SPI_finish();
	PopActiveSnapshot();
	scope_leave(scope);
	MemoryContextDelete(row_context);
	return rows;
}

static void
flush(Sender *sender)
{
	if (sender->insert.len == sender->empty_length)
		return;
	connection_run(sender->connection, sender->insert.data);
	sender->insert.len = sender->empty_length;
}

static void
send_row(TupleTableSlot *row, void *argument)
{
	Sender *sender = argument;
	StringInfo insert = &sender->insert;

	appendStringInfoString(insert, insert->len > sender->empty_length ? ",(" : "(");
	for (int i = 0; i < row->tts_nvalid; i++)
	{
		Oid type = TupleDescAttr(row->tts_tupleDescriptor, i)->atttypid;

		if (i > 0)
			appendStringInfoChar(insert, ',');
		appendStringInfoString(insert,
							   row->tts_isnull[i]
								   ? "NULL"
								   : quote_literal_cstr(sql_value_text(row->tts_values[i], type)));
	}
	appendStringInfoChar(insert, ')');
	if (insert->len >= BYTES_PER_INSERT)
		flush(sender);
}

/*
 * Returns the number of rows. They go over the connection and not through postgres_fdw, so
 * that the table, its rows and its indexes are one transaction on the other server.
 */
int64
copy_away(Oid bucket, RemoteConnection *connection, const Remote *remote)
{
	Relation relation = table_open(bucket, NoLock);
	Sender sender = {.connection = connection};
	List *columns = NIL;
	int64 rows;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (!column->attisdropped && column->attgenerated == '\0')
			columns = lappend(columns, pstrdup(quote_identifier(NameStr(column->attname))));
	}
	table_close(relation, NoLock);

	initStringInfo(&sender.insert);
	appendStringInfo(&sender.insert, "INSERT INTO %s (%s) VALUES ", remote_qualified_name(remote),
					 sql_join(columns, ", "));
	sender.empty_length = sender.insert.len;
	rows = read_rows(bucket, columns, send_row, &sender);
	flush(&sender);
	return rows;
}

/*
 * Writes a row to the new local bucket. The rows are frozen: an older snapshot saw them on the
 * other server, and must go on doing so.
 */
static void
receive_row(TupleTableSlot *row, void *argument)
{
	CopyReceiver *receiver = argument;
	Version version = {.row = row, .live = true, .seen_by_all = true};

	/* Someone may have written to the other server directly. */
	ResetPerTupleExprContext(receiver->estate);
	ExecPartitionCheck(receiver->bucket, row, receiver->estate, true);
	HeapTupleHeaderSetXmin(&version.header, GetCurrentTransactionId());
	rewrite_heap_add(receiver->writer, &version);
}

/*
 * Copies a foreign bucket's rows to a new local one, and builds its indexes. The new bucket was
 * created just now, and so has no dropped columns.
 */
void
copy_home(Oid bucket, Oid new_bucket)
{
	Relation relation = table_open(new_bucket, NoLock);
	CopyReceiver receiver = {rewrite_heap_begin(new_bucket, RelationGetDescr(relation),
												GetAccessStrategy(BAS_BULKWRITE)),
							 makeNode(ResultRelInfo), CreateExecutorState()};
	ReindexParams params = {0};
	List *columns = NIL;

	InitResultRelInfo(receiver.bucket, relation, 0, NULL, 0);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);
		bool is_stored =
			column->attgenerated == '\0' || column->attgenerated == ATTRIBUTE_GENERATED_STORED;

		columns = lappend(columns,
						  pstrdup(is_stored ? quote_identifier(NameStr(column->attname)) : "NULL"));
	}
	read_rows(bucket, columns, receive_row, &receiver);
	FreeExecutorState(receiver.estate);
	table_close(relation, NoLock);

	rewrite_heap_end(receiver.writer);
	CommandCounterIncrement();
	compat_reindex(new_bucket, REINDEX_REL_SUPPRESS_INDEX_USE | REINDEX_REL_CHECK_CONSTRAINTS,
				   &params);
}
