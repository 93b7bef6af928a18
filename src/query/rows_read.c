/*
 * rows_read.c
 *	  Count the rows that refreshes read, for refresh_history.rows_read.
 *
 * A row counts each time that a scan of a source, a store or the table looks at it, whether
 * or not it passes the scan's filter. So does each logged change. Rows that a refresh has
 * computed, such as deltas, do not.
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "nodes/nodeFuncs.h"

#include "query/rows_read.h"

int64 rows_read_total;

static bool
add_scan(PlanState *node, void *context)
{
	if (IsA(node, SeqScanState) || IsA(node, SampleScanState) || IsA(node, IndexScanState) ||
		IsA(node, IndexOnlyScanState) || IsA(node, BitmapHeapScanState) ||
		IsA(node, TidScanState) || IsA(node, TidRangeScanState) || IsA(node, ForeignScanState))
	{
		const Instrumentation *counts = node->instrument;

		/* "tuplecount" has the rows of the last loop, and "ntuples" those of the others. */
		if (counts != NULL)
			rows_read_total += (int64) (counts->ntuples + counts->tuplecount + counts->nfiltered1 +
										counts->nfiltered2);
	}
	return planstate_tree_walker(node, add_scan, context);
}

/* Adds the rows that a query has read. It ran with INSTRUMENT_ROWS, and has not been ended. */
void
rows_read_add_scans(QueryDesc *execution)
{
	Assert(execution->instrument_options & INSTRUMENT_ROWS);
	add_scan(execution->planstate, NULL);
}
