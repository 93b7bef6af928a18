/*
 * claim.c
 *	  Refuse what would deadlock with an online change of a table's layout.
 *
 * Such a change keeps DDL out for long, and then needs every lock on the table
 * and on those that its foreign keys join. A statement that held one of these
 * and waited for the change would deadlock with it at its very end. The victim
 * would be the change, as it is the last to wait.
 *
 * A claim is an object lock on a part of a trigger. capture.c has the previous ones.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"

#include "util/claim.h"

#define CLAIM_LOCK 4

static LOCKTAG
tag_of(Oid table)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, TriggerRelationId, table, CLAIM_LOCK);
	return tag;
}

/* An abort releases a session's claim too. */
void
claim_take(Oid table, bool for_session)
{
	LOCKTAG tag = tag_of(table);

	(void) LockAcquire(&tag, ExclusiveLock, for_session, false);
}

void
claim_release_for_session(Oid table)
{
	LOCKTAG tag = tag_of(table);

	LockRelease(&tag, ExclusiveLock, true);
}

/* Call before a wait for a lock on the table or its parts, if weaker locks may be held already. */
void
claim_check(Oid table)
{
	LOCKTAG tag = tag_of(table);

	if (LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		ereport(
			ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			errmsg("the layout of table \"%s\" is being changed", get_rel_name(table)),
			errhint("Run the statement again when distbucket.progress no longer lists the table."));
	LockRelease(&tag, ShareLock, false);
}
