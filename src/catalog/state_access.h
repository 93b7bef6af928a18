/*
 * state_access.h
 *	  The rows that the extension keeps about each materialized table.
 */
#ifndef DISTBUCKET_STATE_ACCESS_H
#define DISTBUCKET_STATE_ACCESS_H

#include "access/genam.h"

typedef struct StateScan
{
	TupleDesc type;

	Relation relation;
	LOCKMODE lock;
	Snapshot snapshot;
	SysScanDesc scan;
} StateScan;

extern StateScan state_scan_open(const char *name, LOCKMODE lock, Snapshot snapshot, Oid table,
								 const ScanKeyData *second_key);
extern HeapTuple state_scan_next(const StateScan *records);
extern void state_scan_read(const StateScan *records, HeapTuple tuple, int count, Datum *values,
							bool *nulls);
extern void state_scan_put(const StateScan *records, Datum *values, bool *nulls);
extern void state_scan_delete(const StateScan *records);
extern void state_scan_close(const StateScan *records);

#endif
