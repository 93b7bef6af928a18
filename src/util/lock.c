/*
 * lock.c
 *	  Lock a table for a purpose of our own.
 *
 * Each is an object lock on a sub-object of a trigger that has the table's OID.
 * Triggers have no sub-objects, so nothing else takes such a lock.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"

#include "util/lock.h"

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
