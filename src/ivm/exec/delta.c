/*
 * delta.c
 *	  Keep rows in named tuplestores, which spill past work_mem.
 *
 * A refresh cannot have temporary tables, as it is a security-restricted operation.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "ivm/exec/delta.h"
#include "ivm/tree/query_utils.h"

BatchPool *
batch_pool_begin(void)
{
	BatchPool *pool = palloc(sizeof(BatchPool));

	*pool = (BatchPool){create_queryEnv(), NIL, CurrentMemoryContext};
	return pool;
}

void
batch_pool_end(BatchPool *pool)
{
	ListCell *cell;

	foreach(cell, pool->batches)
		tuplestore_end(((Batch *) lfirst(cell))->rows);
}

/* It lasts as long as the pool. */
Batch *
batch_create(BatchPool *pool, TupleDesc type)
{
	MemoryContext caller = MemoryContextSwitchTo(pool->context);
	EphemeralNamedRelation named = palloc0(sizeof(EphemeralNamedRelationData));
	Batch *batch = palloc(sizeof(Batch));

	batch->name = named->md.name = psprintf("batch%d", list_length(pool->batches) + 1);
	batch->type = named->md.tupdesc = CreateTupleDescCopy(type);
	batch->rows = named->reldata = tuplestore_begin_heap(false, false, work_mem);
	named->md.enrtype = ENR_NAMED_TUPLESTORE;
	register_ENR(pool->environment, named);
	pool->batches = lappend(pool->batches, batch);
	MemoryContextSwitchTo(caller);
	return batch;
}

/* Takes as many of the row's columns as the batch has. */
void
batch_add(TupleTableSlot *row, void *batch)
{
	tuplestore_putvalues(((Batch *) batch)->rows, ((Batch *) batch)->type, row->tts_values,
						 row->tts_isnull);
}

/* The planner is told the true number of rows. */
RangeTblEntry *
batch_entry(const Batch *batch)
{
	RangeTblEntry *entry = tree_named(batch->name, batch->type);

	entry->enrtuples = (double) tuplestore_tuple_count(batch->rows);
	return entry;
}

Query *
batch_query(const Batch *batch)
{
	return tree_select(list_make1(batch_entry(batch)),
					   tree_columns(1, batch->type, batch->type->natts));
}

/* The row type with one more column. */
TupleDesc
batch_type_with(TupleDesc row_type, const char *name, Oid last_type)
{
	TupleDesc type = CreateTemplateTupleDesc(row_type->natts + 1);

	for (int column = 1; column <= row_type->natts; column++)
		TupleDescCopyEntry(type, (AttrNumber) column, row_type, (AttrNumber) column);
	TupleDescInitEntry(type, (AttrNumber) type->natts, name, last_type, -1, 0);
	return type;
}

Batch *
batch_create_delta(BatchPool *pool, TupleDesc row_type)
{
	return batch_create(pool, batch_type_with(row_type, "weight", INT8OID));
}

/* Adds the row's first columns, and this as the last. */
void
batch_add_with(Batch *batch, TupleTableSlot *row, Datum last)
{
	Datum values[MaxTupleAttributeNumber];
	bool nulls[MaxTupleAttributeNumber];
	int width = batch->type->natts - 1;

	slot_getallattrs(row);
	memcpy(values, row->tts_values, width * sizeof(Datum));
	memcpy(nulls, row->tts_isnull, width * sizeof(bool));
	values[width] = last;
	nulls[width] = false;
	tuplestore_putvalues(batch->rows, batch->type, values, nulls);
}

/*
 * Adds up the weights of identical rows, which are the numbers of the images, and
 * ends those. What went in the result was there, and what came is there now: a
 * row that came and went leaves no trace. Returns NULL if nothing is left.
 */
Batch *
batch_consolidate(BatchPool *pool, TupleDesc row_type, TupleBytesSort *images)
{
	Batch *changes = NULL;
	int64 weight = 0;
	TupleBytes image;

	for (;;)
	{
		bool more = tuple_bytes_next(images, &image);

		if (image.starts_run && weight != 0)
		{
			if (changes == NULL)
				changes = batch_create_delta(pool, row_type);
			batch_add_with(changes, tuple_bytes_ended_run(images), Int64GetDatum(weight));
			weight = 0;
		}
		if (!more)
			break;
		weight += image.number;
	}
	tuple_bytes_end(images);
	return changes;
}
