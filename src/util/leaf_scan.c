/*
 * leaf_scan.c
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
#include "util/leaf_scan.h"

struct RowScan
{
	List *sources;
	int next_source;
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
	List *sources = NIL;
	ListCell *cell;

	foreach(cell, leaves)
	{
		Source *source = palloc0(sizeof(Source));

		source->relation = lfirst_oid(cell);
		sources = lappend(sources, source);
	}
	return rows_begin_sources(table, sources, snapshot);
}

RowScan *
rows_begin_sources(Oid table, List *sources, Snapshot snapshot)
{
	RowScan *scan = palloc0(sizeof(RowScan));
	Relation relation;

	scan->snapshot = IsMVCCSnapshot(snapshot) ? RegisterSnapshot(snapshot) : snapshot;
	scan->sources = sources;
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
open_leaf(RowScan *scan, const Source *source)
{
	scan->leaf = table_open(source->relation, AccessShareLock);
	if (scan->leaf->rd_tableam == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a local table", RelationGetRelationName(scan->leaf)));
	scan->leaf_scan = table_beginscan_strat(scan->leaf, scan->snapshot, 0, NULL, true, false);
	scan->stored = MakeSingleTupleTableSlot(
		source->descriptor != NULL ? source->descriptor : RelationGetDescr(scan->leaf),
		table_slot_callbacks(scan->leaf));
	scan->map =
		compat_attrmap_by_name(scan->stored->tts_tupleDescriptor, scan->row->tts_tupleDescriptor);
}

/* Moves on to the next row without looking into it. Returns false at the end. */
bool
rows_advance(RowScan *scan)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextSwitchTo(scan->caller);
	MemoryContextReset(scan->row_context);
	while (scan->leaf == NULL ||
		   !table_scan_getnextslot(scan->leaf_scan, ForwardScanDirection, scan->stored))
	{
		close_leaf(scan);
		if (scan->next_source == list_length(scan->sources))
			return false;
		open_leaf(scan, list_nth(scan->sources, scan->next_source++));
	}
	MemoryContextSwitchTo(scan->row_context);
	return true;
}

TupleTableSlot *
rows_current(RowScan *scan)
{
	return execute_attr_map_slot(scan->map, scan->stored, scan->row);
}

/* NULL at the end. */
TupleTableSlot *
rows_next(RowScan *scan)
{
	return rows_advance(scan) ? rows_current(scan) : NULL;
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
	if (IsMVCCSnapshot(scan->snapshot))
		UnregisterSnapshot(scan->snapshot);
	MemoryContextDelete(scan->row_context);
}

bool
rows_exist(Oid table, List *leaves, Snapshot snapshot)
{
	RowScan *scan = rows_begin(table, leaves, snapshot);
	bool found = rows_advance(scan);

	rows_end(scan);
	return found;
}
