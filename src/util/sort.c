/*
 * sort.c
 *	  Sort tuples by their first columns, spilling past work_mem.
 *
 * No column is null, and the types compare without a collation.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/typcache.h"

#include "compat.h"
#include "util/sort.h"

/* Begins a sort of tuples with "count" columns of these types, by the first "keys" of them. */
SimpleSort
simple_sort_begin(const Oid *types, int count, int keys)
{
	TupleDesc type = CreateTemplateTupleDesc(count);
	AttrNumber *columns = palloc(count * sizeof(AttrNumber));
	Oid *operators = palloc(count * sizeof(Oid));

	Assert(keys <= count);
	for (int i = 0; i < count; i++)
	{
		columns[i] = (AttrNumber) (i + 1);
		operators[i] = lookup_type_cache(types[i], TYPECACHE_LT_OPR)->lt_opr;
		TupleDescInitEntry(type, columns[i], NULL, types[i], -1, 0);

		/* A value keeps its four-byte header, and so its alignment. */
		TupleDescAttr(type, i)->attstorage = TYPSTORAGE_PLAIN;
		compat_update_descriptor(type, i);
	}
	return (SimpleSort){
		tuplesort_begin_heap(type, keys, columns, operators, palloc0(keys * sizeof(Oid)),
							 palloc0(keys * sizeof(bool)), work_mem, NULL, TUPLESORT_NONE),
		MakeSingleTupleTableSlot(type, &TTSOpsMinimalTuple), false};
}

void
simple_sort_put(SimpleSort *sort, const Datum *values)
{
	TupleTableSlot *slot = sort->slot;

	Assert(!sort->sorted);
	memcpy(slot->tts_values, values, slot->tts_tupleDescriptor->natts * sizeof(Datum));
	memset(slot->tts_isnull, false, slot->tts_tupleDescriptor->natts * sizeof(bool));
	tuplesort_puttupleslot(sort->sort, ExecStoreVirtualTuple(slot));
	ExecClearTuple(slot);
}

/* Returns the next tuple's values, or NULL at the end. Nothing can be put after the first call. */
const Datum *
simple_sort_next(SimpleSort *sort)
{
	CHECK_FOR_INTERRUPTS();
	if (!sort->sorted)
		tuplesort_performsort(sort->sort);
	sort->sorted = true;
	if (!tuplesort_gettupleslot(sort->sort, true, false, sort->slot, NULL))
		return NULL;
	slot_getallattrs(sort->slot);
	return sort->slot->tts_values;
}

void
simple_sort_end(SimpleSort *sort)
{
	ExecDropSingleTupleTableSlot(sort->slot);
	tuplesort_end(sort->sort);
}
