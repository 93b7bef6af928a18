/*
 * store.c
 *	  Keep an operator's result in a relation, and find its rows by key.
 *
 * The last column is a hash of the row's keys, and is indexed. So keys may be
 * null, and of any number and length. A store belongs to the table's owner, as
 * ANALYZE may call functions that they chose.
 *
 * The store of an aggregate with nothing hidden, such as count(*) for each key, would be a
 * copy of the materialized table. So the table is read in its place, if the refresh offers
 * it. It is not written here: the delta goes to it as any other does.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "capture/log.h"
#include "catalog/internal_relation.h"
#include "compat.h"
#include "ivm/circuit/index_advice.h"
#include "ivm/circuit/key_types.h"
#include "ivm/exec/store.h"
#include "query/rows_read.h"

static InternalRelationName
store_name(Oid table, const Operator *op)
{
	return (InternalRelationName){INTERNAL_STORE, table, op->number};
}

/* Would the result's store have just the table's rows, with keys that their bytes can find? */
bool
store_is_like_table(const Circuit *circuit)
{
	const Operator *result = circuit->result;
	ListCell *cell;

	if (!circuit_has_store(result) || !result->routine->has_unique_keys ||
		result->hidden_columns > 0)
		return false;
	foreach(cell, result->keys)
	{
		const OperatorKey *key = lfirst(cell);

		if (key->column != foreach_current_index(cell) + 1 ||
			!key_types_has_equalimage((Node *) key->expression))
			return false;
	}
	return true;
}

static bool
needs_store(const CircuitState *state, const Operator *op)
{
	return circuit_has_store(op) &&
		   (op != state->circuit->result || !OidIsValid(state->table_as_store.table));
}

/*
 * Finds the table's stores. Returns false if one is missing, or its index is. A store that
 * exists is used even where the table could serve, so that it never falls behind.
 */
bool
store_find_all(CircuitState *state, Oid table)
{
	ListCell *cell;

	foreach(cell, state->circuit->operators)
	{
		const Operator *op = lfirst(cell);
		OperatorState *own = circuit_state_of(state, op);

		if (!circuit_has_store(op))
			continue;
		own->store = internal_relation_find(store_name(table, op));
		if (OidIsValid(own->store)
				? !index_advice_has_index(own->store, list_make1_int(op->type->natts + 1))
				: needs_store(state, op))
			return false;
	}
	return true;
}

void
store_drop_all(Oid table)
{
	ListCell *cell;

	foreach(cell, internal_relation_list(table))
	{
		if (lfirst_oid(cell) != log_find(table))
			internal_relation_drop(lfirst_oid(cell));
	}
}

/* Replaces the table's stores with empty ones, which have no indexes yet. */
void
store_create_all(CircuitState *state, Oid table)
{
	ListCell *cell;

	store_drop_all(table);
	foreach(cell, state->circuit->operators)
	{
		const Operator *op = lfirst(cell);
		OperatorState *own = circuit_state_of(state, op);

		own->store = InvalidOid;
		if (needs_store(state, op))
			own->store = internal_relation_create_sparse(
				store_name(table, op), delta_type_with(op->type, "key_hash", INT8OID), GetUserId(),
				table, op->routine->fillfactor);
	}
}

/* Opens the operator's store. In an incremental refresh, what is written makes up a delta. */
StoreUpdate *
store_begin(const OperatorState *state)
{
	const Operator *op = state->op;
	StoreUpdate *update = palloc0(sizeof(StoreUpdate));
	int index = 0;
	ListCell *cell;

	update->op = op;
	update->mode = state->parent->mode;
	if (update->mode == CIRCUIT_STEP)
		update->delta = delta_create(state->parent->pool, op->type);
	update->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "stored row", ALLOCSET_DEFAULT_SIZES);
	update->difference = difference_begin(op->type);
	if (OidIsValid(state->store))
	{
		update->relation = table_open(state->store, RowExclusiveLock);
		update->indexes = CatalogOpenIndexes(update->relation);
	}
	else
	{
		Assert(update->mode == CIRCUIT_STEP && !needs_store(state->parent, op));
		update->table = &state->parent->table_as_store;
		update->relation = table_open(update->table->table, AccessShareLock);
	}
	update->slot = table_slot_create(update->relation, NULL);
	foreach(cell, op->keys)
	{
		Form_pg_attribute column =
			TupleDescAttr(op->type, ((const OperatorKey *) lfirst(cell))->column - 1);

		update->keys[index++] = (StoreKey){
			column,
			lookup_type_cache(column->atttypid,
							  TYPECACHE_EQ_OPR_FINFO | TYPECACHE_HASH_EXTENDED_PROC_FINFO),
			key_types_has_equalimage((Node *) ((const OperatorKey *) lfirst(cell))->expression)};
	}
	return update;
}

