/*
 * state_access.c
 *	  Find and write the rows of refresh_state, refresh_runs and log_positions.
 *
 * Each has the table's OID as its first column, and an index called <name>_key that
 * begins with it. They are written below the executor, as catalogs are.
 *
 * A new version only appends columns. Until the extension is updated they are missing,
 * so they read as null and are not written.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "fmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "catalog/state_access.h"

/* ALTER EXTENSION ... UPDATE may replace the relation while we wait for it. */
static Relation
open_by_name(const char *name, LOCKMODE lock)
{
	Relation relation;

	do
		relation = try_table_open(extension_relation(name), lock);
	while (relation == NULL);
	return relation;
}

/*
 * A NULL snapshot stands for the latest, and InvalidOid for all tables. The key on
 * the index's second column may be NULL.
 */
StateScan
state_scan_open(const char *name, LOCKMODE lock, Snapshot snapshot, Oid table,
				const ScanKeyData *second_key)
{
	StateScan records = {.relation = open_by_name(name, lock), .lock = lock};
	ScanKeyData keys[2];
	int count = 0;

	if (OidIsValid(table))
		ScanKeyInit(&keys[count++], 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));
	if (second_key != NULL)
		keys[count++] = *second_key;
	records.type = RelationGetDescr(records.relation);
	records.snapshot = RegisterSnapshot(snapshot != NULL ? snapshot : GetLatestSnapshot());
	records.scan =
		systable_beginscan(records.relation, extension_relation(psprintf("%s_key", name)),
						   OidIsValid(table), records.snapshot, count, keys);
	return records;
}

HeapTuple
state_scan_next(const StateScan *records)
{
	return systable_getnext(records->scan);
}

void
state_scan_read(const StateScan *records, HeapTuple tuple, int count, Datum *values, bool *nulls)
{
	Assert(records->type->natts <= count);
	memset(nulls, true, count * sizeof(bool));
	heap_deform_tuple(tuple, records->type, values, nulls);
}

/* Replaces the next row, or adds one if there is none. */
void
state_scan_put(const StateScan *records, Datum *values, bool *nulls)
{
	HeapTuple old = state_scan_next(records);
	HeapTuple tuple = heap_form_tuple(records->type, values, nulls);

	if (old != NULL)
		CatalogTupleUpdate(records->relation, &old->t_self, tuple);
	else
		CatalogTupleInsert(records->relation, tuple);
}

/* All rows that are left. */
void
state_scan_delete(const StateScan *records)
{
	HeapTuple tuple;

	while ((tuple = state_scan_next(records)) != NULL)
		CatalogTupleDelete(records->relation, &tuple->t_self);
}

/* A writer keeps its lock, and sees its writes from now on. */
void
state_scan_close(const StateScan *records)
{
	bool wrote = records->lock != AccessShareLock;

	systable_endscan(records->scan);
	UnregisterSnapshot(records->snapshot);
	table_close(records->relation, wrote ? NoLock : AccessShareLock);
	if (wrote)
		CommandCounterIncrement();
}

PG_FUNCTION_INFO_V1(distbucket_copy_records);

/*
 * For update scripts, as no SQL can alter or fill a materialized view: copies the rows
 * of one to another that has more columns.
 */
Datum
distbucket_copy_records(PG_FUNCTION_ARGS)
{
	Relation from = table_open(PG_GETARG_OID(0), AccessExclusiveLock);
	Relation to = table_open(PG_GETARG_OID(1), AccessExclusiveLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(from, snapshot, 0, NULL);
	HeapTuple tuple;

	/* A tuple reads as null in the columns that it lacks. */
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
		CatalogTupleInsert(to, heap_copytuple(tuple));
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(to, NoLock);
	table_close(from, NoLock);
	PG_RETURN_VOID();
}
