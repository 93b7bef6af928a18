/*
 * rows.c
 *	  Read the visible rows of some leaves of a table, in the table's row type.
 *
 * No privilege or policy is checked. Between two calls of rows_next, the
 * current memory context is one that lasts for that row only.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/tupconvert.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "util/rows.h"

struct RowScan
{
	List *leaves;
	int next_leaf;
	Snapshot snapshot;
	MemoryContext caller;
	MemoryContext row_context;
	TupleTableSlot *row;

	Relation leaf;
	TableScanDesc leaf_scan;
	TupleTableSlot *stored;
	AttrMap *map;
};

RowScan *
rows_begin(Oid table, List *leaves, Snapshot snapshot)
{
	RowScan *scan = palloc0(sizeof(RowScan));
	Relation relation;

	scan->snapshot = RegisterSnapshot(snapshot);
	scan->leaves = leaves;
	scan->caller = CurrentMemoryContext;
	scan->row_context = AllocSetContextCreate(CurrentMemoryContext, "row", ALLOCSET_DEFAULT_SIZES);
	relation = table_open(table, AccessShareLock);
	scan->row =
		MakeSingleTupleTableSlot(CreateTupleDescCopy(RelationGetDescr(relation)), &TTSOpsVirtual);
	table_close(relation, NoLock);
	return scan;
}

static void
close_leaf(RowScan *scan)
{
	if (scan->leaf == NULL)
		return;
	ExecDropSingleTupleTableSlot(scan->stored);
	table_endscan(scan->leaf_scan);
	table_close(scan->leaf, NoLock);
	scan->leaf = NULL;
}

static void
open_leaf(RowScan *scan, Oid leaf)
{
	scan->leaf = table_open(leaf, AccessShareLock);
	if (scan->leaf->rd_tableam == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a local table", RelationGetRelationName(scan->leaf)));
	scan->leaf_scan = table_beginscan_strat(scan->leaf, scan->snapshot, 0, NULL, true, false);
	scan->stored = table_slot_create(scan->leaf, NULL);
	scan->map =
		compat_attrmap_by_name(RelationGetDescr(scan->leaf), scan->row->tts_tupleDescriptor);
}

/* NULL at the end. */
TupleTableSlot *
rows_next(RowScan *scan)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextSwitchTo(scan->caller);
	MemoryContextReset(scan->row_context);
	while (scan->leaf == NULL ||
		   !table_scan_getnextslot(scan->leaf_scan, ForwardScanDirection, scan->stored))
	{
		close_leaf(scan);
		if (scan->next_leaf == list_length(scan->leaves))
			return NULL;
		open_leaf(scan, list_nth_oid(scan->leaves, scan->next_leaf++));
	}
	MemoryContextSwitchTo(scan->row_context);
	return execute_attr_map_slot(scan->map, scan->stored, scan->row);
}

/* The current row as its leaf has it, with its system columns. */
TupleTableSlot *
rows_stored(const RowScan *scan)
{
	return scan->stored;
}

void
rows_end(RowScan *scan)
{
	MemoryContextSwitchTo(scan->caller);
	close_leaf(scan);
	ExecDropSingleTupleTableSlot(scan->row);
	UnregisterSnapshot(scan->snapshot);
	MemoryContextDelete(scan->row_context);
}
