/*
 * snapshot_renewal.c
 *	  Renew the snapshot of a lookup whose bucket was truncated before it got the lock.
 *
 * Under READ COMMITTED, PostgreSQL takes the snapshot of a client's statement, or of
 * one in a volatile function, once the plan's relations are locked. So a table that
 * was truncated and filled again during the wait does not look empty. A lookup locks
 * its bucket only as the executor starts, after the snapshot has been taken.
 *
 * Other statements, such as those of a stable function, share their caller's snapshot,
 * which must stay as it is. The executor is not told which kind it has. But a snapshot
 * that nobody else holds, and under which no query has run, could as well have been
 * taken later. Only such a snapshot is renewed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/pg_catalog_access.h"
#include "planner/snapshot_renewal.h"

/* Only a dirty snapshot has a use for this field. It is zero in each new MVCC snapshot. */
#define HAS_BEEN_USED(snapshot) ((snapshot)->speculativeToken)

static bool
is_own_snapshot(Snapshot snapshot)
{
	return ActiveSnapshotSet() && snapshot == GetActiveSnapshot() && snapshot->active_count == 1 &&
		   snapshot->regd_count == 1 && !HAS_BEEN_USED(snapshot);
}

static bool
has_new_file(Oid bucket, Snapshot snapshot)
{
	Form_pg_class before = catalog_class_as_of(bucket, snapshot);

	return before != NULL && before->relfilenode != catalog_class(bucket)->relfilenode;
}

static TransactionId *
copy_xids(const TransactionId *xids, Size count)
{
	Size size = count * sizeof(TransactionId);

	return count > 0 ? memcpy(MemoryContextAlloc(TopTransactionContext, size), xids, size) : NULL;
}

/*
 * Call when the bucket has been locked. The snapshot is changed in place, as the stack
 * of active snapshots is the caller's. It keeps its command ID.
 */
void
snapshot_renewal_after_lock(QueryDesc *execution, Oid bucket)
{
	Snapshot snapshot = execution->snapshot;
	Snapshot latest;

	if (IsolationUsesXactSnapshot() || IsInParallelMode() || !is_own_snapshot(snapshot) ||
		!has_new_file(bucket, snapshot))
		return;
	latest = GetTransactionSnapshot();

	/* Registered snapshots are ordered by xmin. */
	UnregisterSnapshot(snapshot);
	snapshot->xmin = latest->xmin;
	snapshot->xmax = latest->xmax;
	snapshot->xip = copy_xids(latest->xip, latest->xcnt);
	snapshot->xcnt = latest->xcnt;
	snapshot->subxip = copy_xids(latest->subxip, latest->subxcnt);
	snapshot->subxcnt = latest->subxcnt;
	snapshot->suboverflowed = latest->suboverflowed;
	snapshot->takenDuringRecovery = latest->takenDuringRecovery;
	execution->snapshot = RegisterSnapshot(snapshot);
}

/* Marks the snapshot of a query that has started, so that it is never renewed. */
void
snapshot_renewal_note_use(const QueryDesc *execution)
{
	if (execution->snapshot != InvalidSnapshot && IsMVCCSnapshot(execution->snapshot))
		HAS_BEEN_USED(execution->snapshot) = true;
}
