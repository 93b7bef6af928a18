/*
 * tuple_bytes.c
 *	  Compare and hash rows by their bytes.
 *
 * Rows are identical if their bytes are, once detoasted. That needs no key and no
 * equality operator, and tells 1.0 from 1.00 and 'a' from 'A' under any
 * collation. Rows are sorted by a hash of the bytes and then the bytes
 * themselves. The sort spills past work_mem.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "util/sort.h"
#include "util/tuple_bytes.h"

enum
{
	SORT_HASH,
	SORT_BYTES,
	SORT_TAG,
	SORT_NUMBER,
	SORT_COLUMNS
};

struct TupleBytesSort
{
	TupleDesc row_type;
	SimpleSort sort;
	Datum *values;
	StringInfoData current; /* the bytes of the latest run, and of the one before */
	StringInfoData ended;
	TupleTableSlot *row;
};

TupleBytesSort *
tuple_bytes_begin(TupleDesc row_type)
{
	TupleBytesSort *sorter = palloc(sizeof(TupleBytesSort));

	sorter->row_type = row_type;
	sorter->sort =
		simple_sort_begin((Oid[]){INT8OID, BYTEAOID, OIDOID, INT8OID}, SORT_COLUMNS, SORT_TAG + 1);
	sorter->values = palloc(row_type->natts * sizeof(Datum));
	sorter->row = MakeSingleTupleTableSlot(row_type, &TTSOpsMinimalTuple);
	initStringInfo(&sorter->current);
	initStringInfo(&sorter->ended);
	return sorter;
}

/*
 * Adds a row to the sort, with a tag and a number that come out with it. A minimal
 * tuple begins with its length, so it becomes a bytea by rewriting that word.
 */
void
tuple_bytes_add(TupleBytesSort *sorter, const Datum *values, const bool *nulls, Oid tag,
				int64 number)
{
	MinimalTuple tuple;
	uint32 length;

	for (int i = 0; i < sorter->row_type->natts; i++)
	{
		sorter->values[i] = values[i];
		if (!nulls[i] && TupleDescAttr(sorter->row_type, i)->attlen == -1)
			sorter->values[i] = PointerGetDatum(PG_DETOAST_DATUM(values[i]));
	}
	tuple = compat_form_minimal_tuple(sorter->row_type, sorter->values, unconstify(bool *, nulls));
	length = tuple->t_len;
	SET_VARSIZE(tuple, length);
	simple_sort_put(
		&sorter->sort,
		(Datum[]){UInt64GetDatum(hash_bytes_extended((unsigned char *) tuple, (int) length, 0)),
				  PointerGetDatum(tuple), ObjectIdGetDatum(tag), Int64GetDatum(number)});
}

/*
 * Reads the next row in sorted order. A run is a sequence of identical rows. Returns
 * false at the end, which also counts as the start of a run.
 */
bool
tuple_bytes_next(TupleBytesSort *sorter, TupleBytes *entry)
{
	const Datum *values = simple_sort_next(&sorter->sort);
	const char *bytes = values != NULL ? DatumGetPointer(values[SORT_BYTES]) : "";
	int length = values != NULL ? (int) VARSIZE(bytes) : 0;

	entry->starts_run = values == NULL || length != sorter->current.len ||
						memcmp(bytes, sorter->current.data, length) != 0;
	if (entry->starts_run)
	{
		StringInfoData spare = sorter->ended;

		sorter->ended = sorter->current;
		sorter->current = spare;
		resetStringInfo(&sorter->current);
		appendBinaryStringInfo(&sorter->current, bytes, length);
	}
	if (values == NULL)
		return false;
	entry->tag = DatumGetObjectId(values[SORT_TAG]);
	entry->number = DatumGetInt64(values[SORT_NUMBER]);
	return true;
}

/* Returns the row of the previous run. Call when a run has started that is not the first. */
TupleTableSlot *
tuple_bytes_ended_run(TupleBytesSort *sorter)
{
	((MinimalTuple) sorter->ended.data)->t_len = sorter->ended.len;
	return ExecStoreMinimalTuple((MinimalTuple) sorter->ended.data, sorter->row, false);
}

void
tuple_bytes_end(TupleBytesSort *sorter)
{
	ExecDropSingleTupleTableSlot(sorter->row);
	simple_sort_end(&sorter->sort);
}

/* In how many of their first columns do the rows have the same bytes? */
int
tuple_bytes_count_identical(TupleDesc type, const TupleTableSlot *a, const TupleTableSlot *b)
{
	for (int i = 0; i < type->natts; i++)
	{
		if (a->tts_isnull[i] != b->tts_isnull[i] ||
			(!a->tts_isnull[i] &&
			 !datum_image_eq(a->tts_values[i], b->tts_values[i], TupleDescAttr(type, i)->attbyval,
							 TupleDescAttr(type, i)->attlen)))
			return i;
	}
	return type->natts;
}

/* Hashes a value's bytes. Indexes store the result, so it must never change. */
static uint64
hash_value(Datum value, bool isnull, int16 length, bool by_value, uint64 seed)
{
	Datum bytes;

	if (isnull)
		return seed + 1;
	if (by_value)
	{
		store_att_byval(&bytes, value, length);
		return hash_bytes_extended((unsigned char *) &bytes, length, seed);
	}
	if (length == -1)
	{
		const struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

		return hash_bytes_extended((unsigned char *) VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain),
								   seed);
	}
	return hash_bytes_extended((unsigned char *) DatumGetPointer(value),
							   (int) datumGetSize(value, false, length), seed);
}

/* Returns what row_hash() gives for the row's columns that have these numbers. */
int64
tuple_bytes_hash_row(const TupleTableSlot *row, const List *columns)
{
	uint64 hash = 0;
	ListCell *cell;

	foreach(cell, columns)
	{
		int i = lfirst_int(cell) - 1;
		const FormData_pg_attribute *column = TupleDescAttr(row->tts_tupleDescriptor, i);

		hash = hash_value(row->tts_values[i], row->tts_isnull[i], column->attlen, column->attbyval,
						  hash);
	}
	return (int64) hash;
}

PG_FUNCTION_INFO_V1(distbucket_row_hash);

Datum
distbucket_row_hash(PG_FUNCTION_ARGS)
{
	struct
	{
		int16 length;
		bool by_value;
	} *types = fcinfo->flinfo->fn_extra;
	uint64 hash = 0;

	if (types == NULL)
	{
		types = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, PG_NARGS() * sizeof(*types));
		for (int i = 0; i < PG_NARGS(); i++)
			get_typlenbyval(get_fn_expr_argtype(fcinfo->flinfo, i), &types[i].length,
							&types[i].by_value);
		fcinfo->flinfo->fn_extra = types;
	}
	for (int i = 0; i < PG_NARGS(); i++)
		hash = hash_value(PG_GETARG_DATUM(i), PG_ARGISNULL(i), types[i].length, types[i].by_value,
						  hash);
	PG_RETURN_INT64((int64) hash);
}
