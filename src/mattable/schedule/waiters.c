/*
 * waiters.c
 *	  Let a session ask the workers for an early refresh, and sleep until it is done.
 *
 * A request names a table and a time. The table is due for as long as its latest
 * refresh is older than that, so one refresh serves all who have asked before it.
 * A session has at most one request, which lasts only while it waits.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/condition_variable.h"
#include "storage/shmem.h"
#include "storage/spin.h"

#include "definition.h"
#include "mattable/schedule/waiters.h"
#include "util/shared.h"
#include "util/worker_slots.h"

typedef struct Waiter
{
	int pid;
	Oid database;
	Oid table;
	TimestampTz as_of;
} Waiter;

typedef struct WaiterList
{
	ConditionVariable progress; /* a worker may have moved a table's timestamps */
	slock_t lock;
	int count;
	Waiter waiters[FLEXIBLE_ARRAY_MEMBER];
} WaiterList;

/* NULL unless the library was preloaded. */
static WaiterList *shared;

static Size
memory_size(void)
{
	return add_size(offsetof(WaiterList, waiters), mul_size(MaxBackends, sizeof(Waiter)));
}

static void
initialize_memory(void *memory)
{
	shared = memory;
	ConditionVariableInit(&shared->progress);
	SpinLockInit(&shared->lock);
}

void
waiters_request_memory(void)
{
	static SharedArea area = {"distbucket waiters", memory_size, initialize_memory, NULL};

	shared_request(&area);
}

/* Removes this session's request, if it has one. The caller holds the spinlock. */
static void
remove_own_request(void)
{
	for (int i = 0; i < shared->count; i++)
	{
		if (shared->waiters[i].pid == MyProcPid)
			shared->waiters[i] = shared->waiters[--shared->count];
	}
}

/*
 * Asks for a refresh of the table, and of those upstream, that is as of the time or later.
 * The caller must call waiters_withdraw() in the end, even if its process exits.
 */
void
waiters_ask(Oid table, TimestampTz as_of)
{
	SpinLockAcquire(&shared->lock);
	remove_own_request();
	shared->waiters[shared->count++] = (Waiter){MyProcPid, MyDatabaseId, table, as_of};
	SpinLockRelease(&shared->lock);
	slots_nudge(MyDatabaseId);
}

/* Ends this session's request and its sleep, if any. */
void
waiters_withdraw(void)
{
	ConditionVariableCancelSleep();
	SpinLockAcquire(&shared->lock);
	remove_own_request();
	SpinLockRelease(&shared->lock);
}

/* Sleeps until waiters_wake(), or for so long. It may return early, and the first call does. */
void
waiters_sleep(long milliseconds)
{
	(void) ConditionVariableTimedSleep(&shared->progress, milliseconds, PG_WAIT_EXTENSION);
}

/* Returns the latest time that a session has asked of the table, or NEVER. */
TimestampTz
waiters_wanted_time(Oid table)
{
	TimestampTz wanted = NEVER;

	if (shared == NULL)
		return NEVER;
	SpinLockAcquire(&shared->lock);
	for (const Waiter *waiter = shared->waiters; waiter < shared->waiters + shared->count; waiter++)
	{
		if (waiter->table == table && waiter->database == MyDatabaseId)
			wanted = Max(wanted, waiter->as_of);
	}
	SpinLockRelease(&shared->lock);
	return wanted;
}

/* Has all waiters look at their tables again. */
void
waiters_wake(void)
{
	ConditionVariableBroadcast(&shared->progress);
}
