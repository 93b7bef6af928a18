/*
 * log.h
 *	  The log of changes to one source table.
 */
#ifndef DISTBUCKET_LOG_H
#define DISTBUCKET_LOG_H

#include "access/tableam.h"
#include "access/transam.h"

/* A changed row, or an amount by which the source's stamp has changed: see trigger_setup.c. */
typedef struct LogEntry
{
	FullTransactionId xid; /* of the top transaction */
	CommandId command;
	bytea *old_row; /* NULL if there is none */
	bytea *new_row;
	uint64 stamp;
} LogEntry;

typedef struct LogScan
{
	Relation log;
	TableScanDesc scan;
	HeapTuple tuple;
	LogEntry entry;
} LogScan;

extern Oid log_find(Oid source);
extern Oid log_create(Oid source);

extern void log_append_rows(Oid log, bytea *old_row, bytea *new_row, bool at_end);
extern void log_append_checksum(Oid log, uint64 stamp);
extern void log_append_invalidation(Oid log);

extern LogScan *log_begin(Oid log, LOCKMODE lock, Snapshot snapshot);
extern void log_skip_to(LogScan *scan, BlockNumber block);
extern const LogEntry *log_next(LogScan *scan);
extern void log_end(LogScan *scan);

#endif
