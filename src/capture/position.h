/*
 * position.h
 *	  How far each table has read each log.
 */
#ifndef DISTBUCKET_POSITION_H
#define DISTBUCKET_POSITION_H

#include "capture/log.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

typedef struct Position
{
	Oid table;
	Oid source;
	Bitmapset *columns; /* of the source, that the table needs */
	bool tids;			/* the reader is an online redistribution, which needs TIDs instead */

	/* If the position is not valid, the rest means nothing, and the table needs a full refresh. */
	bool valid;
	uint64 stamp; /* the source's: see trigger_check.c */

	/* The snapshot that the log was last read with. */
	FullTransactionId horizon;
	FullTransactionId *running; /* in order */
	int running_count;
	FullTransactionId own_xid;
	CommandId own_command;
} Position;

extern List *position_list_of_table(Oid table);
extern List *position_list_of_source(Oid source);
extern Bitmapset *position_columns(Oid source, bool *tids);
extern void position_write(const Position *position);
extern void position_delete(const Position *position);

extern Position *position_copy(const Position *position);
extern void position_set(Position *position, Snapshot snapshot);
extern void position_move(Position *position, Snapshot snapshot);
extern bool position_sees(const Position *position, FullTransactionId xid, CommandId command);
extern FullTransactionId *position_named_xids(const Position *a, const Position *b, int *count);

#endif
