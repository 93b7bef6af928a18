/*
 * tidy.c
 *	  Let the partitions of a materialized table come and go, without a reader
 *	  seeing half a refresh or waiting for one.
 *
 * An emptied partition is dropped once no snapshot can see a row of it, and
 * only if the table's lock is free at that moment.
 *
 * A query that was planned before a partition was attached can take its
 * snapshot after the rows have been committed, and would miss just those. So a
 * worker commits new partitions first and lets such queries pass. A refresh in
 * a user's transaction cannot, and instead takes the table's lock for the
 * instant of its commit, if that comes free soon.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/procsignal.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "catalog/system.h"
#include "layout/partitions.h"
#include "refresh/plan.h"
#include "refresh/tidy.h"
#include "util/commit.h"
#include "util/scope.h"

#define PATIENCE_MS 200
#define ANY_BACKEND (-1)

/* The tables that got partitions in this transaction. */
static List *grown_tables;

static void
pause_a_millisecond(void)
{
	(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 1, PG_WAIT_EXTENSION);
	CHECK_FOR_INTERRUPTS();
}

/* Raises an error if the lock is not free, and the caller tries again later. */
void
tidy_drop_empty_partitions(Oid table)
{
	Materialized *materialized = plan_lock(table, false) ? schedule_read(table) : NULL;
	Layout *layout;
	List *unseen;
	Scope scope;
	bool remaining;

	if (materialized == NULL)
		return;
	layout = layout_make(table, materialized->definition, true);
	scope = scope_enter_as(system_owner(table));
	scope_set("lock_timeout", "1ms");
	unseen = partitions_empty(layout, true);
	if (unseen != NIL && !ConditionalLockRelationOid(table, AccessExclusiveLock))
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("the table is in use"));
	partitions_drop(unseen);
	remaining = partitions_empty(layout, false) != NIL;
	scope_leave(scope);

	if (remaining != materialized->state->has_empty_partitions)
	{
		materialized->state->has_empty_partitions = remaining;
		state_write(materialized->state);
	}
}

static void
tidy(void *table)
{
	tidy_drop_empty_partitions(*(Oid *) table);
}

static void
try_to_tidy(Oid table)
{
	ErrorData *error = scope_try(tidy, &table);

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
}

/* For partitions that an earlier refresh emptied; there may be no worker to drop them. */
void
tidy_at_commit(Oid table)
{
	commit_before(try_to_tidy, table);
}

/* Locks are released after the commit's cache invalidations have been sent. */
static void
alert_readers(ResourceReleasePhase phase, bool committed, bool top_level, void *argument)
{
	List *tables = grown_tables;
	const LockData *locks;

	if (tables == NIL || !top_level || phase != RESOURCE_RELEASE_LOCKS)
		return;
	grown_tables = NIL;
	if (!committed)
		return;

	locks = GetLockStatusData();
	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];

		if (lock->pid != 0 && lock->pid != MyProcPid &&
			lock->locktag.locktag_type == LOCKTAG_RELATION &&
			lock->locktag.locktag_field1 == MyDatabaseId &&
			list_member_oid(tables, lock->locktag.locktag_field2))
			(void) SendProcSignal(lock->pid, PROCSIG_CATCHUP_INTERRUPT, ANY_BACKEND);
	}
}

/*
 * A transaction that has the table locked already reuses a cached plan without
 * reading invalidations, and would miss the new partitions to its end. The
 * signal has it read them before its next command.
 */
void
tidy_alert_readers_at_commit(Oid table)
{
	static bool callback_registered;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (!callback_registered)
		RegisterResourceReleaseCallback(alert_readers, NULL);
	callback_registered = true;
	grown_tables = list_append_unique_oid(grown_tables, table);
	MemoryContextSwitchTo(caller);
}

/* Never queues for the lock, as readers would queue behind it. */
static void
fence(Oid table)
{
	for (int i = 0; i < PATIENCE_MS && !ConditionalLockRelationOid(table, AccessExclusiveLock); i++)
		pause_a_millisecond();
}

void
tidy_fence_at_commit(Oid table)
{
	commit_before(fence, table);
}

/* Waits for the transactions that have the table open now. One that takes long is past planning. */
void
tidy_wait_for_readers(Oid table)
{
	VirtualTransactionId *reader;
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
	reader = GetLockConflicts(&tag, AccessExclusiveLock, NULL);
	for (int waited = 0; waited < PATIENCE_MS && VirtualTransactionIdIsValid(*reader);)
	{
		if (VirtualXactLock(*reader, false))
			reader++;
		else
		{
			pause_a_millisecond();
			waited++;
		}
	}
}
