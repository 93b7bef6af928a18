/*
 * updates.c
 *	  Find the deletes and inserts of a difference that are one row being changed.
 *
 * They are if they agree in the primary key, enforced or not, or else in a unique key
 * that a foreign key points at. Such a row must be updated: to delete it would fire ON
 * DELETE CASCADE. A table that has no such key goes by the columns of its row index, since
 * an update is the cheaper write. Under a key that is not enforced, rows with equal keys are
 * paired in no particular order.
 *
 * Both sides are sorted by the key and merged, within work_mem. The caller holds the
 * refresh lock, so the rows to delete stay where they are.
 *
 * In another unique key, an update may need a value that a second one gives up. So they are
 * put in waves: see collisions.c and update_order.c.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/sortsupport.h"
#include "utils/typcache.h"

#include "catalog/pg_catalog_access.h"
#include "mattable/apply/collisions.h"
#include "mattable/apply/foreign_key_checks.h"
#include "mattable/apply/row_index.h"
#include "mattable/apply/updates.h"

/* The pages of fewer rows are still cached from finding them, so their order does not matter. */
#define MIN_ROWS_FOR_PHYSICAL_ORDER 10000

/* The columns that follow the row's own. */
enum
{
	EXTRA_WAVE,
	EXTRA_TARGET,
	EXTRA_LEAF,
	EXTRA_TID,
	EXTRA_COLUMNS
};

/* The columns of an index, and how it orders them. */
typedef struct RowKey
{
	Oid declared; /* the index of a declared key; InvalidOid for one that is inferred */
	int count;
	AttrNumber columns[INDEX_MAX_KEYS];
	Oid operators[INDEX_MAX_KEYS];
	Oid collations[INDEX_MAX_KEYS];
	SortSupportData order[INDEX_MAX_KEYS];
} RowKey;

/* The old or the new rows, in the order of a key. */
typedef struct SortedRows
{
	Tuplesortstate *sort;
	TupleTableSlot *row; /* the current one; empty at the end */
} SortedRows;

/* Returns the name that a column of the table has in Updates.type: c1, c2 and so on. */
char *
updates_column_name(int index)
{
	return psprintf("c%d", index + 1);
}

/* Registers the rows as the ENR "new_rows", for statements of the current SPI connection. */
EphemeralNamedRelation
updates_name_rows(TupleDesc type, Tuplestorestate *rows)
{
	EphemeralNamedRelation named = palloc0(sizeof(EphemeralNamedRelationData));

	named->md.name = "new_rows";
	named->md.tupdesc = type;
	named->md.enrtype = ENR_NAMED_TUPLESTORE;
	named->md.enrtuples = rows != NULL ? (double) tuplestore_tuple_count(rows) : 0;
	named->reldata = rows;
	SPI_register_relation(named);
	return named;
}

/* Returns the descriptor for Updates.type: the table's columns, and the extra ones. */
static TupleDesc
make_type(TupleDesc row_type)
{
	static const char *const names[] = {"wave", "target", "leaf", "tid"};
	static const Oid types[] = {INT4OID, OIDOID, OIDOID, TIDOID};
	TupleDesc type = CreateTemplateTupleDesc(row_type->natts + EXTRA_COLUMNS);

	for (int i = 0; i < row_type->natts; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(row_type, i);

		TupleDescInitEntry(type, column->attnum, updates_column_name(i), column->atttypid,
						   column->atttypmod, 0);
		TupleDescInitEntryCollation(type, column->attnum, column->attcollation);
	}
	for (int i = 0; i < EXTRA_COLUMNS; i++)
		TupleDescInitEntry(type, (AttrNumber) (row_type->natts + i + 1), names[i], types[i], -1, 0);
	return type;
}

static Datum
extra(const Updates *updates, const TupleTableSlot *row, int column)
{
	return row->tts_values[updates->row_type->natts + column];
}

static Place
old_location(const Updates *updates, const TupleTableSlot *row)
{
	return (Place){DatumGetObjectId(extra(updates, row, EXTRA_LEAF)),
				   *(ItemPointer) DatumGetPointer(extra(updates, row, EXTRA_TID))};
}