/* Hashes the keys, which are the row's first columns, or else are where the operator has them. */
static int64
hash_keys(const StoreUpdate *update, const TupleTableSlot *row, bool keys_first)
{
	uint64 hash = 0;

	for (int i = 0; i < list_length(update->op->keys); i++)
	{
		const StoreKey *key = &update->keys[i];
		int column = keys_first ? i : key->column->attnum - 1;
		uint64 part = 0;

		if (!row->tts_isnull[column] && OidIsValid(key->type->hash_extended_proc))
			part = DatumGetUInt64(FunctionCall2Coll(&key->type->hash_extended_proc_finfo,
													key->column->attcollation,
													row->tts_values[column], UInt64GetDatum(0)));
		else if (!row->tts_isnull[column] && key->has_equalimage)
			part = datum_image_hash(row->tts_values[column], key->column->attbyval,
									key->column->attlen);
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
		int column = key->column->attnum - 1;

		if (row->tts_isnull[column] != keys->tts_isnull[i] ||
			(!keys->tts_isnull[i] &&
			 !DatumGetBool(FunctionCall2Coll(&key->type->eq_opr_finfo, key->column->attcollation,
											 row->tts_values[column], keys->tts_values[i]))))
			return false;
	}
	return true;
}

/* Fetches a row that was found into the difference. */
void
store_fetch_row(StoreUpdate *update, TupleTableSlot *stored)
{
	MemoryContext caller = MemoryContextSwitchTo(update->row_context);

	CHECK_FOR_INTERRUPTS();
	slot_getallattrs(stored);
	difference_add_stored(update->difference, stored, RelationGetRelid(update->relation),
						  &stored->tts_tid);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(update->row_context);
}

void
store_fetch_all(StoreUpdate *update)
{
	TableScanDesc scan = table_beginscan(update->relation, GetActiveSnapshot(), 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, update->slot))
	{
		rows_read_total++;
		store_fetch_row(update, update->slot);
	}
	table_endscan(scan);
}

static void
open_hash_index(StoreUpdate *update)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(update->relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool fits = update->table != NULL
						? lfirst_oid(cell) == update->table->index
						: index->rd_index->indkey.values[0] > update->op->type->natts;

		if (update->index == NULL && index->rd_index->indisvalid && fits)
			update->index = index;
		else
			index_close(index, NoLock);
	}
	if (update->index == NULL)
		elog(ERROR, "store \"%s\" has no index", RelationGetRelationName(update->relation));
	update->scan = compat_begin_index_scan(update->relation, update->index, GetActiveSnapshot());
}

/* Returns the next row that has the keys of the latest store_find(), or NULL. */
TupleTableSlot *
store_find_next(StoreUpdate *update, const TupleTableSlot *key)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(update));
	bool found = false;

	while (!found && index_getnext_slot(update->scan, ForwardScanDirection, update->slot))
	{
		MemoryContextSwitchTo(update->row_context);
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(update->slot);
		rows_read_total++;
		found = has_keys(update, update->slot, key);
		MemoryContextSwitchTo(GetMemoryChunkContext(update));
		MemoryContextReset(update->row_context);
	}
	MemoryContextSwitchTo(caller);
	return found ? update->slot : NULL;
}

/*
 * Returns the first stored row that has the keys with which "key" begins, or NULL. It
 * lasts until the next search. No key may be searched for twice.
 */
