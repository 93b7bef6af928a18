/*
 * locks.c
 *	  Take strong locks on a busy table without making its users queue for long.
 *
 * Whoever asks for a lock after us waits behind us. So we first wait, outside
 * the queue, for the transactions that hold it now, and then join the queue for
 * a moment only. The first kind of wait is seen by the deadlock detector.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "capture/log.h"
#include "layout/foreign_keys.h"
#include "online/locks.h"
#include "util/scope.h"

/* For all locks of one attempt together. */
#define QUEUE_MS 100

#define PAUSE_MS 400

typedef struct Attempt
{
	List *relations;
	LOCKMODE mode;
	int taken;
} Attempt;

/* All that a change of the table's layout alters or drops. */
List *
locks_for_switch(Oid table)
{
	List *relations = NIL;
	ListCell *cell;

	foreach(cell, lcons_oid(table, foreign_keys_other_tables(table)))
		relations =
			list_concat(relations, find_all_inheritors(lfirst_oid(cell), AccessShareLock, NULL));
	foreach(cell, find_all_inheritors(table, NoLock, NULL))
	{
		Relation relation = table_open(lfirst_oid(cell), NoLock);

		relations = list_concat(relations, RelationGetIndexList(relation));
		if (OidIsValid(relation->rd_rel->reltoastrelid))
			relations = lappend_oid(relations, relation->rd_rel->reltoastrelid);
		table_close(relation, NoLock);
	}
	return lappend_oid(relations, log_find(table));
}

/* Autovacuum gives way only to a long wait, and this one holds up no query. */
void
locks_stop_maintenance(List *relations)
{
	ListCell *cell;

	foreach(cell, relations)
		LockRelationOid(lfirst_oid(cell), ShareUpdateExclusiveLock);
}

void
locks_wait_for_holders(List *relations, LOCKMODE mode)
{
	List *tags = NIL;
	ListCell *cell;

	foreach(cell, relations)
	{
		LOCKTAG *tag = palloc(sizeof(LOCKTAG));

		SET_LOCKTAG_RELATION(*tag, MyDatabaseId, lfirst_oid(cell));
		tags = lappend(tags, tag);
	}
	WaitForLockersMultiple(tags, mode, false);
	list_free_deep(tags);
}

static void
take_all(void *argument)
{
	Attempt *attempt = argument;
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), QUEUE_MS);
	Scope scope = scope_enter();

	for (; attempt->taken < list_length(attempt->relations); attempt->taken++)
	{
		long left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);

		scope_set("lock_timeout", psprintf("%ld", Max(left, 1)));
		LockRelationOid(list_nth_oid(attempt->relations, attempt->taken), attempt->mode);
	}
	scope_leave(scope);

	/* The timeout may have struck just as a lock was granted. */
	CHECK_FOR_INTERRUPTS();
}

/*
 * Takes all the locks or none. The relation that was busy moves to the front of
 * the list, as its users may have been waiting for a lock that we took before.
 */
bool
locks_try(List *relations, LOCKMODE mode)
{
	Attempt attempt = {relations, mode, 0};
	ErrorData *error = scope_try(take_all, &attempt);

	if (error == NULL)
		return true;
	if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(error);
	for (int i = Min(attempt.taken, list_length(relations) - 1); i > 0; i--)
	{
		Oid busy = list_nth_oid(relations, i);

		lfirst_oid(list_nth_cell(relations, i)) = list_nth_oid(relations, i - 1);
		lfirst_oid(list_nth_cell(relations, i - 1)) = busy;
	}
	FreeErrorData(error);
	return false;
}

/* Lets those who queued behind a failed attempt get on. */
void
locks_pause(void)
{
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, PAUSE_MS,
					 PG_WAIT_EXTENSION);
}
