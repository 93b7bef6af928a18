/*
 * rows.h
 *	  Reading a table's buckets one after the other, below the executor.
 */
#ifndef DISTBUCKET_ROWS_H
#define DISTBUCKET_ROWS_H

#include "executor/tuptable.h"
#include "utils/snapshot.h"

typedef struct RowScan RowScan;

extern RowScan *rows_begin(Oid table, List *leaves, Snapshot snapshot);
extern TupleTableSlot *rows_next(RowScan *scan);
extern TupleTableSlot *rows_stored(const RowScan *scan);
extern void rows_end(RowScan *scan);

#endif
