/*
 * log.h
 *	  The log of changes to one source table.
 */
#ifndef DISTBUCKET_LOG_H
#define DISTBUCKET_LOG_H

#include "access/htup.h"
#include "access/transam.h"
#include "lib/stringinfo.h"
#include "utils/relcache.h"

/* The columns of the log's index. */
#define LOG_KEY_XID 1
#define LOG_KEY_COMMAND 2

/* A row as the log stores it: see image.c. The data is NULL if there is no row. */
typedef struct RowImage
{
	char *data;
	int32 size;
} RowImage;

/* One inserted, updated or deleted row. */
typedef struct LogChange
{
	CommandId command;
	RowImage old_row;
	RowImage new_row;
} LogChange;

typedef enum LogEntryKind
{
	LOG_ENTRY_BATCH,	/* changes of one transaction */
	LOG_ENTRY_CHECKSUM, /* an amount by which the catalog checksum has changed */
	LOG_ENTRY_ROW		/* one change, as version 0.1 logged it */
} LogEntryKind;

/* A tuple of the log. Its values may be toasted. */
typedef struct LogEntry
{
	LogEntryKind kind;
	FullTransactionId xid; /* of the top transaction */
	CommandId command;	   /* of the last change */
	int64 changes;		   /* a checksum amount counts as one */
	bytea *batch;
	uint64 amount;
	bytea *old_row; /* of LOG_ENTRY_ROW; NULL if there is none */
	bytea *new_row;
} LogEntry;

extern Oid log_find(Oid source);
extern Oid log_create(Oid source);
extern Relation log_open_index(Relation log);

extern void log_pack_change(StringInfo batch, const LogChange *change);
extern int log_packed_size(const LogChange *change);
extern char *log_unpack_change(char *cursor, LogChange *change);

extern void log_append_batch(Oid log, const LogEntry *entry, CommandId first_command);
extern void log_append_checksum(Oid log, uint64 amount);
extern void log_append_invalidation(Oid log);
extern LogEntry log_read_entry(Relation log, HeapTuple tuple);

#endif
