/*
 * target.c
 *	  Turn the delta of a query's result into a difference to its table.
 *
 * The table has no hidden columns and needs no key. Its rows are found by its
 * row index (see row_index.c), under the active snapshot. The caller holds the
 * refresh lock, so nobody else writes to the table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "distribution/rewrite/move.h"
#include "distribution/scheme/partition_values.h"
#include "ivm/exec/store.h"
#include "mattable/apply/row_index.h"
#include "mattable/refresh/target.h"
#include "query/query.h"
#include "query/rows_read.h"

/* A lookup that passes over more rows than this shows that the index's key no longer holds. */
#define MAX_ROWS_WITH_KEY 32

typedef struct TargetLeaf
{
	Oid id;
	Relation relation;
	TupleTableSlot *slot;
	Relation index; /* NULL for a table without columns */
	List *hashed;
} TargetLeaf;

typedef struct TargetSearch
{
	const Layout *layout;
	Difference *difference;
	Router *router;
	HTAB *leaves; /* those that are open */
	MemoryContext context;
	IndexScanDesc scan; /* on the latest leaf only, as it pins buffers */
	int64 patience;		/* how many other rows one lookup may pass over */
	bool ran_out_of_patience;
} TargetSearch;

/* Is the table a single heap, whose rows are sure to be the ones that a refresh has written? */
static bool
holds_rows_as_written(Oid table)
{
	Relation relation = table_open(table, AccessShareLock);
	const TriggerDesc *triggers = relation->trigdesc;
	bool holds = relation->rd_rel->relkind == RELKIND_RELATION && relation->rd_rules == NULL &&
				 (triggers == NULL ||
				  (!triggers->trig_insert_before_row && !triggers->trig_update_before_row));

	table_close(relation, NoLock);
	return holds;
}

/*
 * Lets the table serve as the store of the circuit's result, if it can. Its row index must hash
 * nothing but keys. A full refresh goes by the index that it is about to leave.
 */
void
target_offer_as_store(Oid table, CircuitState *state)
{
	RowIndex index = {0};

	if (!store_is_like_table(state->circuit) || !holds_rows_as_written(table))
		return;
	if (state->mode == CIRCUIT_FILL)
		index.columns = row_index_choose_columns(table);
	else
		index = row_index_find(table);
	if (index.columns == NIL ||
		llast_int(index.columns) <= list_length(state->circuit->result->keys))
		state->table_as_store = (TableAsStore){table, index.index, index.columns};
}

static TargetLeaf *
open_leaf(TargetSearch *search, Oid id)
{
	bool is_open;
	TargetLeaf *leaf = hash_search(search->leaves, &id, HASH_ENTER, &is_open);
	MemoryContext caller;
	RowIndex found;

	if (is_open)
		return leaf;
	caller = MemoryContextSwitchTo(search->context);
	leaf->relation = table_open(id, AccessShareLock);
	leaf->slot = table_slot_create(leaf->relation, NULL);
	found = row_index_of_relation(leaf->relation);
	leaf->index = OidIsValid(found.index) ? index_open(found.index, AccessShareLock) : NULL;
	leaf->hashed = found.columns;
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
	rows_read_total++;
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
	int64 passed_over = 0;
	ScanKeyData condition;

	if (search->scan == NULL || search->scan->indexRelation != leaf->index)
	{
		if (search->scan != NULL)
			index_endscan(search->scan);
		search->scan = compat_begin_index_scan(leaf->relation, leaf->index, GetActiveSnapshot());
	}
	ScanKeyInit(&condition, 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(hash));
	index_rescan(search->scan, &condition, 1, NULL, 0);
	while (wanted > 0 && !search->ran_out_of_patience &&
		   index_getnext_slot(search->scan, ForwardScanDirection, leaf->slot))
	{
		if (take_if_identical(search, leaf, row))
			wanted--;
		else
			search->ran_out_of_patience = ++passed_over > search->patience;
	}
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

/* Looks the delta's rows up. The search has no difference afterwards if one was not found. */
static TargetSearch
search_delta(const Layout *layout, Delta *delta, int64 patience)
{
	HASHCTL by_oid = {
		.keysize = sizeof(Oid), .entrysize = sizeof(TargetLeaf), .hcxt = CurrentMemoryContext};
	TargetSearch search = {
		.layout = layout,
		.difference = difference_begin_known(query_row_type(layout->table)),
		.router = move_begin_routing(layout->table),
		.leaves = hash_create("open leaves", 16, &by_oid, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
		.context = CurrentMemoryContext,
		.patience = patience};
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

	if (!complete)
	{
		difference_end(search.difference);
		search.difference = NULL;
	}
	return search;
}

/*
 * Returns the difference that applies a consolidated delta to the table. Returns NULL if a row that
 * is to be deleted is not found, as when a function is not as immutable as it claims.
 */
Difference *
target_difference(const Layout *layout, Delta *delta)
{
	TargetSearch search = search_delta(layout, delta, MAX_ROWS_WITH_KEY);

	if (!search.ran_out_of_patience)
		return search.difference;

	/* A source has lost its constraint. To go on with that index would take quadratic time. */
	if (!row_index_review(layout->table))
		return NULL;
	tuplestore_rescan(delta->rows);
	return search_delta(layout, delta, PG_INT64_MAX).difference;
}
