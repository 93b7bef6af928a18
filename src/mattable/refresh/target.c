/*
 * target.c
 *	  Turn the delta of a query's result into a difference to its table.
 *
 * The table has no hidden columns and needs no key. Its rows are found by an
 * index on a hash of their bytes, under the active snapshot. The caller holds the
 * refresh lock, so nobody else writes to the table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "catalog/pg_opfamily.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "compat.h"
#include "distribution/rewrite/move.h"
#include "distribution/scheme/partition_values.h"
#include "mattable/refresh/target.h"
#include "query/query.h"
#include "util/sql.h"

#define ROW_HASH "row_hash"

typedef struct TargetLeaf
{
	Oid id;
	Relation relation;
	TupleTableSlot *slot;
	Relation index; /* NULL for a table without columns */
	int hashed;
} TargetLeaf;

typedef struct TargetSearch
{
	const Layout *layout;
	Difference *difference;
	Router *router;
	HTAB *leaves; /* those that are open */
	MemoryContext context;
	IndexScanDesc scan; /* on the latest leaf only, as it pins buffers */
} TargetSearch;

/* Returns how many of the table's first columns the index hashes; 0 if it is some other index. */
static int
hashed_columns(Relation index)
{
	List *expressions = RelationGetIndexExpressions(index);
	const FuncExpr *call = expressions != NIL ? linitial(expressions) : NULL;
	ListCell *cell;

	if (call == NULL || !IsA(call, FuncExpr) || !index->rd_index->indisvalid ||
		index->rd_index->indkey.values[0] != 0 || index->rd_opfamily[0] != INTEGER_BTREE_FAM_OID ||
		RelationGetIndexPredicate(index) != NIL ||
		get_func_namespace(call->funcid) != get_namespace_oid(EXTENSION_NAME, false) ||
		strcmp(get_func_name(call->funcid), ROW_HASH) != 0)
		return 0;
	foreach(cell, call->args)
	{
		const Var *column = lfirst(cell);

		if (!IsA(column, Var) || column->varattno != foreach_current_index(cell) + 1)
			return 0;
	}
	return list_length(call->args);
}

/* Opens the table's row_hash() index, or returns NULL. */
static Relation
open_hash_index(Relation table)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (hashed_columns(index) > 0)
			return index;
		index_close(index, NoLock);
	}
	return NULL;
}

static bool
has_hash_index(Oid table)
{
	Relation relation = table_open(table, AccessShareLock);
	Relation index = open_hash_index(relation);

	if (index != NULL)
		index_close(index, NoLock);
	table_close(relation, NoLock);
	return index != NULL;
}

/*
 * Creates the row_hash() index by which a refresh finds the rows to delete, if it is missing.
 * Columns added later need no new index, because each match is rechecked against the whole row.
 */
void
target_create_index(Oid table)
{
	TupleDesc type = query_row_type(table);
	List *columns = NIL;

	if (type->natts == 0 || has_hash_index(table))
		return;
	for (int i = 0; i < Min(type->natts, FUNC_MAX_ARGS); i++)
		columns =
			lappend(columns, pstrdup(quote_identifier(NameStr(TupleDescAttr(type, i)->attname))));
	sql_run("CREATE INDEX ON %s (distbucket." ROW_HASH "(%s))", sql_table(table),
			sql_join(columns, ", "));
}

static TargetLeaf *
open_leaf(TargetSearch *search, Oid id)
{
	bool is_open;
	TargetLeaf *leaf = hash_search(search->leaves, &id, HASH_ENTER, &is_open);
	MemoryContext caller;

	if (is_open)
		return leaf;
	caller = MemoryContextSwitchTo(search->context);
	leaf->relation = table_open(id, AccessShareLock);
	leaf->slot = table_slot_create(leaf->relation, NULL);
	leaf->index = open_hash_index(leaf->relation);
	leaf->hashed = leaf->index != NULL ? hashed_columns(leaf->index) : 0;
	MemoryContextSwitchTo(caller);
	return leaf;
}

static void
close_leaves(TargetSearch *search)
{
	HASH_SEQ_STATUS status;
	TargetLeaf *leaf;

	if (search->scan != NULL)
		index_endscan(search->scan);
	hash_seq_init(&status, search->leaves);
	while ((leaf = hash_seq_search(&status)) != NULL)
	{
		ExecDropSingleTupleTableSlot(leaf->slot);
		if (leaf->index != NULL)
			index_close(leaf->index, NoLock);
		table_close(leaf->relation, NoLock);
	}
	hash_destroy(search->leaves);
}

