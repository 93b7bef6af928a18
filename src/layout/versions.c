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
#include "access/xact.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "layout/versions.h"

struct VersionScan
{
	RowScan *rows;
	TransactionId horizon;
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

	scan->horizon = GetOldestNonRemovableTransactionId(relation);
	table_close(relation, NoLock);
	scan->rows = rows_begin_sources(table, sources, SnapshotAny);
	return scan;
}

/* Fills in the version; returns false if nobody can see the tuple. */
static bool
classify(VersionScan *scan, TupleTableSlot *stored)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) stored)->buffer;
	HeapTuple tuple = ExecFetchSlotHeapTuple(stored, false, NULL);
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
			 get_rel_name(stored->tts_tableOid));
	return true;
}

/* NULL at the end. */
const Version *
versions_next(VersionScan *scan)
{
	while (rows_advance(scan->rows))
	{
		/* A dead tuple may not fit the descriptor. */
		if (classify(scan, rows_stored(scan->rows)))
		{
			scan->version.row = rows_current(scan->rows);
			return &scan->version;
		}
	}
	return NULL;
}

void
versions_end(VersionScan *scan)
{
	rows_end(scan->rows);
}
