/*
 * leaf_scan.h
 *	  Reading a table's buckets one after the other, below the executor.
 */
#ifndef DISTBUCKET_LEAF_SCAN_H
#define DISTBUCKET_LEAF_SCAN_H

#include "executor/tuptable.h"
#include "utils/snapshot.h"

/* Where a row version is stored. */
typedef struct Place
{
	Oid leaf;
	ItemPointerData tid;
} Place;

/* A leaf to read. Its descriptor is apart, as a heap may change hands; NULL stands for its own. */
typedef struct Source
{
	Oid relation;
	TupleDesc descriptor;

	Oid heir; /* for move.c: where a deleted row goes if it belongs in no new leaf */

	/* For rewrite_scan.c, and alike in all sources of a scan. */
	Snapshot as_of;		 /* if others may be writing to the leaf */
	bool stays_unfrozen; /* no row is frozen that was not before */
} Source;

typedef struct RowScan RowScan;

extern RowScan *rows_begin(Oid table, List *leaves, Snapshot snapshot);
extern RowScan *rows_begin_sources(Oid table, List *sources, Snapshot snapshot);
extern TupleTableSlot *rows_next(RowScan *scan);
extern bool rows_advance(RowScan *scan);
extern TupleTableSlot *rows_current(RowScan *scan);
extern TupleTableSlot *rows_stored(const RowScan *scan);
extern void rows_end(RowScan *scan);

extern bool rows_exist(Oid table, List *leaves, Snapshot snapshot);

#endif
