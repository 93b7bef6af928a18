/*
 * store.c
 *	  Keep an operator's result in a relation, and find its rows by key.
 *
 * The last column is a hash of the row's keys, and is indexed. So keys may be
 * null, and of any number and length. A store belongs to the table's owner, as
 * ANALYZE may call functions that they chose.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "capture/log.h"
#include "catalog/workspace.h"
#include "compat.h"
#include "incremental/store.h"

static char *
store_name(Oid table, const Operator *op)
{
	return psprintf("distbucket_store_%u_%d", table, op->number);
}

/* Returns false if one is missing. */
bool
store_find_all(Circuit *circuit, Oid table)
{
	ListCell *cell;

	foreach(cell, circuit->operators)
	{
		Operator *op = lfirst(cell);

		if (circuit_has_store(op) && !OidIsValid(op->store = workspace_find(store_name(table, op))))
			return false;
	}
	return true;
}

void
store_drop_all(Oid table)
{
	ListCell *cell;

	foreach(cell, workspace_list(table))
	{
		if (lfirst_oid(cell) != log_find(table))
			workspace_drop(lfirst_oid(cell));
	}
}

/* Replaces the table's stores with empty ones, which have no indexes yet. */
void
store_create_all(Circuit *circuit, Oid table)
{
	ListCell *cell;

	store_drop_all(table);
	foreach(cell, circuit->operators)
	{
		Operator *op = lfirst(cell);

		if (circuit_has_store(op))
			op->store =
				workspace_create(store_name(table, op),
								 batch_type_with_number(op->type, "key_hash"), GetUserId(), table);
	}
}

StoreUpdate *
store_begin(const Operator *op)
{
	StoreUpdate *update = palloc0(sizeof(StoreUpdate));
	int index = 0;
	ListCell *cell;

	update->op = op;
	update->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "stored row", ALLOCSET_DEFAULT_SIZES);
	update->difference = difference_begin(op->type);
	update->relation = table_open(op->store, RowExclusiveLock);
	update->slot = table_slot_create(update->relation, NULL);
	foreach(cell, op->keys)
	{
		Form_pg_attribute column =
			TupleDescAttr(op->type, ((OperatorKey *) lfirst(cell))->column - 1);

		update->keys[index++] = (StoreKey){
			column, lookup_type_cache(column->atttypid,
									  TYPECACHE_EQ_OPR_FINFO | TYPECACHE_HASH_EXTENDED_PROC_FINFO)};
	}
	return update;
}

/* The keys are the row's only columns, or else are where the operator has them. */
static int64
hash_keys(const StoreUpdate *update, const TupleTableSlot *row, bool keys_only)
{
	uint64 hash = 0;

	for (int i = 0; i < list_length(update->op->keys); i++)
	{
		const StoreKey *key = &update->keys[i];
		int place = keys_only ? i : key->column->attnum - 1;
		uint64 part = 0;

		if (!row->tts_isnull[place] && OidIsValid(key->type->hash_extended_proc))
			part = DatumGetUInt64(FunctionCall2Coll(&key->type->hash_extended_proc_finfo,
													key->column->attcollation,
													row->tts_values[place], UInt64GetDatum(0)));
		hash = hash_combine64(hash, part);
	}
	return (int64) hash;
}

static bool
has_keys(const StoreUpdate *update, const TupleTableSlot *row, const TupleTableSlot *keys)
{
	for (int i = 0; i < list_length(update->op->keys); i++)
	{
		const StoreKey *key = &update->keys[i];
		int place = key->column->attnum - 1;

		if (row->tts_isnull[place] != keys->tts_isnull[i] ||
			(!keys->tts_isnull[i] &&
			 !DatumGetBool(FunctionCall2Coll(&key->type->eq_opr_finfo, key->column->attcollation,
											 row->tts_values[place], keys->tts_values[i]))))
			return false;
	}
	return true;
}

