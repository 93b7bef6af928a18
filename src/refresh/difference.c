/*
 * difference.c
 *	  Compare a table's old rows with its new ones, as multisets.
 *
 * Rows are equal if their bytes are, once detoasted. That needs no key and no
 * equality operator, and tells 1.0 from 1.00 and 'a' from 'A' under any
 * collation. Both sides go into one sort, by a hash of the bytes and then the
 * bytes themselves. Each sort and store spills past work_mem.
 *
 * All old rows are added first.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/typcache.h"

#include "compat.h"
#include "refresh/difference.h"
#include "util/progress.h"

/* The columns that are sorted. A new row has no leaf, so it sorts before its old equals. */
enum
{
	IMAGE_HASH,
	IMAGE_BYTES,
	IMAGE_LEAF,
	IMAGE_PLACE,
	IMAGE_COLUMNS
};

static TupleDesc
make_type(const Oid *types, int count)
{
	TupleDesc type = CreateTemplateTupleDesc(count);

	for (int i = 0; i < count; i++)
		TupleDescInitEntry(type, (AttrNumber) (i + 1), NULL, types[i], -1, 0);
	return type;
}

static Tuplesortstate *
begin_sort(TupleDesc type, int keys)
{
	AttrNumber columns[IMAGE_COLUMNS];
	Oid operators[IMAGE_COLUMNS];
	Oid collations[IMAGE_COLUMNS] = {0};
	bool nulls_first[IMAGE_COLUMNS] = {0};

	for (int i = 0; i < keys; i++)
	{
		columns[i] = (AttrNumber) (i + 1);
		operators[i] =
			lookup_type_cache(TupleDescAttr(type, i)->atttypid, TYPECACHE_LT_OPR)->lt_opr;
	}
	return tuplesort_begin_heap(type, keys, columns, operators, collations, nulls_first, work_mem,
								NULL, TUPLESORT_NONE);
}

Difference *
difference_begin(TupleDesc row_type)
{
	Difference *difference = palloc0(sizeof(Difference));
	TupleDesc image_type = make_type((Oid[]){INT8OID, BYTEAOID, OIDOID, INT8OID}, IMAGE_COLUMNS);
	TupleDesc delete_type = make_type((Oid[]){OIDOID, INT8OID}, 2);

	/* Keeps the four-byte header, which the tuple inside needs. */
	TupleDescAttr(image_type, IMAGE_BYTES)->attstorage = TYPSTORAGE_PLAIN;
	compat_update_descriptor(image_type, IMAGE_BYTES);

	difference->row_type = row_type;
	difference->values = palloc(row_type->natts * sizeof(Datum));
	difference->inserts = tuplestore_begin_heap(false, false, work_mem);
	difference->deletes = begin_sort(delete_type, 2);
	difference->deleted = MakeSingleTupleTableSlot(delete_type, &TTSOpsMinimalTuple);
	difference->images = begin_sort(image_type, IMAGE_LEAF + 1);
	difference->image = MakeSingleTupleTableSlot(image_type, &TTSOpsMinimalTuple);
	return difference;
}

/* The row's first columns, with nothing compressed or stored elsewhere. */
static MinimalTuple
plain_tuple(Difference *difference, TupleTableSlot *row)
{
	for (int i = 0; i < difference->row_type->natts; i++)
	{
		difference->values[i] = row->tts_values[i];
		if (!row->tts_isnull[i] && TupleDescAttr(difference->row_type, i)->attlen == -1)
			difference->values[i] = PointerGetDatum(PG_DETOAST_DATUM(row->tts_values[i]));
	}
	return compat_form_minimal_tuple(difference->row_type, difference->values, row->tts_isnull);
}

static void
put(Tuplesortstate *sort, TupleTableSlot *slot, const Datum *values)
{
	ExecClearTuple(slot);
	memcpy(slot->tts_values, values, slot->tts_tupleDescriptor->natts * sizeof(Datum));
	memset(slot->tts_isnull, false, slot->tts_tupleDescriptor->natts * sizeof(bool));
	tuplesort_puttupleslot(sort, ExecStoreVirtualTuple(slot));
	ExecClearTuple(slot);
}

