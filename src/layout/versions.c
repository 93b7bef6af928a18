/*
 * versions.c
 *	  Scan every row version that any snapshot may still see, as CLUSTER does.
 *
 * The caller holds exclusive locks, so no other transaction has a write in
 * progress. Between two calls of versions_next, the current memory context is
 * one that lasts for that row only.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/tupconvert.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/memutils.h"

#include "compat.h"
#include "layout/versions.h"

struct VersionScan
{
	List *sources;
	int next_source;
	TransactionId horizon;
	MemoryContext caller;
	MemoryContext row_context;

	Relation relation; /* the current source */
	TableScanDesc heap;
	TupleTableSlot *stored;
	AttrMap *map;
	Version version;
};

/* Relations that have no pages are left out. */
List *
versions_sources(List *relations)
{
	List *sources = NIL;
	ListCell *cell;

	foreach(cell, relations)
	{
		Relation relation = table_open(lfirst_oid(cell), NoLock);

		if (RelationGetNumberOfBlocks(relation) > 0)
		{
			Source *source = palloc(sizeof(Source));

			if (relation->rd_tableam != GetHeapamTableAmRoutine())
				ereport(
					ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg(
						"cannot move the rows of \"%s\", which does not use the heap access method",
						RelationGetRelationName(relation)));
			source->relation = RelationGetRelid(relation);
			source->descriptor = CreateTupleDescCopyConstr(RelationGetDescr(relation));
			sources = lappend(sources, source);
		}
		table_close(relation, NoLock);
	}
	return sources;
}

VersionScan *
versions_begin(Oid table, List *sources)
{
	VersionScan *scan = palloc0(sizeof(VersionScan));
	Relation relation = table_open(table, NoLock);

	scan->sources = sources;
	scan->horizon = GetOldestNonRemovableTransactionId(relation);
	scan->caller = CurrentMemoryContext;
	scan->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "row version", ALLOCSET_DEFAULT_SIZES);
	scan->version.row =
		MakeSingleTupleTableSlot(CreateTupleDescCopy(RelationGetDescr(relation)), &TTSOpsVirtual);
	table_close(relation, NoLock);
	return scan;
}

static void
close_source(VersionScan *scan)
{
	if (scan->relation == NULL)
		return;
	ExecDropSingleTupleTableSlot(scan->stored);
	table_endscan(scan->heap);
	table_close(scan->relation, NoLock);
	scan->relation = NULL;
}

static bool
open_next_source(VersionScan *scan)
{
	const Source *source;

	MemoryContextSwitchTo(scan->caller);
	close_source(scan);
	if (scan->next_source == list_length(scan->sources))
		return false;
	source = list_nth(scan->sources, scan->next_source++);
	scan->relation = table_open(source->relation, NoLock);
	scan->heap = table_beginscan_strat(scan->relation, SnapshotAny, 0, NULL, true, false);
	scan->stored = MakeSingleTupleTableSlot(source->descriptor, &TTSOpsHeapTuple);
	scan->map = compat_attrmap_by_name(source->descriptor, scan->version.row->tts_tupleDescriptor);
	return true;
}

/* Fills in the version; returns false if nobody can see the tuple. */
static bool
classify(VersionScan *scan, HeapTuple tuple)
{
	Buffer buffer = ((HeapScanDesc) scan->heap)->rs_cbuf;
	Version *version = &scan->version;
	HeapTupleHeader header = tuple->t_data;
	HTSV_Result state;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	state = HeapTupleSatisfiesVacuum(tuple, scan->horizon, buffer);
	memcpy(&version->header, header, SizeofHeapTupleHeader);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	if (state == HEAPTUPLE_DEAD)
		return false;

	header = &version->header;
	version->live = state == HEAPTUPLE_LIVE || state == HEAPTUPLE_INSERT_IN_PROGRESS;
	version->xmax = version->live ? InvalidTransactionId : HeapTupleHeaderGetUpdateXid(header);
	version->updated = !version->live && !ItemPointerEquals(&tuple->t_self, &header->t_ctid);
	version->seen_by_all = TransactionIdPrecedes(HeapTupleHeaderGetXmin(header), scan->horizon);

	if ((state == HEAPTUPLE_INSERT_IN_PROGRESS &&
		 !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(header))) ||
		(state == HEAPTUPLE_DELETE_IN_PROGRESS &&
		 !TransactionIdIsCurrentTransactionId(version->xmax)))
		elog(ERROR, "concurrent write to locked relation \"%s\"",
			 RelationGetRelationName(scan->relation));
	return true;
}

/* NULL at the end. */
const Version *
versions_next(VersionScan *scan)
{
	MemoryContextSwitchTo(scan->caller);
	MemoryContextReset(scan->row_context);
	for (;;)
	{
		HeapTuple tuple =
			scan->relation != NULL ? heap_getnext(scan->heap, ForwardScanDirection) : NULL;

		CHECK_FOR_INTERRUPTS();
		if (tuple == NULL && !open_next_source(scan))
			return NULL;
		if (tuple != NULL && classify(scan, tuple))
		{
			ExecStoreHeapTuple(tuple, scan->stored, false);
			execute_attr_map_slot(scan->map, scan->stored, scan->version.row);
			MemoryContextSwitchTo(scan->row_context);
			return &scan->version;
		}
	}
}

void
versions_end(VersionScan *scan)
{
	MemoryContextSwitchTo(scan->caller);
	close_source(scan);
	ExecDropSingleTupleTableSlot(scan->version.row);
	MemoryContextDelete(scan->row_context);
}