/* Adds a row to a sort, with its extra columns. */
static void
put_row(const Updates *updates, Tuplesortstate *sort, TupleTableSlot *row, int wave, Oid target,
		Place location)
{
	int width = updates->row_type->natts;
	TupleTableSlot *slot = ExecClearTuple(updates->ahead);

	CHECK_FOR_INTERRUPTS();
	slot_getallattrs(row);
	memcpy(slot->tts_values, row->tts_values, width * sizeof(Datum));
	memcpy(slot->tts_isnull, row->tts_isnull, width * sizeof(bool));
	memset(slot->tts_isnull + width, false, EXTRA_COLUMNS * sizeof(bool));
	slot->tts_values[width + EXTRA_WAVE] = Int32GetDatum(wave);
	slot->tts_values[width + EXTRA_TARGET] = ObjectIdGetDatum(target);
	slot->tts_values[width + EXTRA_LEAF] = ObjectIdGetDatum(location.leaf);
	slot->tts_values[width + EXTRA_TID] = PointerGetDatum(&location.tid);
	tuplesort_puttupleslot(sort, ExecStoreVirtualTuple(slot));
	ExecClearTuple(slot);
}

static bool
get_row(Tuplesortstate *sort, TupleTableSlot *row)
{
	CHECK_FOR_INTERRUPTS();
	if (!tuplesort_gettupleslot(sort, true, false, row, NULL))
		return false;
	slot_getallattrs(row);
	return true;
}

static void
add_key_column(RowKey *key, AttrNumber column, Oid less_than, Oid collation)
{
	int i = key->count++;

	key->columns[i] = column;
	key->operators[i] = less_than;
	key->collations[i] = key->order[i].ssup_collation = collation;
	key->order[i].ssup_cxt = CurrentMemoryContext;
	PrepareSortSupportFromOrderingOp(less_than, &key->order[i]);
}

/* Returns the columns and order of an index; NULL if it has an expression, or is no B-tree. */
static RowKey *
read_key(Oid index_oid)
{
	Relation index = index_open(index_oid, AccessShareLock);
	RowKey *key = palloc0(sizeof(RowKey));

	key->declared = index_oid;
	for (int i = 0; key != NULL && i < index->rd_index->indnkeyatts; i++)
	{
		if (index->rd_rel->relam != BTREE_AM_OID || index->rd_index->indkey.values[i] == 0)
			key = NULL;
		else
			add_key_column(key, index->rd_index->indkey.values[i],
						   get_opfamily_member(index->rd_opfamily[i], index->rd_opcintype[i],
											   index->rd_opcintype[i], BTLessStrategyNumber),
						   index->rd_indcollation[i]);
	}
	index_close(index, NoLock);
	return key;
}

/* Returns the key that the table's row index has; NULL if it has none, or that has no order. */
static RowKey *
read_inferred_key(Oid table, TupleDesc row_type)
{
	RowIndex index = row_index_find(table);
	RowKey *key;
	ListCell *cell;

	if (!OidIsValid(index.index) || list_length(index.columns) == row_type->natts ||
		list_length(index.columns) > INDEX_MAX_KEYS)
		return NULL;
	key = palloc0(sizeof(RowKey));
	foreach(cell, index.columns)
	{
		const FormData_pg_attribute *column = TupleDescAttr(row_type, lfirst_int(cell) - 1);
		Oid less_than = lookup_type_cache(column->atttypid, TYPECACHE_LT_OPR)->lt_opr;

		if (!OidIsValid(less_than))
			return NULL;
		add_key_column(key, column->attnum, less_than,
					   OidIsValid(column->attcollation) ? C_COLLATION_OID : InvalidOid);
	}

	/* A sort needs a column. The wave is 0 in all rows so far, so they all agree in it. */
	if (key->count == 0)
		add_key_column(key, (AttrNumber) (row_type->natts + EXTRA_WAVE + 1), Int4LessOperator,
					   InvalidOid);
	return key;
}

static int
compare_keys(RowKey *key, const TupleTableSlot *a, const TupleTableSlot *b)
{
	for (int i = 0; i < key->count; i++)
	{
		int column = key->columns[i] - 1;
		int order =
			ApplySortComparator(a->tts_values[column], a->tts_isnull[column], b->tts_values[column],
								b->tts_isnull[column], &key->order[i]);

		if (order != 0)
			return order;
	}
	return 0;
}

