/*
 * position.c
 *	  Read and write distbucket.log_positions.
 *
 * A position is a snapshot: the entries that it could see have been applied. Any
 * mark that only grows, such as a time or a number, would skip a transaction that
 * wrote early and committed late. A refresh may also see some of its own
 * transaction's writes and not others, which the command tells apart.
 *
 * Whoever writes a table's positions holds its refresh lock, or a stronger lock
 * on the table. Reads see the latest commit at any isolation level.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "lib/qunique.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/xid8.h"

#include "capture/position.h"
#include "catalog/state_access.h"
#include "compat.h"

/* In the stored array of column numbers, this stands for Position.tids. */
#define STORED_TIDS 0

enum
{
	POSITION_TABLE,
	POSITION_SOURCE,
	POSITION_SOURCE_COLUMNS,
	POSITION_VALID,
	POSITION_STAMP,
	POSITION_HORIZON,
	POSITION_RUNNING,
	POSITION_OWN_XID,
	POSITION_OWN_COMMAND,
	POSITION_COLUMNS
};

/* Begins a scan of the positions of a table in a source. InvalidOid matches any. */
static StateScan
open_positions(LOCKMODE lock, Oid table, Oid source)
{
	ScanKeyData key;

	ScanKeyInit(&key, POSITION_SOURCE + 1, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(source));
	return state_scan_open("log_positions", lock, NULL, table, OidIsValid(source) ? &key : NULL);
}

static Position *
from_row(HeapTuple tuple, TupleDesc type)
{
	Position *position = palloc0(sizeof(Position));
	Datum values[POSITION_COLUMNS];
	bool nulls[POSITION_COLUMNS];
	ArrayType *array;

	heap_deform_tuple(tuple, type, values, nulls);
	position->table = DatumGetObjectId(values[POSITION_TABLE]);
	position->source = DatumGetObjectId(values[POSITION_SOURCE]);
	position->valid = DatumGetBool(values[POSITION_VALID]);
	position->stamp = DatumGetUInt64(values[POSITION_STAMP]);
	position->horizon = DatumGetFullTransactionId(values[POSITION_HORIZON]);
	position->own_xid = DatumGetFullTransactionId(values[POSITION_OWN_XID]);
	position->own_command = DatumGetCommandId(values[POSITION_OWN_COMMAND]);

	array = DatumGetArrayTypePCopy(values[POSITION_RUNNING]);
	position->running = (FullTransactionId *) ARR_DATA_PTR(array);
	position->running_count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));

	array = DatumGetArrayTypeP(values[POSITION_SOURCE_COLUMNS]);
	for (int i = 0; i < ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)); i++)
		position->columns = bms_add_member(position->columns, ((int16 *) ARR_DATA_PTR(array))[i]);
	position->tids = bms_is_member(STORED_TIDS, position->columns);
	position->columns = bms_del_member(position->columns, STORED_TIDS);
	return position;
}

static List *
read_positions(Oid table, Oid source)
{
	StateScan rows = open_positions(AccessShareLock, table, source);
	List *positions = NIL;
	HeapTuple tuple;

	while ((tuple = state_scan_next(&rows)) != NULL)
		positions = lappend(positions, from_row(tuple, rows.type));
	state_scan_close(&rows);
	return positions;
}

/* Returns a table's positions, or for InvalidOid those of all tables. */
List *
position_list_of_table(Oid table)
{
	return read_positions(table, InvalidOid);
}

List *
position_list_of_source(Oid source)
{
	return read_positions(InvalidOid, source);
}

/* Returns the columns that any reader needs, and sets *tids if one needs TIDs. */
Bitmapset *
position_columns(Oid source, bool *tids)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, position_list_of_source(source))
	{
		columns = bms_add_members(columns, ((Position *) lfirst(cell))->columns);
		*tids |= ((Position *) lfirst(cell))->tids;
	}
	return columns;
}

