/*
 * trigger_check.h
 *	  Whether the leaves of a source have their capture triggers.
 */
#ifndef DISTBUCKET_TRIGGER_CHECK_H
#define DISTBUCKET_TRIGGER_CHECK_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

#define TRIGGERS_PER_LEAF 2

/* What one leaf has of a log's triggers. */
typedef struct LeafTriggers
{
	List *triggers; /* their rows in pg_trigger */
	bool intact;
	const char *argument;
	Bitmapset *columns;
	bool tids;
	uint64 checksum;
} LeafTriggers;

extern List *trigger_check_logs_of(Oid leaf);
extern LeafTriggers trigger_check_read_leaf(Oid log, Oid leaf, Snapshot snapshot);
extern LeafTriggers trigger_check_leaf(Oid source, Oid log, Oid leaf);
extern uint64 trigger_check_leaf_checksum(Oid source, Oid log, Oid leaf, Snapshot snapshot);

extern bool trigger_check_is_complete(Oid source, const Bitmapset *columns, bool tids);
extern uint64 trigger_check_checksum(Oid source, Snapshot snapshot);

#endif