static SortedRows
begin_side(const Updates *updates, RowKey *key)
{
	bool nulls_first[INDEX_MAX_KEYS] = {0};

	return (SortedRows){tuplesort_begin_heap(updates->type, key->count, key->columns,
											 key->operators, key->collations, nulls_first, work_mem,
											 NULL, TUPLESORT_NONE),
						MakeSingleTupleTableSlot(updates->type, &TTSOpsMinimalTuple)};
}

static void
start_reading(const SortedRows *side)
{
	tuplesort_performsort(side->sort);
	get_row(side->sort, side->row);
}

static void
end_side(const SortedRows *side)
{
	ExecDropSingleTupleTableSlot(side->row);
	tuplesort_end(side->sort);
}

/* Fetches the rows that the difference deletes, and sorts them by the key. */
static SortedRows
sort_old_rows(Updates *updates, RowKey *key, Difference *difference)
{
	SortedRows side = begin_side(updates, key);
	ItemPointerData tid;
	Oid leaf;
	bool more = difference_next_delete(difference, &leaf, &tid);

	while (more)
	{
		Relation relation = table_open(leaf, AccessShareLock);
		TupleTableSlot *row = table_slot_create(relation, NULL);

		updates->leaves = list_append_unique_oid(updates->leaves, leaf);
		do
		{
			if (!table_tuple_fetch_row_version(relation, &tid, SnapshotAny, row))
				elog(ERROR, "a row of \"%s\" is gone", RelationGetRelationName(relation));
			put_row(updates, side.sort, row, 0, leaf, (Place){leaf, tid});
			more = difference_next_delete(difference, &leaf, &tid);
		} while (more && leaf == RelationGetRelid(relation));
		ExecDropSingleTupleTableSlot(row);
		table_close(relation, NoLock);
	}
	start_reading(&side);
	return side;
}

static SortedRows
sort_new_rows(const Updates *updates, RowKey *key, const Difference *difference)
{
	SortedRows side = begin_side(updates, key);
	TupleTableSlot *row = MakeSingleTupleTableSlot(difference->row_type, &TTSOpsMinimalTuple);

	while (tuplestore_gettupleslot(difference->inserts, true, false, row))
		put_row(updates, side.sort, row, 0, InvalidOid, (Place){0});
	ExecDropSingleTupleTableSlot(row);
	start_reading(&side);
	return side;
}

/* Could the update move the row to another leaf? */
static bool
may_move(const Updates *updates, List *routing_columns, const TupleTableSlot *old,
		 const TupleTableSlot *new)
{
	ListCell *cell;

	foreach(cell, routing_columns)
	{
		int i = lfirst_int(cell) - 1;
		const FormData_pg_attribute *column = TupleDescAttr(updates->type, i);

		if (old->tts_isnull[i] != new->tts_isnull[i] ||
			(!old->tts_isnull[i] && !datum_image_eq(old->tts_values[i], new->tts_values[i],
													column->attbyval, column->attlen)))
			return true;
	}
	return false;
}

/* Returns the numbers of the columns that decide a row's partition and bucket. */
static List *
routing_columns_of(const Layout *layout)
{
	const TableDefinition *definition = layout->definition;
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, list_concat_copy(definition->partition_keys, definition->distribution.keys))
		columns = lappend_int(columns, get_attnum(layout->table, ((Key *) lfirst(cell))->column));
	return columns;
}

static void
delete_old_row(const Updates *updates, const TupleTableSlot *row, Difference *difference)
{
	Place location = old_location(updates, row);

	difference_add_delete(difference, location.leaf, &location.tid);
}

/*
 * Takes the rows that agree in the key out of the difference. A row is updated in its leaf, or
 * through the table if it may have to move to another. That costs more than a delete and an
 * insert, so it is done only for a declared key.
 */