void
position_write(const Position *position)
{
	StateScan rows = open_positions(RowExclusiveLock, position->table, position->source);
	ArrayBuildState *columns = initArrayResult(INT2OID, CurrentMemoryContext, false);
	ArrayBuildState *running = initArrayResult(XID8OID, CurrentMemoryContext, false);
	bool nulls[POSITION_COLUMNS] = {0};
	int column = -1;

	if (position->tids)
		accumArrayResult(columns, Int16GetDatum(STORED_TIDS), false, INT2OID, CurrentMemoryContext);
	while ((column = bms_next_member(position->columns, column)) >= 0)
		accumArrayResult(columns, Int16GetDatum(column), false, INT2OID, CurrentMemoryContext);
	for (int i = 0; i < position->running_count; i++)
		accumArrayResult(running, FullTransactionIdGetDatum(position->running[i]), false, XID8OID,
						 CurrentMemoryContext);
	state_scan_put(&rows,
				   (Datum[POSITION_COLUMNS]){
					   [POSITION_TABLE] = ObjectIdGetDatum(position->table),
					   [POSITION_SOURCE] = ObjectIdGetDatum(position->source),
					   [POSITION_SOURCE_COLUMNS] = makeArrayResult(columns, CurrentMemoryContext),
					   [POSITION_VALID] = BoolGetDatum(position->valid),
					   [POSITION_STAMP] = UInt64GetDatum(position->stamp),
					   [POSITION_HORIZON] = FullTransactionIdGetDatum(position->horizon),
					   [POSITION_RUNNING] = makeArrayResult(running, CurrentMemoryContext),
					   [POSITION_OWN_XID] = FullTransactionIdGetDatum(position->own_xid),
					   [POSITION_OWN_COMMAND] = CommandIdGetDatum(position->own_command),
				   },
				   nulls);
	state_scan_close(&rows);
}

void
position_delete(const Position *position)
{
	StateScan rows = open_positions(RowExclusiveLock, position->table, position->source);

	state_scan_delete(&rows);
	state_scan_close(&rows);
}

Position *
position_copy(const Position *position)
{
	Position *copy = palloc(sizeof(Position));
	Size size = position->running_count * sizeof(FullTransactionId);

	*copy = *position;
	copy->columns = bms_copy(position->columns);
	copy->running = memcpy(palloc(size), position->running, size);
	return copy;
}

static int
compare_xids(const void *a, const void *b)
{
	FullTransactionId left = *(const FullTransactionId *) a;
	FullTransactionId right = *(const FullTransactionId *) b;

	return FullTransactionIdFollows(left, right) - FullTransactionIdPrecedes(left, right);
}

/* Widens an XID. None in a live snapshot is as much as half an epoch away from the next. */
static FullTransactionId
with_epoch(TransactionId xid, FullTransactionId next)
{
	return FullTransactionIdFromU64(U64FromFullTransactionId(next) +
									(int32) (xid - XidFromFullTransactionId(next)));
}

/*
 * Sets the position to the snapshot, in memory only. If the transaction has no XID yet, the
 * position will not know its later writes for its own.
 */
void
position_set(Position *position, Snapshot snapshot)
{
	FullTransactionId next = ReadNextFullTransactionId();

	position->own_xid = GetTopFullTransactionIdIfAny();
	position->own_command = snapshot->curcid;
	position->horizon = with_epoch(snapshot->xmax, next);
	position->running_count = (int) snapshot->xcnt;
	position->running = palloc(snapshot->xcnt * sizeof(FullTransactionId));
	for (int i = 0; i < position->running_count; i++)
		position->running[i] = with_epoch(snapshot->xip[i], next);
	qsort(position->running, position->running_count, sizeof(FullTransactionId), compare_xids);
}

/* Does what position_set() does, for a position that is to be stored. Assigns an XID. */
void
position_move(Position *position, Snapshot snapshot)
{
	(void) GetTopFullTransactionId();
	position_set(position, snapshot);
}

/* Does the position's snapshot see what a command did, provided that it is not rolled back? */
bool
position_sees(const Position *position, FullTransactionId xid, CommandId command)
{
	if (FullTransactionIdEquals(xid, position->own_xid))
		return command < position->own_command;
	return FullTransactionIdPrecedes(xid, position->horizon) &&
		   bsearch(&xid, position->running, position->running_count, sizeof(FullTransactionId),
				   compare_xids) == NULL;
}

/* Returns the running and the own transactions of two positions, in order and each once. */
FullTransactionId *
position_named_xids(const Position *a, const Position *b, int *count)
{
	const Position *both[] = {a, b};
	FullTransactionId *xids =
		palloc((a->running_count + b->running_count + lengthof(both)) * sizeof(FullTransactionId));
	int total = 0;

	for (size_t i = 0; i < lengthof(both); i++)
	{
		for (int j = 0; j < both[i]->running_count; j++)
			xids[total++] = both[i]->running[j];
		if (FullTransactionIdIsValid(both[i]->own_xid))
			xids[total++] = both[i]->own_xid;
	}
	qsort(xids, total, sizeof(FullTransactionId), compare_xids);
	*count = (int) qunique(xids, total, sizeof(FullTransactionId), compare_xids);
	return xids;
}
