/*
 * rewrite_heap.c
 *	  Fill a heap with row versions that keep their xmin and xmax, so that every
 *	  snapshot sees after a move what it saw before.
 *
 * The heap's storage must have been created by the current subtransaction:
 * these rows do not go away on abort unless the file does. Whole pages are
 * written and logged, which logical decoding ignores, so subscribers see no
 * move. No trigger fires, and no index is updated.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/xact.h"
#include "access/xloginsert.h"
#include "catalog/indexing.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "distribution/rewrite/change_relkind.h"
#include "distribution/rewrite/copy_visibility.h"
#include "distribution/rewrite/rewrite_heap.h"

struct RewriteHeap
{
	Relation relation;
	BufferAccessStrategy strategy;
	AttrMap *map; /* from the row type given */
	Datum *values;
	bool *nulls;
	Size reserved; /* per page, for the fill factor */
	Page page;
	BlockNumber block; /* where the page will go */
	int64 live_rows;
	TransactionId oldest_xid; /* written unfrozen */
	bool has_history;		  /* other transactions' snapshots may differ on its rows */
};

/* Opens a heap with new storage, to be filled with rows of the given row type. */
RewriteHeap *
rewrite_heap_begin(Oid relation, TupleDesc row_type, BufferAccessStrategy strategy)
{
	RewriteHeap *writer = palloc0(sizeof(RewriteHeap));
	TupleDesc descriptor;

	writer->relation = table_open(relation, AccessExclusiveLock);
	if (writer->relation->rd_tableam != GetHeapamTableAmRoutine())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot move rows to \"%s\", which does not use the heap access method",
					   RelationGetRelationName(writer->relation)));
	Assert(writer->relation->rd_createSubid != InvalidSubTransactionId ||
		   writer->relation->rd_firstRelfilelocatorSubid != InvalidSubTransactionId);
	descriptor = RelationGetDescr(writer->relation);
	writer->strategy = strategy;
	writer->map = compat_attrmap_by_name(row_type, descriptor);
	writer->values = palloc(descriptor->natts * sizeof(Datum));
	writer->nulls = palloc(descriptor->natts * sizeof(bool));
	writer->reserved = RelationGetTargetPageFreeSpace(writer->relation, HEAP_DEFAULT_FILLFACTOR);
	writer->page = palloc(BLCKSZ);
	writer->block = RelationGetNumberOfBlocks(writer->relation);
	writer->oldest_xid = writer->relation->rd_rel->relfrozenxid;
	PageInit(writer->page, BLCKSZ, 0);
	return writer;
}

/* Appends the private page to the heap, logs it, and starts an empty one. */
static void
flush_page(RewriteHeap *writer)
{
	Buffer buffer = ReadBufferExtended(writer->relation, MAIN_FORKNUM, P_NEW, RBM_ZERO_AND_LOCK,
									   writer->strategy);

	if (BufferGetBlockNumber(buffer) != writer->block)
		elog(ERROR, "relation \"%s\" grew while it was locked",
			 RelationGetRelationName(writer->relation));

	START_CRIT_SECTION();
	memcpy(BufferGetPage(buffer), writer->page, BLCKSZ);
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(writer->relation))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
	UnlockReleaseBuffer(buffer);

	writer->block++;
	PageInit(writer->page, BLCKSZ, 0);
}

/* Forms a tuple of the heap's row type, and toasts it if need be. */
static HeapTuple
form_tuple(RewriteHeap *writer, TupleTableSlot *row)
{
	HeapTuple tuple;

	for (int i = 0; i < writer->map->maplen; i++)
	{
		AttrNumber from = writer->map->attnums[i];

		writer->nulls[i] = from == InvalidAttrNumber || row->tts_isnull[from - 1];
		writer->values[i] = writer->nulls[i] ? (Datum) 0 : row->tts_values[from - 1];
	}
	tuple = heap_form_tuple(RelationGetDescr(writer->relation), writer->values, writer->nulls);
	if (HeapTupleHasExternal(tuple) || tuple->t_len > TOAST_TUPLE_THRESHOLD)
		tuple = heap_toast_insert_or_update(writer->relation, tuple, NULL,
											HEAP_INSERT_SKIP_FSM | HEAP_INSERT_NO_LOGICAL);
	if (MAXALIGN(tuple->t_len) > MaxHeapTupleSize)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("row is too big: size %u, maximum size %zu", tuple->t_len, MaxHeapTupleSize));
	return tuple;
}

