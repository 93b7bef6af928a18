/*
 * copy_visibility.c
 *	  Give the copy of a row version, and its TOAST values, the xmin and xmax of
 *	  the original.
 *
 * An abort does not undo these writes, so the storage must have been created by the
 * current subtransaction. The caller must also see to the relfrozenxid of the heap and
 * of its TOAST table.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/generic_xlog.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "access/xact.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "distribution/rewrite/copy_visibility.h"

/* The column of a TOAST table that says which value a chunk belongs to. */
#define Anum_toast_chunk_id 1

/*
 * Gives a tuple header the version's xmin, xmax and command ID. Row locks are dropped:
 * the lock on the table outlasts them.
 */
static void
set_visibility(HeapTupleHeader header, const Version *version)
{
	/* heap_form_tuple may have set some of these bits, to mark a composite value. */
	header->t_infomask &= ~HEAP_XACT_MASK;
	header->t_infomask2 &= ~HEAP2_XACT_MASK;
	header->t_choice.t_heap = version->header.t_choice.t_heap;
	header->t_infomask |= version->header.t_infomask & (HEAP_XMIN_COMMITTED | HEAP_COMBOCID);
	HeapTupleHeaderSetXmax(header, version->xmax);

	if (version->seen_by_all)
		header->t_infomask |= HEAP_XMIN_FROZEN;

	if (version->live)
	{
		header->t_infomask |= HEAP_XMAX_INVALID;
		return;
	}
	header->t_infomask2 |= HEAP_KEYS_UPDATED;

	/* The link to the successor is lost: whoever would follow it gets a serialization failure. */
	if (version->updated)
		HeapTupleHeaderSetMovedPartitions(header);
}

/* Sets the visibility of a tuple that is about to be added to a page in private memory. */
void
copy_visibility_to_header(Page page, HeapTupleHeader header, const Version *version)
{
	set_visibility(header, version);
	if (!version->live)
		PageSetPrunable(page, version->xmax);
}

/*
 * Sets the visibility of a tuple in a shared buffer, and returns it. Its page can be
 * pruned once "prune_xid", if valid, is older than every snapshot.
 */
static HeapTuple
set_visibility_in_buffer(Relation relation, ItemPointer tid, const Version *version,
						 TransactionId prune_xid)
{
	Buffer buffer = ReadBuffer(relation, ItemPointerGetBlockNumber(tid));
	HeapTupleData stored = {.t_self = *tid, .t_tableOid = RelationGetRelid(relation)};
	Version wanted = *version;
	GenericXLogState *record;
	HeapTuple result;
	Page page;
	ItemId item;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	record = GenericXLogStart(relation);
	page = GenericXLogRegisterBuffer(record, buffer, 0);
	item = PageGetItemId(page, ItemPointerGetOffsetNumber(tid));
	if (!ItemIdIsNormal(item))
		elog(ERROR, "a row of \"%s\" is gone", RelationGetRelationName(relation));
	stored.t_data = (HeapTupleHeader) PageGetItem(page, item);
	stored.t_len = ItemIdGetLength(item);

	wanted.seen_by_all |= HeapTupleHeaderXminFrozen(stored.t_data);
	set_visibility(stored.t_data, &wanted);
	if (TransactionIdIsValid(prune_xid))
		PageSetPrunable(page, prune_xid);
	result = heap_copytuple(&stored);
	GenericXLogFinish(record);
	UnlockReleaseBuffer(buffer);
	return result;
}

/* Sets the visibility of a row that is in the relation already, and returns it. */
HeapTuple
copy_visibility_to_stored_row(Relation relation, ItemPointer tid, const Version *version)
{
	return set_visibility_in_buffer(relation, tid, version, version->xmax);
}

/*
 * Sets the visibility of each chunk of a TOAST value. No chunk is pruned before this
 * transaction has ended, as an index build may have yet to read its row.
 */
static void
set_chunk_visibility(Oid toast_table, Oid value, const Version *version)
{
	Relation toast = table_open(toast_table, RowExclusiveLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple chunk;

	ScanKeyInit(&key, Anum_toast_chunk_id, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
	scan = systable_beginscan(toast, toast_get_valid_index(toast_table, RowExclusiveLock), true,
							  SnapshotAny, 1, &key);
	while ((chunk = systable_getnext(scan)) != NULL)
		heap_freetuple(
			set_visibility_in_buffer(toast, &chunk->t_self, version, GetTopTransactionId()));
	systable_endscan(scan);
	table_close(toast, NoLock);
}

/*
 * Gives the TOAST values of a copy that is not live its xmax, so that VACUUM removes
 * them with the row. Deleting them would not do: if our XID is older than the row's
 * xmax, they would go while index builds and CLUSTER still read the row.
 */
void
copy_visibility_to_toast_values(Relation relation, HeapTuple copy, const Version *version)
{
	TupleDesc descriptor = RelationGetDescr(relation);
	Version ended = *version;

	Assert(!version->live);
	if (!HeapTupleHasExternal(copy))
		return;

	/* The copy may have been frozen when it was made, so that relfrozenxid ignores its xmin. */
	ended.seen_by_all = HeapTupleHeaderXminFrozen(copy->t_data);
	ended.updated = false;
	for (int i = 0; i < descriptor->natts; i++)
	{
		struct varatt_external pointer;
		bool isnull;
		Datum value;

		if (TupleDescAttr(descriptor, i)->attlen != -1)
			continue;
		value = heap_getattr(copy, i + 1, descriptor, &isnull);
		if (isnull || !VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value)))
			continue;
		VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(value));
		set_chunk_visibility(pointer.va_toastrelid, pointer.va_valueid, &ended);
	}
}
