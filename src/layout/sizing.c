/*
 * sizing.c
 *	  Choose the bucket count and the RANGE bounds from a table's live rows.
 *
 * Bounds come from sorting all keys, not a sample, within maintenance_work_mem.
 * All partitions of a table share them.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "compat.h"
#include "layout/label.h"
#include "layout/sizing.h"
#include "layout/versions.h"
#include "settings.h"
#include "util/progress.h"
#include "util/scope.h"
#include "util/sql.h"

/* Two bounds must fit in a row of pg_class, which has no TOAST table. */
#define MAX_BOUND_BYTES 500

typedef struct KeySort
{
	int count;
	AttrNumber attnums[PARTITION_MAX_KEYS];
	SortSupportData order[PARTITION_MAX_KEYS];
	TupleDesc descriptor;
	TupleTableSlot *input;
	Tuplesortstate *sort;
} KeySort;

static void
begin_key_sort(KeySort *keys, const Layout *layout)
{
	List *columns = definition_routing_keys(&layout->definition->distribution);
	AttrNumber positions[PARTITION_MAX_KEYS];
	Oid operators[PARTITION_MAX_KEYS];
	Oid collations[PARTITION_MAX_KEYS];
	bool nulls_first[PARTITION_MAX_KEYS] = {0};

	keys->count = list_length(columns);
	keys->descriptor = CreateTemplateTupleDesc(keys->count);
	for (int i = 0; i < keys->count; i++)
	{
		Oid type;
		int32 typmod;

		keys->attnums[i] = get_attnum(layout->table, ((Key *) list_nth(columns, i))->column);
		get_atttypetypmodcoll(layout->table, keys->attnums[i], &type, &typmod, &collations[i]);
		positions[i] = (AttrNumber) (i + 1);
		operators[i] = lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
		TupleDescInitEntry(keys->descriptor, positions[i], NULL, type, typmod, 0);
		keys->order[i].ssup_cxt = CurrentMemoryContext;
		keys->order[i].ssup_collation = collations[i];
		PrepareSortSupportFromOrderingOp(operators[i], &keys->order[i]);
	}
	keys->input = MakeSingleTupleTableSlot(keys->descriptor, &TTSOpsVirtual);
	keys->sort =
		tuplesort_begin_heap(keys->descriptor, keys->count, positions, operators, collations,
							 nulls_first, maintenance_work_mem, NULL, TUPLESORT_NONE);
}

/* A key with a null is left out: it goes to the last bucket, wherever that begins. */
static void
add_key(KeySort *keys, TupleTableSlot *row)
{
	ExecClearTuple(keys->input);
	for (int i = 0; i < keys->count; i++)
	{
		keys->input->tts_values[i] =
			slot_getattr(row, keys->attnums[i], &keys->input->tts_isnull[i]);
		if (keys->input->tts_isnull[i])
			return;
	}
	tuplesort_puttupleslot(keys->sort, ExecStoreVirtualTuple(keys->input));
}

static bool
same_key(KeySort *keys, TupleTableSlot *a, TupleTableSlot *b)
{
	slot_getallattrs(a);
	slot_getallattrs(b);
	for (int i = 0; i < keys->count; i++)
	{
		if (ApplySortComparator(a->tts_values[i], false, b->tts_values[i], false,
								&keys->order[i]) != 0)
			return false;
	}
	return true;
}

/* NIL if the key is too long to be a bound. */
static List *
key_as_bound(const KeySort *keys, TupleTableSlot *key)
{
	List *bound = NIL;
	size_t bytes = 0;

	slot_getallattrs(key);
	for (int i = 0; i < keys->count && bytes <= MAX_BOUND_BYTES; i++)
	{
		char *text =
			sql_value_text(key->tts_values[i], TupleDescAttr(keys->descriptor, i)->atttypid);

		bytes += strlen(text);
		if (bytes <= MAX_BOUND_BYTES)
			bound = lappend(bound, label_constant(text));
		pfree(text);
	}
	return bytes <= MAX_BOUND_BYTES ? bound : NIL;
}

/*
 * Rows with one key stay together. Such a group starts a new bucket if that
 * leaves the current one nearer to an equal share of the rows still unplaced.
 */
