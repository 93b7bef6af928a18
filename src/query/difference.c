/*
 * difference.c
 *	  Compare a table's old rows with its new ones, as multisets.
 *
 * Both sides go into one sort: see tuple_bytes.c. All old rows are added first. A row
 * may have more columns than the row type, and those are left out.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "catalog/progress.h"
#include "query/difference.h"
#include "util/sort.h"

/* For a difference that is known: its rows are added as deletes and new rows, and not compared. */
Difference *
difference_begin_known(TupleDesc row_type)
{
	Difference *difference = palloc0(sizeof(Difference));

	difference->row_type = row_type;
	difference->inserts = tuplestore_begin_heap(false, false, work_mem);
	difference->deletes = simple_sort_begin((Oid[]){INT8OID, INT4OID}, 2, 1);
	return difference;
}

Difference *
difference_begin(TupleDesc row_type)
{
	Difference *difference = difference_begin_known(row_type);

	difference->images = tuple_bytes_begin(row_type);
	return difference;
}

void
difference_add_stored(Difference *difference, TupleTableSlot *row, Oid leaf, ItemPointer place)
{
	tuple_bytes_add(difference->images, row->tts_values, row->tts_isnull, leaf,
					itemptr_encode(place));
	difference->has_old_rows = true;
	progress_add_rows(1);
}

/* The row is followed by its tableoid and ctid. */
void
difference_add_old(TupleTableSlot *row, void *argument)
{
	Difference *difference = argument;
	const Datum *system = row->tts_values + difference->row_type->natts;

	difference_add_stored(difference, row, DatumGetObjectId(system[0]),
						  (ItemPointer) DatumGetPointer(system[1]));
}

/* A new row has no leaf, so it sorts before its old equals. */
void
difference_add_new(TupleTableSlot *row, void *argument)
{
	Difference *difference = argument;

	if (difference->has_old_rows)
		tuple_bytes_add(difference->images, row->tts_values, row->tts_isnull, InvalidOid, 0);
	else
		tuplestore_putvalues(difference->inserts, difference->row_type, row->tts_values,
							 row->tts_isnull);
	progress_add_rows(1);
}

/* For a row that is known to go. Its leaf and block make one key, which sorts fastest. */
void
difference_add_delete(Difference *difference, Oid leaf, ItemPointer place)
{
	uint64 page = (uint64) leaf << 32 | ItemPointerGetBlockNumber(place);

	simple_sort_put(
		&difference->deletes,
		(Datum[]){UInt64GetDatum(page), Int32GetDatum(ItemPointerGetOffsetNumber(place))});
	difference->delete_count++;
}

/* Within a run of equal rows, each old one cancels a new one; what is left of either differs. */
void
difference_compute(Difference *difference)
{
	int64 unmatched = 0;
	ItemPointerData place;
	TupleBytes image;

	for (;;)
	{
		bool more = tuple_bytes_next(difference->images, &image);

		for (; image.starts_run && unmatched > 0; unmatched--)
		{
			CHECK_FOR_INTERRUPTS();
			tuplestore_puttupleslot(difference->inserts, tuple_bytes_ended_run(difference->images));
		}
		if (!more)
			break;

		if (!OidIsValid(image.tag))
			unmatched++;
		else if (unmatched > 0)
			unmatched--;
		else
		{
			itemptr_decode(&place, image.number);
			difference_add_delete(difference, image.tag, &place);
		}
	}
	tuple_bytes_end(difference->images);
}

bool
difference_is_empty(const Difference *difference)
{
	return difference->delete_count == 0 && tuplestore_tuple_count(difference->inserts) == 0;
}

/* The rows to delete come page by page, in physical order. */
bool
difference_next_delete(Difference *difference, Oid *leaf, ItemPointer place)
{
	const Datum *values = simple_sort_next(&difference->deletes);

	if (values == NULL)
		return false;
	*leaf = (Oid) (DatumGetUInt64(values[0]) >> 32);
	ItemPointerSet(place, (BlockNumber) DatumGetUInt64(values[0]),
				   (OffsetNumber) DatumGetInt32(values[1]));
	return true;
}

void
difference_end(Difference *difference)
{
	simple_sort_end(&difference->deletes);
	tuplestore_end(difference->inserts);
}
