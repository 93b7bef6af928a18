/*
 * yield.c
 *	  Cancel a long refresh when DDL waits for the table that it is writing.
 *
 * Readers would queue behind that DDL, and DROP or SUSPEND is how one stops a
 * runaway refresh. As with autovacuum, the work is done again later. DDL on a
 * source waits for a refresh as it would for any query, or frequent DDL could
 * keep a table from ever being refreshed. Runs in the launcher.
 */
#include "postgres.h"

#include <signal.h>

#include "storage/lock.h"
#include "utils/timestamp.h"

#include "worker/yield.h"

#define CHECK_EVERY_MS 250

static bool
is_written_by(const LockData *locks, const LOCKTAG *relation, int pid)
{
	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];

		if (lock->pid == pid && (lock->holdMask & LOCKBIT_ON(RowExclusiveLock)) &&
			memcmp(&lock->locktag, relation, sizeof(LOCKTAG)) == 0)
			return true;
	}
	return false;
}

static bool
blocks_someone(const LockData *locks, const Slot *slot)
{
	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];

		if (lock->waitLockMode >= ShareLock && lock->leaderPid != slot->pid &&
			is_written_by(locks, &lock->locktag, slot->pid))
			return true;
	}
	return false;
}

void
yield_to_waiting_users(const Slot *slots, TimestampTz now)
{
	static TimestampTz checked_at;
	const LockData *locks = NULL;

	if (!TimestampDifferenceExceeds(checked_at, now, CHECK_EVERY_MS))
		return;
	checked_at = now;

	for (int i = 0; i < MAX_WORKER_SLOTS; i++)
	{
		Slot *shared = &slots_shared->slots[i];
		bool same_job;

		if (slots[i].state != SLOT_BUSY ||
			!TimestampDifferenceExceeds(slots[i].since, now, CHECK_EVERY_MS))
			continue;
		if (locks == NULL)
			locks = GetLockStatusData();
		if (!blocks_someone(locks, &slots[i]))
			continue;

		SpinLockAcquire(&slots_shared->lock);
		same_job = shared->state == SLOT_BUSY && shared->since == slots[i].since;
		shared->yielding = same_job;
		SpinLockRelease(&slots_shared->lock);
		if (same_job)
			(void) kill(slots[i].pid, SIGINT);
	}
}
