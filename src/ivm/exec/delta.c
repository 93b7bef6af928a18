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

DeltaPool *
delta_pool_begin(void)
{
	DeltaPool *pool = palloc(sizeof(DeltaPool));

	*pool = (DeltaPool){create_queryEnv(), NIL, CurrentMemoryContext};
	return pool;
}

void
delta_pool_end(DeltaPool *pool)
{
	ListCell *cell;

	foreach(cell, pool->members)
		tuplestore_end(((NamedRows *) lfirst(cell))->rows);
}

/* Creates an empty set of rows, which lasts as long as the pool. */
NamedRows *
delta_create_rows(DeltaPool *pool, TupleDesc type)
{
	MemoryContext caller = MemoryContextSwitchTo(pool->context);
	EphemeralNamedRelation enr = palloc0(sizeof(EphemeralNamedRelationData));
	NamedRows *named = palloc(sizeof(NamedRows));

	named->name = enr->md.name = psprintf("rows%d", list_length(pool->members) + 1);
	named->type = enr->md.tupdesc = CreateTupleDescCopy(type);
	named->rows = enr->reldata = tuplestore_begin_heap(false, false, work_mem);
	enr->md.enrtype = ENR_NAMED_TUPLESTORE;
	register_ENR(pool->environment, enr);
	pool->members = lappend(pool->members, named);
	MemoryContextSwitchTo(caller);
	return named;
}

/* Adds a row, of which any further columns are left out. This is a RowHandler. */
void
delta_add_row(TupleTableSlot *row, void *named)
{
	tuplestore_putvalues(((NamedRows *) named)->rows, ((NamedRows *) named)->type, row->tts_values,
						 row->tts_isnull);
}

/* Returns an RTE for the rows, which tells the planner their true number. */
RangeTblEntry *
delta_rte(const NamedRows *named)
{
	RangeTblEntry *rte = tree_named(named->name, named->type);

	rte->enrtuples = (double) tuplestore_tuple_count(named->rows);
	return rte;
}

Query *
delta_query(const NamedRows *named)
{
	return tree_select(list_make1(delta_rte(named)),
					   tree_columns(1, named->type, named->type->natts));
}

/* Returns the row type with one more column. */
TupleDesc
delta_type_with(TupleDesc row_type, const char *name, Oid last_type)
{
	TupleDesc type = CreateTemplateTupleDesc(row_type->natts + 1);

	for (int column = 1; column <= row_type->natts; column++)
		TupleDescCopyEntry(type, (AttrNumber) column, row_type, (AttrNumber) column);
	TupleDescInitEntry(type, (AttrNumber) type->natts, name, last_type, -1, 0);
	return type;
}

Delta *
delta_create(DeltaPool *pool, TupleDesc row_type)
{
	return delta_create_rows(pool, delta_type_with(row_type, "weight", INT8OID));
}

/* Adds the row's first columns, with the weight. */
void
delta_add_weighted(Delta *delta, TupleTableSlot *row, int64 weight)
{
	Datum values[MaxTupleAttributeNumber];
	bool nulls[MaxTupleAttributeNumber];
	int width = delta->type->natts - 1;

	slot_getallattrs(row);
	memcpy(values, row->tts_values, width * sizeof(Datum));
	memcpy(nulls, row->tts_isnull, width * sizeof(bool));
	values[width] = Int64GetDatum(weight);
	nulls[width] = false;
	tuplestore_putvalues(delta->rows, delta->type, values, nulls);
}

/*
 * Adds up the weights of identical rows, and ends the sort, whose numbers are the weights.
 * So a row that the delta deletes was there, and one that it inserts is there now: a row
 * that was inserted and deleted again leaves no trace. Returns NULL if nothing is left.
 */
Delta *
delta_consolidate(DeltaPool *pool, TupleDesc row_type, TupleBytesSort *sort)
{
	Delta *delta = NULL;
	int64 weight = 0;
	TupleBytes image;

	for (;;)
	{
		bool more = tuple_bytes_next(sort, &image);

		if (image.starts_run && weight != 0)
		{
			if (delta == NULL)
				delta = delta_create(pool, row_type);
			delta_add_weighted(delta, tuple_bytes_ended_run(sort), weight);
			weight = 0;
		}
		if (!more)
			break;
		weight += image.number;
	}
	tuple_bytes_end(sort);
	return delta;
}
