/*
 * worker_slots.c
 *	  The workers' shared memory, and what users' backends do with it.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "definition.h"
#include "util/commit.h"
#include "util/shared.h"
#include "util/worker_slots.h"

Slots *slots_shared;

static Size
memory_size(void)
{
	return sizeof(Slots);
}

static void
initialize_memory(void *memory)
{
	slots_shared = memory;
	slots_shared->created_at = GetCurrentTimestamp();
	SpinLockInit(&slots_shared->lock);
}

void
slots_request_memory(void)
{
	static SharedArea area = {"distbucket workers", memory_size, initialize_memory, NULL};

	shared_request(&area);
}

/* Fills an array of MAX_WORKER_SLOTS. */
void
slots_copy(Slot *copy)
{
	if (slots_shared == NULL)
	{
		memset(copy, 0, MAX_WORKER_SLOTS * sizeof(Slot));
		return;
	}
	SpinLockAcquire(&slots_shared->lock);
	memcpy(copy, slots_shared->slots, sizeof(slots_shared->slots));
	SpinLockRelease(&slots_shared->lock);
}

/* Has the launcher look at the list of databases again, and a worker look at this one. */
void
slots_wake(Oid database)
{
	Latch *launcher;
	int count;

	if (slots_shared == NULL)
		return;
	SpinLockAcquire(&slots_shared->lock);
	count = slots_shared->wake_ups;
	if (count < MAX_WAKE_UPS)
		slots_shared->to_wake[count] = database;
	if (count == 0 || (count <= MAX_WAKE_UPS && slots_shared->to_wake[count - 1] != database))
		slots_shared->wake_ups++;
	launcher = slots_shared->launcher;
	SpinLockRelease(&slots_shared->lock);
	if (launcher != NULL)
		SetLatch(launcher);
}

void
slots_wake_at_commit(void)
{
	commit_after(slots_wake, MyDatabaseId);
}

/* Has a worker list the database's work again. This is quicker than slots_wake() if it has one. */
void
slots_nudge(Oid database)
{
	Latch *latches[MAX_WORKER_SLOTS];
	int count = 0;

	SpinLockAcquire(&slots_shared->lock);
	for (Slot *slot = slots_shared->slots; slot < slots_shared->slots + MAX_WORKER_SLOTS; slot++)
	{
		if (slot->database == database && (slot->state == SLOT_IDLE || slot->state == SLOT_BUSY))
		{
			slot->woken = true;
			latches[count++] = slot->latch;
		}
	}
	SpinLockRelease(&slots_shared->lock);
	if (count == 0)
		slots_wake(database);
	while (count > 0)
		SetLatch(latches[--count]);
}

bool
slots_is_refreshing(Oid table)
{
	Slot slots[MAX_WORKER_SLOTS];

	slots_copy(slots);
	for (int i = 0; i < MAX_WORKER_SLOTS; i++)
	{
		if (slots[i].state == SLOT_BUSY && slots[i].database == MyDatabaseId &&
			slots[i].table == table)
			return true;
	}
	return false;
}

/* This database's entry, or else the one that is due first. The caller holds the spinlock. */
static Timer *
find_timer(TimerKind kind)
{
	Timer *first = slots_shared->timers;

	for (Timer *timer = slots_shared->timers; timer < slots_shared->timers + MAX_TIMERS; timer++)
	{
		if (timer->database == MyDatabaseId && timer->kind == kind)
			return timer;
		if (timer->due < first->due)
			first = timer;
	}
	return first;
}

/* When this database's job is due; NEVER if that has been forgotten. */
TimestampTz
slots_timer(TimerKind kind)
{
	Timer timer;

	SpinLockAcquire(&slots_shared->lock);
	timer = *find_timer(kind);
	SpinLockRelease(&slots_shared->lock);
	return timer.database == MyDatabaseId && timer.kind == kind ? timer.due : NEVER;
}

void
slots_set_timer(TimerKind kind, TimestampTz due)
{
	SpinLockAcquire(&slots_shared->lock);
	*find_timer(kind) = (Timer){MyDatabaseId, kind, due};
	SpinLockRelease(&slots_shared->lock);
}

/* Has a worker do the job at once. */
void
slots_hasten(TimerKind kind)
{
	slots_set_timer(kind, GetCurrentTimestamp());
	slots_wake(MyDatabaseId);
}

/* The caller holds a lock on the database, which keeps new workers out. */
void
slots_stop_workers(Oid database)
{
	for (int i = 0; slots_shared != NULL && i < MAX_WORKER_SLOTS; i++)
	{
		Slot *slot = &slots_shared->slots[i];
		int pid = 0;

		SpinLockAcquire(&slots_shared->lock);
		if (slot->database == database && (slot->state == SLOT_IDLE || slot->state == SLOT_BUSY))
		{
			slot->stopping = true;
			pid = slot->pid;
		}
		SpinLockRelease(&slots_shared->lock);
		if (pid != 0)
			(void) kill(pid, SIGTERM);
	}
}