/* A minimal tuple begins with its length, so it becomes a bytea by rewriting that word. */
static void
add_image(Difference *difference, TupleTableSlot *row, Oid leaf, int64 place)
{
	MinimalTuple tuple = plain_tuple(difference, row);
	uint32 length = tuple->t_len;

	SET_VARSIZE(tuple, length);
	put(difference->images, difference->image,
		(Datum[]){UInt64GetDatum(hash_bytes_extended((unsigned char *) tuple, (int) length, 0)),
				  PointerGetDatum(tuple), ObjectIdGetDatum(leaf), Int64GetDatum(place)});
}

/* The row is followed by its tableoid and ctid. */
void
difference_add_old(TupleTableSlot *row, void *argument)
{
	Difference *difference = argument;
	int columns = difference->row_type->natts;

	add_image(difference, row, DatumGetObjectId(row->tts_values[columns]),
			  itemptr_encode((ItemPointer) DatumGetPointer(row->tts_values[columns + 1])));
	difference->old_rows++;
	progress_add_rows(1);
}

void
difference_add_new(TupleTableSlot *row, void *argument)
{
	Difference *difference = argument;

	if (difference->old_rows > 0)
		add_image(difference, row, InvalidOid, 0);
	else
		tuplestore_puttupleslot(difference->inserts, row);
	progress_add_rows(1);
}

static void
insert_copies(Difference *difference, TupleTableSlot *row, StringInfo bytes, int64 copies)
{
	if (copies == 0)
		return;
	((MinimalTuple) bytes->data)->t_len = bytes->len;
	ExecStoreMinimalTuple((MinimalTuple) bytes->data, row, false);
	while (copies-- > 0)
	{
		CHECK_FOR_INTERRUPTS();
		tuplestore_puttupleslot(difference->inserts, row);
	}
	ExecClearTuple(row);
}

/* Within a run of equal rows, each old one cancels a new one; what is left of either side differs.
 */
void
difference_compute(Difference *difference)
{
	TupleTableSlot *row = MakeSingleTupleTableSlot(difference->row_type, &TTSOpsMinimalTuple);
	TupleTableSlot *image = difference->image;
	StringInfoData current;
	int64 unmatched = 0;

	initStringInfo(&current);
	tuplesort_performsort(difference->images);
	while (tuplesort_gettupleslot(difference->images, true, false, image, NULL))
	{
		const char *bytes;
		int length;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(image);
		bytes = DatumGetPointer(image->tts_values[IMAGE_BYTES]);
		length = (int) VARSIZE(bytes);
		if (length != current.len || memcmp(bytes, current.data, length) != 0)
		{
			insert_copies(difference, row, &current, unmatched);
			unmatched = 0;
			resetStringInfo(&current);
			appendBinaryStringInfo(&current, bytes, length);
		}

		if (!OidIsValid(DatumGetObjectId(image->tts_values[IMAGE_LEAF])))
			unmatched++;
		else if (unmatched > 0)
			unmatched--;
		else
		{
			put(difference->deletes, difference->deleted, &image->tts_values[IMAGE_LEAF]);
			difference->delete_count++;
		}
	}
	insert_copies(difference, row, &current, unmatched);

	ExecDropSingleTupleTableSlot(row);
	ExecDropSingleTupleTableSlot(image);
	tuplesort_end(difference->images);
	tuplesort_performsort(difference->deletes);
}

/* The rows to delete come in physical order. */
bool
difference_next_delete(Difference *difference, Oid *leaf, ItemPointer place)
{
	if (!tuplesort_gettupleslot(difference->deletes, true, false, difference->deleted, NULL))
		return false;
	slot_getallattrs(difference->deleted);
	*leaf = DatumGetObjectId(difference->deleted->tts_values[0]);
	itemptr_decode(place, DatumGetInt64(difference->deleted->tts_values[1]));
	return true;
}

void
difference_end(Difference *difference)
{
	ExecDropSingleTupleTableSlot(difference->deleted);
	tuplesort_end(difference->deletes);
	tuplestore_end(difference->inserts);
}
