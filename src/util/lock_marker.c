/*
 * lock_marker.c
 *	  Refuse what would deadlock with an online change of a table's layout.
 *
 * Such a change keeps DDL out for long, and then needs every lock on the table
 * and on those that its foreign keys join. A statement that held one of these
 * and waited for the change would deadlock with it at its very end. The victim
 * would be the change, as it is the last to wait.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "util/lock.h"
#include "util/lock_marker.h"

/* Marks the table as being changed online. An abort releases a session-level marker too. */
void
lock_marker_take(Oid table, bool for_session)
{
	LOCKTAG tag = lock_tag(table, LOCK_FOR_MARKER);

	(void) LockAcquire(&tag, ExclusiveLock, for_session, false);
}

void
lock_marker_release_for_session(Oid table)
{
	LOCKTAG tag = lock_tag(table, LOCK_FOR_MARKER);

	LockRelease(&tag, ExclusiveLock, true);
}

/*
 * Raises an error if another session is changing the table online. Call before a wait
 * for a lock on the table or its descendants, if weaker locks may be held already.
 */
void
lock_marker_check(Oid table)
{
	LOCKTAG tag = lock_tag(table, LOCK_FOR_MARKER);
	int holders;

	/*
	 * A transaction that has ended releases its locks one by one, so it may still hold this one
	 * when we get another. GetLockConflicts passes over such a holder.
	 */
	(void) GetLockConflicts(&tag, ShareLock, &holders);
	if (holders > 0)
		ereport(
			ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			errmsg("the layout of table \"%s\" is being changed", get_rel_name(table)),
			errhint("Run the statement again when distbucket.progress no longer lists the table."));
}