/* Has the row in the leaf's slot deleted if it is a copy of the given one. */
static bool
take_if_identical(TargetSearch *search, TargetLeaf *leaf, const TupleTableSlot *row)
{
	TupleDesc type = search->difference->row_type;

	CHECK_FOR_INTERRUPTS();
	slot_getallattrs(leaf->slot);
	if (tuple_bytes_count_identical(type, leaf->slot, row) < type->natts)
		return false;
	difference_add_delete(search->difference, leaf->id, &leaf->slot->tts_tid);
	return true;
}

/* These two have up to so many copies of the row deleted, and return how many are still wanted. */
static int64
search_index(TargetSearch *search, TargetLeaf *leaf, const TupleTableSlot *row, int64 wanted)
{
	int64 hash = tuple_bytes_hash_row(row, leaf->hashed);
	MemoryContext caller = MemoryContextSwitchTo(search->context);
	ScanKeyData condition;

	if (search->scan == NULL || search->scan->indexRelation != leaf->index)
	{
		if (search->scan != NULL)
			index_endscan(search->scan);
		search->scan = compat_begin_index_scan(leaf->relation, leaf->index, GetActiveSnapshot());
	}
	ScanKeyInit(&condition, 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(hash));
	index_rescan(search->scan, &condition, 1, NULL, 0);
	while (wanted > 0 && index_getnext_slot(search->scan, ForwardScanDirection, leaf->slot))
		wanted -= take_if_identical(search, leaf, row);
	ExecClearTuple(leaf->slot);
	MemoryContextSwitchTo(caller);
	return wanted;
}

static int64
search_table(TargetSearch *search, TargetLeaf *leaf, const TupleTableSlot *row, int64 wanted)
{
	TableScanDesc scan = table_beginscan(leaf->relation, GetActiveSnapshot(), 0, NULL);

	while (wanted > 0 && table_scan_getnextslot(scan, ForwardScanDirection, leaf->slot))
		wanted -= take_if_identical(search, leaf, row);
	ExecClearTuple(leaf->slot);
	table_endscan(scan);
	return wanted;
}

/* Under ROUND ROBIN, a row can be in any bucket of its partition. */
static List *
possible_leaves(TargetSearch *search, TupleTableSlot *row)
{
	const Layout *layout = search->layout;
	Oid path[PARTITION_MAX_KEYS + 1];
	PartitionValues label;

	if (layout->definition->distribution.scheme != SCHEME_ROUND_ROBIN)
		return list_make1_oid(move_route(search->router, row));
	partition_values_from_row(layout, row, &label);
	return layout_leaves(path[partition_values_find(layout, &label, path)], AccessShareLock);
}

/* Adds a row of the delta. Returns false if the table has fewer copies than are to be deleted. */
static bool
add_change(TargetSearch *search, TupleTableSlot *row, int64 weight)
{
	ListCell *cell;

	for (; weight > 0; weight--)
	{
		CHECK_FOR_INTERRUPTS();
		difference_add_new(row, search->difference);
	}
	if (weight == 0)
		return true;
	foreach(cell, possible_leaves(search, row))
	{
		TargetLeaf *leaf = open_leaf(search, lfirst_oid(cell));

		weight = -(leaf->index != NULL ? search_index : search_table)(search, leaf, row, -weight);
		if (weight == 0)
			break;
	}
	return weight == 0;
}

/*
 * Returns the difference that applies a consolidated delta to the table. Returns NULL if the table
 * lacks a row that is to be deleted, as it may if a function is not as immutable as it claims.
 */
Difference *
target_difference(const Layout *layout, Delta *delta)
{
	HASHCTL by_oid = {
		.keysize = sizeof(Oid), .entrysize = sizeof(TargetLeaf), .hcxt = CurrentMemoryContext};
	TargetSearch search = {
		.layout = layout,
		.difference = difference_begin(query_row_type(layout->table)),
		.router = move_begin_routing(layout->table),
		.leaves = hash_create("open leaves", 16, &by_oid, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
		.context = CurrentMemoryContext};
	TupleTableSlot *row = MakeSingleTupleTableSlot(delta->type, &TTSOpsMinimalTuple);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "changed row", ALLOCSET_DEFAULT_SIZES);
	bool complete = true;

	while (complete && tuplestore_gettupleslot(delta->rows, true, false, row))
	{
		MemoryContextSwitchTo(row_context);
		slot_getallattrs(row);
		complete = add_change(&search, row, DatumGetInt64(row->tts_values[delta->type->natts - 1]));
		MemoryContextSwitchTo(search.context);
		MemoryContextReset(row_context);
	}
	MemoryContextDelete(row_context);
	ExecDropSingleTupleTableSlot(row);
	close_leaves(&search);
	move_end_routing(search.router);

	difference_compute(search.difference);
	if (complete)
		return search.difference;
	difference_end(search.difference);
	return NULL;
}