static List *
pick_bounds(KeySort *keys, int64 rows, int buckets)
{
	TupleTableSlot *group = MakeSingleTupleTableSlot(keys->descriptor, &TTSOpsMinimalTuple);
	TupleTableSlot *next = MakeSingleTupleTableSlot(keys->descriptor, &TTSOpsMinimalTuple);
	Scope scope = scope_enter_portable();
	List *bounds = NIL;
	int64 in_bucket = 0;
	bool more;

	tuplesort_performsort(keys->sort);
	more = tuplesort_gettupleslot(keys->sort, true, false, next, NULL);
	while (more && list_length(bounds) < buckets - 1)
	{
		double share = (double) rows / (buckets - list_length(bounds));
		int64 in_group = 0;
		List *bound;

		ExecCopySlot(group, next);
		do
		{
			CHECK_FOR_INTERRUPTS();
			in_group++;
			more = tuplesort_gettupleslot(keys->sort, true, false, next, NULL);
		} while (more && same_key(keys, group, next));

		if (in_bucket > 0 && (double) in_bucket + (double) in_group / 2 > share &&
			(bound = key_as_bound(keys, group)) != NIL)
		{
			bounds = lappend(bounds, bound);
			rows -= in_bucket;
			in_bucket = 0;
		}
		in_bucket += in_group;
	}
	scope_leave(scope);
	ExecDropSingleTupleTableSlot(group);
	ExecDropSingleTupleTableSlot(next);
	return bounds;
}

/* What the row takes on disk, with its values that are stored apart. */
static int64
row_bytes(TupleTableSlot *row)
{
	TupleDesc descriptor = row->tts_tupleDescriptor;
	Size bytes = heap_compute_data_size(descriptor, row->tts_values, row->tts_isnull);

	bytes = sizeof(ItemIdData) + MAXALIGN(SizeofHeapTupleHeader) + MAXALIGN(bytes);
	for (int i = 0; i < descriptor->natts; i++)
	{
		if (TupleDescAttr(descriptor, i)->attlen == -1 && !row->tts_isnull[i] &&
			VARATT_IS_EXTERNAL(DatumGetPointer(row->tts_values[i])))
			bytes += toast_datum_size(row->tts_values[i]);
	}
	return (int64) bytes;
}

/* U-SQL's candidates; but no more than the lock table can carry. */
static int
automatic_count(int64 bytes, int partitions, int max_leaves)
{
	static const int candidates[] = {2, 10, 20, 60, 120, 240, 480};
	double needed = (double) bytes / partitions / (settings_target_bucket_size * 1024.0);
	size_t i = 0;

	while (i + 1 < lengthof(candidates) && candidates[i] < needed &&
		   (int64) candidates[i + 1] * (partitions + 1) <= max_leaves)
		i++;
	return candidates[i];
}

/* Sets the distribution's count and awaits_load, and the layout's bounds. */
void
sizing_choose(Layout *layout, List *sources, int partitions)
{
	Distribution *distribution = &layout->definition->distribution;
	bool ranges = distribution->scheme == SCHEME_RANGE;
	KeySort keys = {0};
	VersionScan *scan;
	const Version *version;
	int64 rows = 0;
	int64 bytes = 0;

	distribution->buckets = Max(distribution->declared_buckets, distribution->kept_buckets);
	distribution->awaits_load = false;
	if (distribution->scheme == SCHEME_NONE || (!ranges && distribution->buckets > 0))
		return;

	progress_phase(layout->table, "sizing buckets", PROGRESS_UNKNOWN);
	if (ranges)
		begin_key_sort(&keys, layout);
	scan = versions_begin(layout->table, sources);
	while ((version = versions_next(scan)) != NULL)
	{
		if (!version->live)
			continue;
		rows++;
		bytes += row_bytes(version->row);
		if (ranges)
			add_key(&keys, version->row);
		progress_add_rows(1);
	}
	versions_end(scan);

	distribution->awaits_load = rows == 0;
	if (distribution->buckets == 0)
		distribution->buckets = automatic_count(bytes, Max(partitions, 1), layout->max_leaves);
	if (ranges)
	{
		layout->bounds = pick_bounds(&keys, rows, distribution->buckets);
		tuplesort_end(keys.sort);
		ExecDropSingleTupleTableSlot(keys.input);
	}
}