static void
pair_rows(Updates *updates, const Layout *layout, RowKey *key, Difference *difference)
{
	SortedRows old = sort_old_rows(updates, key, difference);
	SortedRows new = sort_new_rows(updates, key, difference);
	List *routing_columns = routing_columns_of(layout);

	difference_end(difference);
	*difference = *difference_begin_known(updates->row_type);
	while (!TTS_EMPTY(old.row) || !TTS_EMPTY(new.row))
	{
		int order = TTS_EMPTY(old.row) || TTS_EMPTY(new.row) ? (TTS_EMPTY(old.row) ? 1 : -1)
															 : compare_keys(key, old.row, new.row);
		bool moves = order == 0 && may_move(updates, routing_columns, old.row, new.row);

		if (order == 0 && (!moves || OidIsValid(key->declared)))
		{
			Place location = old_location(updates, old.row);

			put_row(updates, updates->sort, new.row, 0, moves ? layout->table : location.leaf,
					location);
			updates->some_move |= moves;
			updates->count++;
		}
		else
		{
			if (order >= 0)
				tuplestore_putvalues(difference->inserts, updates->row_type, new.row->tts_values,
									 new.row->tts_isnull);
			if (order <= 0)
				delete_old_row(updates, old.row, difference);
		}
		if (order <= 0)
			get_row(old.sort, old.row);
		if (order >= 0)
			get_row(new.sort, new.row);
	}
	end_side(&old);
	end_side(&new);
}

/*
 * Returns the indexes that identify a row: the primary key, and those that foreign keys
 * use. A foreign key's triggers on the table that it points at know the index that it
 * uses.
 */
static List *
identifying_indexes(const Layout *layout)
{
	Oid primary_key = catalog_any_primary_key(layout->table, layout->definition);
	List *indexes = OidIsValid(primary_key) ? list_make1_oid(primary_key) : NIL;
	Relation table = table_open(layout->table, NoLock);

	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &table->trigdesc->triggers[i];

		if (RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK)
			indexes = list_append_unique_oid(indexes, trigger->tgconstrindid);
	}
	table_close(table, NoLock);
	return indexes;
}

/* Lists the RowKeys by which rows are paired. */
static List *
identifying_keys(const Layout *layout, TupleDesc row_type)
{
	List *indexes = identifying_indexes(layout);
	List *keys = NIL;
	RowKey *key;
	ListCell *cell;

	foreach(cell, indexes)
	{
		if ((key = read_key(lfirst_oid(cell))) != NULL)
			keys = lappend(keys, key);
	}
	if (indexes == NIL && (key = read_inferred_key(layout->table, row_type)) != NULL)
		keys = list_make1(key);
	return keys;
}

static Tuplesortstate *
begin_sort(const Updates *updates)
{
	int count = updates->in_physical_order ? EXTRA_COLUMNS : EXTRA_TARGET + 1;
	AttrNumber columns[EXTRA_COLUMNS];
	Oid operators[EXTRA_COLUMNS];

	for (int i = 0; i < EXTRA_COLUMNS; i++)
	{
		const FormData_pg_attribute *column =
			TupleDescAttr(updates->type, updates->row_type->natts + i);

		columns[i] = column->attnum;
		operators[i] = lookup_type_cache(column->atttypid, TYPECACHE_LT_OPR)->lt_opr;
	}
	return tuplesort_begin_heap(updates->type, count, columns, operators, (Oid[EXTRA_COLUMNS]){0},
								(bool[EXTRA_COLUMNS]){0}, work_mem, NULL, TUPLESORT_NONE);
}

static Updates *
begin_updates(TupleDesc row_type, int64 expected)
{
	Updates *updates = palloc0(sizeof(Updates));

	updates->row_type = row_type;
	updates->type = make_type(row_type);
	updates->in_physical_order = expected >= MIN_ROWS_FOR_PHYSICAL_ORDER;
	updates->sort = begin_sort(updates);
	updates->ahead = MakeSingleTupleTableSlot(updates->type, &TTSOpsMinimalTuple);
	return updates;
}

/*
 * Begins updates that the caller pairs by the columns of the row index, which spares them both
 * sorts. Returns NULL if the table's rows are paired by another key, or could change leaves.
 */
Updates *
updates_begin_known(const Layout *layout, TupleDesc row_type, int64 expected)
{
	Updates *updates;

	if (get_rel_relkind(layout->table) != RELKIND_RELATION || identifying_indexes(layout) != NIL ||
		read_inferred_key(layout->table, row_type) == NULL)
		return NULL;
	updates = begin_updates(row_type, expected);
	updates->leaves = list_make1_oid(layout->table);
	return updates;
}

/* Has the row take the place of an old one. */
void
updates_add_known(Updates *updates, TupleTableSlot *row, ItemPointer replaced)
{
	Oid table = linitial_oid(updates->leaves);

	put_row(updates, updates->sort, row, 0, table, (Place){table, *replaced});
	updates->count++;
}