/* Notes an XID that has been written unfrozen. */
static void
note_xid(RewriteHeap *writer, TransactionId xid)
{
	if (TransactionIdPrecedes(xid, writer->oldest_xid))
		writer->oldest_xid = xid;
	if (!writer->has_history)
		writer->has_history = !TransactionIdIsCurrentTransactionId(xid);
}

/* Writes a copy of the row version, and returns the copy's leaf and TID. */
Place
rewrite_heap_add(RewriteHeap *writer, const Version *version)
{
	HeapTuple tuple = form_tuple(writer, version->row);
	OffsetNumber offset;

	if (!PageIsEmpty(writer->page) &&
		PageGetHeapFreeSpace(writer->page) < MAXALIGN(tuple->t_len) + writer->reserved)
		flush_page(writer);

	offset = OffsetNumberNext(PageGetMaxOffsetNumber(writer->page));
	ItemPointerSet(&tuple->t_data->t_ctid, writer->block, offset);
	copy_visibility_to_header(writer->page, tuple->t_data, version);
	if (!version->seen_by_all)
		note_xid(writer, HeapTupleHeaderGetRawXmin(tuple->t_data));
	if (!version->live)
	{
		note_xid(writer, version->xmax);
		copy_visibility_to_toast_values(writer->relation, tuple, version);
	}
	if (PageAddItem(writer->page, (Item) tuple->t_data, tuple->t_len, offset, false, true) !=
		offset)
		elog(ERROR, "could not add a row to \"%s\"", RelationGetRelationName(writer->relation));
	writer->live_rows += version->live;
	ItemPointerSet(&tuple->t_self, writer->block, offset);
	return (Place){RelationGetRelid(writer->relation), tuple->t_self};
}

/*
 * Makes a new relation keep the row versions that other transactions may see.
 * PostgreSQL assumes that no other snapshot cares about a relation created in this
 * transaction: index builds, pruning and CLUSTER would drop its deleted rows and freeze
 * its new ones. So we have the relation pass for an old relation with new storage, and
 * its TOAST table too. On abort, the invalidation of its catalog row discards the
 * entry.
 */
void
rewrite_heap_expose_to_older_snapshots(Relation relation)
{
	if (OidIsValid(relation->rd_rel->reltoastrelid))
	{
		Relation toast = table_open(relation->rd_rel->reltoastrelid, AccessShareLock);

		rewrite_heap_expose_to_older_snapshots(toast);
		table_close(toast, AccessShareLock);
	}
	if (relation->rd_createSubid != GetCurrentSubTransactionId())
		return;
	RelationAssumeNewRelfilelocator(relation);
	relation->rd_createSubid = InvalidSubTransactionId;
}

/* Writes the last page, and sets relfrozenxid, relpages and reltuples. */
void
rewrite_heap_end(RewriteHeap *writer)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple =
		SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(RelationGetRelid(writer->relation)));
	Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);

	if (!PageIsEmpty(writer->page))
		flush_page(writer);
	if (writer->has_history)
		rewrite_heap_expose_to_older_snapshots(writer->relation);
	form->relfrozenxid = writer->oldest_xid;
	form->relpages = (int32) writer->block;
	form->reltuples = (float4) writer->live_rows;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	relkind_allow_xids(form->reltoastrelid, writer->oldest_xid);

	/* So that autovacuum comes to analyze it. */
	pgstat_count_heap_insert(writer->relation, writer->live_rows);
	table_close(writer->relation, NoLock);
	pfree(writer->page);
}
