/*
 * lock.c
 *	  Lock a table for a purpose of our own.
 *
 * Each is an object lock on a sub-object of a trigger that has the table's OID.
 * Triggers have no sub-objects, so nothing else takes such a lock.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "util/lock.h"

static Oid *refused_table; /* see lock_refuse_waits() */

LOCKTAG
lock_tag(Oid table, LockPurpose purpose)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, TriggerRelationId, table, purpose);
	return tag;
}

/*
 * Takes one of our locks until the transaction ends; returns false if that would mean
 * waiting and "wait" is not set. Once the lock is granted, our caches know what its
 * last holder did.
 */
bool
lock_take(Oid table, LockPurpose purpose, LOCKMODE mode, bool wait)
{
	LOCKTAG tag = lock_tag(table, purpose);

	if (LockAcquire(&tag, mode, false, !wait) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	return true;
}

/* Locks a materialized table against DDL and against other refreshes, but not against readers. */
bool
lock_for_refresh(Oid table, bool wait)
{
	if (wait)
		LockRelationOid(table, RowExclusiveLock);
	else if (!ConditionalLockRelationOid(table, RowExclusiveLock))
		return false;
	return lock_take(table, LOCK_FOR_REFRESH, ExclusiveLock, wait);
}

/*
 * Has lock_for_triggers() fail where it would wait, and store the table's OID. NULL ends that.
 *
 * A refresh holds a weaker lock on its sources by then. If it waited for someone who went on to
 * ask for an exclusive lock, PostgreSQL would fail that request at once, whatever the timeouts.
 */
void
lock_refuse_waits(Oid *table)
{
	refused_table = table;
}

static void
lock_with_children(Oid root, Oid table)
{
	ListCell *cell;

	check_stack_depth();
	if (refused_table == NULL)
		LockRelationOid(table, ShareRowExclusiveLock);
	else if (!ConditionalLockRelationOid(table, ShareRowExclusiveLock))
	{
		*refused_table = root;
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not obtain lock on relation with OID %u", table));
	}
	if (get_rel_relkind(table) == '\0')
		return;
	foreach(cell, find_inheritance_children(table, NoLock))
		lock_with_children(root, lfirst_oid(cell));
}

/* Locks a table and its children as CREATE TRIGGER does. The table may be gone. */
void
lock_for_triggers(Oid table)
{
	lock_with_children(table, table);
}
