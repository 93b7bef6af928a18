/*
 * state_access.h
 *	  The rows that the extension keeps about each materialized table.
 */
#ifndef DISTBUCKET_STATE_ACCESS_H
#define DISTBUCKET_STATE_ACCESS_H

#include "access/genam.h"

typedef struct Records
{
	TupleDesc type;

	Relation relation;
	LOCKMODE lock;
	Snapshot snapshot;
	SysScanDesc scan;
} Records;

extern Records records_open(const char *name, LOCKMODE lock, Snapshot snapshot, Oid table,
							const ScanKeyData *second_key);
extern HeapTuple records_next(const Records *records);
extern void records_read(const Records *records, HeapTuple tuple, int count, Datum *values,
						 bool *nulls);
extern void records_put(const Records *records, Datum *values, bool *nulls);
extern void records_delete(const Records *records);
extern void records_close(const Records *records);

#endif
