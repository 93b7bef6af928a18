/*
 * commit_mark.c
 *	  Make sure that the invalidations of all commits between two moments have arrived.
 *
 * A commit is visible before its invalidations are sent, but its locks are released only
 * after. catalog_cache_catch_up() therefore looks at the locks on a relation. This file
 * looks at the lock that each transaction has on its own XID, which answers for all
 * relations at once: the work follows the number of commits, and not that of partitions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "storage/lock.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"

#include "catalog/commit_mark.h"

/*
 * Marks the present. There is no mark on a standby, where transactions hold no such locks,
 * nor where taking a snapshot is forbidden or could fix that of the transaction.
 */
CommitMark
commit_mark_now(void)
{
	CommitMark mark = {0};
	Snapshot latest;

	if (RecoveryInProgress() || IsInParallelMode() || IsolationUsesXactSnapshot())
		return mark;
	latest = GetLatestSnapshot();
	mark.next = ReadNextFullTransactionId();
	mark.xmax = latest->xmax;
	mark.own = GetTopTransactionIdIfAny();
	mark.command = latest->curcid;
	for (uint32 i = 0; i < latest->xcnt; i++)
		mark.running = lappend_oid(mark.running, latest->xip[i]);
	return mark;
}

/*
 * Does the snapshot see all that could be seen at the mark? Both are of this transaction.
 * While xmax stays the same, the list of running transactions can only shrink.
 */
bool
commit_mark_precedes(const CommitMark *mark, Snapshot snapshot)
{
	if (!TransactionIdIsValid(mark->xmax) || snapshot->curcid < mark->command)
		return false;
	if (snapshot->xmax == mark->xmax)
		return (int) snapshot->xcnt <= list_length(mark->running);
	return TransactionIdFollows(snapshot->xmax, mark->xmax);
}

/* Was the transaction in progress at the mark, or has it released its locks by now? */
static bool
is_settled(TransactionId xid, const CommitMark *mark)
{
	LOCKTAG tag;

	SET_LOCKTAG_TRANSACTION(tag, xid);
	return !TransactionIdIsValid(xid) || xid == mark->own || LockWaiterCount(&tag) == 0 ||
		   list_member_oid(mark->running, xid);
}

/*
 * Takes in the invalidations of the transactions that ended between the marks. Returns false
 * if some may be yet to come, or if more than "limit" transactions would have to be looked at.
 */
bool
commit_mark_catch_up(const CommitMark *from, const CommitMark *to, int limit)
{
	TransactionId xid = from->xmax;
	ListCell *cell;

	if (!TransactionIdIsValid(from->xmax) || !TransactionIdIsValid(to->xmax) ||
		U64FromFullTransactionId(to->next) - U64FromFullTransactionId(from->next) >
			(uint64) limit ||
		to->xmax - from->xmax + list_length(from->running) > (uint32) limit)
		return false;

	/* Our own may have been prepared, and committed by another session. */
	if (!is_settled(from->own, to))
		return false;
	foreach(cell, from->running)
	{
		if (!is_settled(lfirst_oid(cell), to))
			return false;
	}
	while (xid != to->xmax)
	{
		if (!is_settled(xid, to))
			return false;
		TransactionIdAdvance(xid);
	}
	AcceptInvalidationMessages();
	InvalidateCatalogSnapshot();
	return true;
}