/* Moves the updates to a tuplestore, and leaves their sort empty. */
static Tuplestorestate *
take_rows(Updates *updates)
{
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);

	tuplesort_performsort(updates->sort);
	while (get_row(updates->sort, updates->ahead))
		tuplestore_puttupleslot(rows, updates->ahead);
	tuplesort_end(updates->sort);
	updates->sort = begin_sort(updates);
	return rows;
}

/* Gives each update its wave. One row of each cycle goes back into the difference. */
static void
put_in_waves(Updates *updates, List *indexes, Difference *difference)
{
	Tuplestorestate *rows = take_rows(updates);
	UpdateOrder *waves = collisions_find(indexes, updates, rows);
	TupleTableSlot *row = MakeSingleTupleTableSlot(updates->type, &TTSOpsMinimalTuple);
	Oid checked_leaf = InvalidOid;

	tuplestore_select_read_pointer(rows, 0);
	while (tuplestore_gettupleslot(rows, true, false, row))
	{
		Place location;
		int wave;

		slot_getallattrs(row);
		location = old_location(updates, row);
		wave = update_order_number(waves, location);
		if (wave != WAVE_NONE)
		{
			put_row(updates, updates->sort, row, wave,
					DatumGetObjectId(extra(updates, row, EXTRA_TARGET)), location);
			continue;
		}

		if (location.leaf != checked_leaf)
			foreign_key_checks_check_replaceable(location.leaf);
		checked_leaf = location.leaf;
		difference_add_delete(difference, location.leaf, &location.tid);
		tuplestore_putvalues(difference->inserts, updates->row_type, row->tts_values,
							 row->tts_isnull);
		updates->count--;
	}
	ExecDropSingleTupleTableSlot(row);
	update_order_end(waves);
	tuplestore_end(rows);
}

/*
 * Takes the updates out of a computed difference, and adds them to the known ones, which may be
 * NULL. Returns NULL if there can be none.
 */
Updates *
updates_extract(const Layout *layout, Difference *difference, Updates *known)
{
	List *keys = NIL;
	List *colliding = NIL;
	Oid kept_key = InvalidOid;
	Updates *updates;
	ListCell *cell;

	if (difference->delete_count > 0 && tuplestore_tuple_count(difference->inserts) > 0)
		keys = identifying_keys(layout, difference->row_type);
	if (keys == NIL && known == NULL)
		return NULL;

	updates = known != NULL ? known : begin_updates(difference->row_type, difference->delete_count);
	foreach(cell, keys)
	{
		RowKey *key = lfirst(cell);

		/* In the first key that pairs any rows, each value stays with the row that has it. */
		if (updates->count == 0)
			kept_key = key->declared;
		pair_rows(updates, layout, key, difference);
	}
	if (updates->count > 1)
		colliding = list_delete_oid(collisions_indexes(layout->table, updates), kept_key);
	if (colliding != NIL)
		put_in_waves(updates, colliding, difference);
	tuplesort_performsort(updates->sort);
	get_row(updates->sort, updates->ahead);
	return updates;
}

static bool
is_in_batch(const Updates *updates, const TupleTableSlot *row, const UpdateBatch *batch)
{
	return !TTS_EMPTY(row) && DatumGetInt32(extra(updates, row, EXTRA_WAVE)) == batch->wave &&
		   DatumGetObjectId(extra(updates, row, EXTRA_TARGET)) == batch->target;
}

/* Reads the next updates that share a wave and a target. Returns false at the end. */
bool
updates_next_batch(Updates *updates, UpdateBatch *batch)
{
	TupleTableSlot *row = updates->ahead;

	if (TTS_EMPTY(row))
		return false;
	batch->wave = DatumGetInt32(extra(updates, row, EXTRA_WAVE));
	batch->target = DatumGetObjectId(extra(updates, row, EXTRA_TARGET));
	batch->rows = tuplestore_begin_heap(false, false, work_mem);
	while (is_in_batch(updates, row, batch))
	{
		tuplestore_puttupleslot(batch->rows, row);
		get_row(updates->sort, row);
	}
	return true;
}

void
updates_end(Updates *updates)
{
	ExecDropSingleTupleTableSlot(updates->ahead);
	tuplesort_end(updates->sort);
}
