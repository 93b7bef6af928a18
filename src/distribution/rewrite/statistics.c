/*
 * statistics.c
 *	  Keep a table's statistics when it becomes partitioned, or stops being so.
 *
 * They describe the same rows either way, but the planner looks for those of a
 * partitioned table under the "inherited" flag. Autovacuum never analyzes a
 * partitioned table, so they would not come back by themselves.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_statistic_ext_data.h"
#include "utils/rel.h"

#include "catalog/pg_catalog_access.h"
#include "distribution/rewrite/statistics.h"

/*
 * Sets the "inherited" column in an object's rows of a statistics catalog. Rows that
 * have the flag already are left from a time when the table had children, and are
 * deleted.
 */
static void
set_flag(Oid catalog_oid, Oid index, Oid object, int column, bool inherited)
{
	Relation catalog = table_open(catalog_oid, RowExclusiveLock);
	Datum flag = BoolGetDatum(inherited);
	List *to_change = NIL;
	ListCell *cell;
	bool isnull;

	foreach(cell, catalog_rows(catalog_oid, index, 1, object, NULL))
	{
		HeapTuple tuple = lfirst(cell);

		if (DatumGetBool(heap_getattr(tuple, column, RelationGetDescr(catalog), &isnull)) ==
			inherited)
			CatalogTupleDelete(catalog, &tuple->t_self);
		else
			to_change =
				lappend(to_change, heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog), 1,
															 &column, &flag, &isnull));
	}

	foreach(cell, to_change)
		CatalogTupleUpdate(catalog, &((HeapTuple) lfirst(cell))->t_self, lfirst(cell));
	table_close(catalog, RowExclusiveLock);
}

/* Marks the table's column statistics and extended statistics as inherited, or not. */
void
statistics_set_inherited(Oid table, bool inherited)
{
	Relation relation = table_open(table, NoLock);
	ListCell *cell;

	set_flag(StatisticRelationId, StatisticRelidAttnumInhIndexId, table,
			 Anum_pg_statistic_stainherit, inherited);
	foreach(cell, RelationGetStatExtList(relation))
		set_flag(StatisticExtDataRelationId, StatisticExtDataStxoidInhIndexId, lfirst_oid(cell),
				 Anum_pg_statistic_ext_data_stxdinherit, inherited);
	table_close(relation, NoLock);
}