/* Takes the row in the update's slot, if it has these keys or there are none. */
static void
take_row(StoreUpdate *update, const TupleTableSlot *keys)
{
	MemoryContext caller = MemoryContextSwitchTo(update->row_context);
	TupleTableSlot *row = update->slot;

	CHECK_FOR_INTERRUPTS();
	slot_getallattrs(row);
	if (keys == NULL || has_keys(update, row, keys))
	{
		difference_add_stored(update->difference, row, update->op->store, &row->tts_tid);
		if (update->fetched != NULL)
			batch_add(row, update->fetched);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(update->row_context);
}

void
store_fetch_all(StoreUpdate *update)
{
	TableScanDesc scan = table_beginscan(update->relation, GetActiveSnapshot(), 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, update->slot))
		take_row(update, NULL);
	table_endscan(scan);
}

static void
open_hash_index(StoreUpdate *update)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(update->relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (update->index == NULL && index->rd_index->indkey.values[0] > update->op->type->natts)
			update->index = index;
		else
			index_close(index, NoLock);
	}
	if (update->index == NULL)
		elog(ERROR, "store \"%s\" has no index", RelationGetRelationName(update->relation));
	update->scan = compat_begin_index_scan(update->relation, update->index, GetActiveSnapshot());
}

/* No key may be fetched twice. */
void
store_fetch_key(StoreUpdate *update, TupleTableSlot *key)
{
	int64 hash = hash_keys(update, key, true);
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(update));
	ScanKeyData condition;

	if (update->scan == NULL)
		open_hash_index(update);
	ScanKeyInit(&condition, 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(hash));
	index_rescan(update->scan, &condition, 1, NULL, 0);
	while (index_getnext_slot(update->scan, ForwardScanDirection, update->slot))
		take_row(update, key);
	MemoryContextSwitchTo(caller);
}

static void
delete_rows(StoreUpdate *update, Batch *changes)
{
	ItemPointerData place;
	Oid store;

	while (difference_next_delete(update->difference, &store, &place))
	{
		if (changes != NULL)
		{
			if (!table_tuple_fetch_row_version(update->relation, &place, SnapshotAny, update->slot))
				elog(ERROR, "a row of store \"%s\" is gone",
					 RelationGetRelationName(update->relation));
			batch_add_change(changes, update->slot, -1);
		}
		simple_heap_delete(update->relation, &place);
	}
}

static void
insert_rows(StoreUpdate *update, Batch *changes)
{
	TupleDesc type = RelationGetDescr(update->relation);
	TupleTableSlot *row = MakeSingleTupleTableSlot(update->op->type, &TTSOpsMinimalTuple);
	CatalogIndexState indexes = CatalogOpenIndexes(update->relation);
	Datum *values = palloc(type->natts * sizeof(Datum));
	bool *nulls = palloc0(type->natts * sizeof(bool));
	int width = type->natts - 1;

	while (tuplestore_gettupleslot(update->difference->inserts, true, false, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(update->row_context);

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		memcpy(values, row->tts_values, width * sizeof(Datum));
		memcpy(nulls, row->tts_isnull, width * sizeof(bool));
		values[width] = Int64GetDatum(hash_keys(update, row, false));
		CatalogTupleInsertWithInfo(update->relation, heap_form_tuple(type, values, nulls), indexes);
		if (changes != NULL)
			batch_add_change(changes, row, 1);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(update->row_context);
	}
	CatalogCloseIndexes(indexes);
	ExecDropSingleTupleTableSlot(row);
}

/* Ends the update. Returns the changes, if there are any and there is a pool for them. */
Batch *
store_write(StoreUpdate *update, BatchPool *pool)
{
	Difference *difference = update->difference;
	Batch *changes = NULL;

	if (update->scan != NULL)
	{
		index_endscan(update->scan);
		index_close(update->index, NoLock);
	}
	difference_compute(difference);
	if (pool != NULL && difference->delete_count + tuplestore_tuple_count(difference->inserts) > 0)
		changes = batch_create_changes(pool, update->op->type);
	delete_rows(update, changes);
	insert_rows(update, changes);

	difference_end(difference);
	ExecDropSingleTupleTableSlot(update->slot);
	table_close(update->relation, NoLock);
	MemoryContextDelete(update->row_context);
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
	return changes;
}