TupleTableSlot *
store_find(StoreUpdate *update, const TupleTableSlot *key)
{
	int64 hash = update->table != NULL ? tuple_bytes_hash_row(key, update->table->hashed)
									   : hash_keys(update, key, true);
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(update));
	ScanKeyData condition;

	if (update->scan == NULL)
		open_hash_index(update);
	ScanKeyInit(&condition, 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(hash));
	index_rescan(update->scan, &condition, 1, NULL, 0);
	MemoryContextSwitchTo(caller);
	return store_find_next(update, key);
}

void
store_fetch_key(StoreUpdate *update, const TupleTableSlot *key)
{
	for (TupleTableSlot *row = store_find(update, key); row; row = store_find_next(update, key))
		store_fetch_row(update, row);
}

static HeapTuple
make_tuple(const StoreUpdate *update, const TupleTableSlot *row)
{
	int width = update->op->type->natts;
	Datum *values = palloc((width + 1) * sizeof(Datum));
	bool *nulls = palloc0((width + 1) * sizeof(bool));

	memcpy(values, row->tts_values, width * sizeof(Datum));
	memcpy(nulls, row->tts_isnull, width * sizeof(bool));
	values[width] = Int64GetDatum(hash_keys(update, row, false));
	return heap_form_tuple(RelationGetDescr(update->relation), values, nulls);
}

static void
write_row(StoreUpdate *update, TupleTableSlot *stored, const TupleTableSlot *row)
{
	if (stored == NULL && row != NULL)
		CatalogTupleInsertWithInfo(update->relation, make_tuple(update, row), update->indexes);
	else if (stored != NULL && row == NULL)
		simple_heap_delete(update->relation, &stored->tts_tid);
	else if (stored != NULL)
		CatalogTupleUpdateWithInfo(update->relation, &stored->tts_tid, make_tuple(update, row),
								   update->indexes);
}

/* Puts the row in place of one that was found. Either may be NULL. */
void
store_replace(StoreUpdate *update, TupleTableSlot *stored, TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(update->row_context);
	TupleDesc type = update->op->type;
	int identical =
		stored != NULL && row != NULL ? tuple_bytes_count_identical(type, stored, row) : -1;

	CHECK_FOR_INTERRUPTS();
	if (update->mode == CIRCUIT_STEP && identical < type->natts - update->op->hidden_columns)
	{
		if (stored != NULL)
			delta_add_weighted(update->delta, stored, -1);
		if (row != NULL)
			delta_add_weighted(update->delta, row, 1);
	}

	if (update->table == NULL && identical < type->natts)
		write_row(update, stored, row);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(update->row_context);
}

/* Deletes a stored row, which is read only if a delta needs it. */
static void
delete_at(StoreUpdate *update, ItemPointer tid)
{
	if (update->mode == CIRCUIT_FILL)
		simple_heap_delete(update->relation, tid);
	else if (table_tuple_fetch_row_version(update->relation, tid, SnapshotAny, update->slot))
		store_replace(update, update->slot, NULL);
	else
		elog(ERROR, "a row of store \"%s\" is gone", RelationGetRelationName(update->relation));
}

/* Writes the difference. Returns the delta, or NULL if it is empty or this is a full refresh. */
Delta *
store_end(StoreUpdate *update)
{
	TupleTableSlot *row = MakeSingleTupleTableSlot(update->op->type, &TTSOpsMinimalTuple);
	ItemPointerData tid;
	Oid store;

	if (update->scan != NULL)
	{
		index_endscan(update->scan);
		index_close(update->index, NoLock);
	}
	difference_compute(update->difference);
	while (difference_next_delete(update->difference, &store, &tid))
		delete_at(update, &tid);
	while (tuplestore_gettupleslot(update->difference->inserts, true, false, row))
	{
		slot_getallattrs(row);
		store_replace(update, NULL, row);
	}

	difference_end(update->difference);
	ExecDropSingleTupleTableSlot(row);
	ExecDropSingleTupleTableSlot(update->slot);
	if (update->indexes != NULL)
		CatalogCloseIndexes(update->indexes);
	table_close(update->relation, NoLock);
	MemoryContextDelete(update->row_context);
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
	return update->mode == CIRCUIT_STEP && tuplestore_tuple_count(update->delta->rows) > 0
			   ? update->delta
			   : NULL;
}
