/*
 * target.c
 *	  Turn the delta of a query's result into a difference to its table.
 *
 * The table has no hidden columns and needs no key. Its rows are found by its
 * row index (see row_index.c), under the active snapshot. The caller holds the
 * refresh lock, so nobody else writes to the table.
 *
 * An aggregate's delta has each group's new row right after its old one. Such a pair becomes an
 * update here, so that updates.c need not sort the rows to find it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "distribution/rewrite/move_rows.h"
#include "distribution/scheme/partition_values.h"
#include "ivm/exec/store.h"
#include "mattable/apply/apply.h"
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

	Updates *updates;	  /* NULL if no rows are paired here */
	ItemPointerData held; /* the latest row found, which the next new one may replace; or invalid */
	int64 held_hash;	  /* of its key */
	const List *hashed;
} TargetSearch;

/*
 * Lets the table serve as the store of the circuit's result, if it can. Its row index must hash
 * nothing but keys. A full refresh goes by the index that it is about to leave.
 */
void
target_offer_as_store(Oid table, CircuitState *state)
{
	RowIndex index = {0};

	if (!store_is_like_table(state->circuit) || get_rel_relkind(table) != RELKIND_RELATION ||
		!apply_is_verbatim(table))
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

/* Has the held row deleted, if there is one. */
static void
delete_held_row(TargetSearch *search)
{
	if (ItemPointerIsValid(&search->held))
		difference_add_delete(search->difference, search->layout->table, &search->held);
	ItemPointerSetInvalid(&search->held);
}

/* Has the row inserted, or put in place of the held one if they have the same key. */
static void
add_new_row(TargetSearch *search, TupleTableSlot *row)
{
	if (ItemPointerIsValid(&search->held) &&
		tuple_bytes_hash_row(row, search->hashed) == search->held_hash)
	{
		updates_add_known(search->updates, row, &search->held);
		ItemPointerSetInvalid(&search->held);
	}
	else
		difference_add_new(row, search->difference);
}

/* Has the row in the leaf's slot deleted or replaced if it is a copy of the given one. */
static bool
take_if_identical(TargetSearch *search, TargetLeaf *leaf, const TupleTableSlot *row)
{
	TupleDesc type = search->difference->row_type;

	CHECK_FOR_INTERRUPTS();
	rows_read_total++;
	slot_getallattrs(leaf->slot);
	if (tuple_bytes_count_identical(type, leaf->slot, row) < type->natts)
		return false;
	delete_held_row(search);
	if (search->updates != NULL)
		search->held = leaf->slot->tts_tid;
	else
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
	search->held_hash = hash;
	search->hashed = leaf->hashed;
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
		add_new_row(search, row);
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

	ItemPointerSetInvalid(&search.held);
	search.updates = updates_begin_known(layout, search.difference->row_type,
										 tuplestore_tuple_count(delta->rows) / 2);
	while (complete && tuplestore_gettupleslot(delta->rows, true, false, row))
	{
		MemoryContextSwitchTo(row_context);
		slot_getallattrs(row);
		complete = add_change(&search, row, DatumGetInt64(row->tts_values[delta->type->natts - 1]));
		MemoryContextSwitchTo(search.context);
		MemoryContextReset(row_context);
	}
	delete_held_row(&search);
	MemoryContextDelete(row_context);
	ExecDropSingleTupleTableSlot(row);
	close_leaves(&search);
	move_end_routing(search.router);

	if (search.updates != NULL && (!complete || search.updates->count == 0))
	{
		updates_end(search.updates);
		search.updates = NULL;
	}
	if (!complete)
	{
		difference_end(search.difference);
		search.difference = NULL;
	}
	return search;
}

/*
 * Returns the changes that apply a consolidated delta to the table. Their difference is NULL if a
 * row that is to be deleted is not found, as when a function is not as immutable as it claims.
 */
TargetChanges
target_changes(const Layout *layout, Delta *delta)
{
	TargetSearch search = search_delta(layout, delta, MAX_ROWS_WITH_KEY);

	/* A source has lost its constraint. To go on with that index would take quadratic time. */
	if (search.ran_out_of_patience && row_index_review(layout->table))
	{
		tuplestore_rescan(delta->rows);
		search = search_delta(layout, delta, PG_INT64_MAX);
	}
	return (TargetChanges){search.difference, search.updates};
}
