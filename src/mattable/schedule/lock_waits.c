/*
 * lock_waits.c
 *	  Remember the lock that each table's refresh could not get, for its "reason".
 *
 * A worker does not stay in the lock's queue, so pg_locks does not tell. Each try
 * renews its entry, and the oldest entry makes room for a new one.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/spin.h"
#include "utils/lsyscache.h"

#include "mattable/schedule/lock_waits.h"
#include "util/shared.h"
#include "util/sql.h"

#define MAX_LOCK_WAITS 256

typedef struct LockWait
{
	Oid database;
	Oid table;
	uint64 serial; /* 0 if the entry is unused */
	LOCKTAG tag;
	LOCKMODE mode;
} LockWait;

typedef struct LockWaits
{
	slock_t lock;
	uint64 last_serial;
	LockWait entries[MAX_LOCK_WAITS];
} LockWaits;

static LockWaits *shared;

static Size
memory_size(void)
{
	return sizeof(LockWaits);
}

static void
initialize_memory(void *memory)
{
	shared = memory;
	SpinLockInit(&shared->lock);
}

void
lock_waits_request_memory(void)
{
	static SharedArea area = {"distbucket lock waits", memory_size, initialize_memory, NULL};

	shared_request(&area);
}

/* Finds the table's entry, or else the oldest. The caller holds the spinlock. */
static LockWait *
find_entry(Oid database, Oid table)
{
	LockWait *oldest = shared->entries;

	for (LockWait *entry = shared->entries; entry < shared->entries + MAX_LOCK_WAITS; entry++)
	{
		if (entry->database == database && entry->table == table)
			return entry;
		if (entry->serial < oldest->serial)
			oldest = entry;
	}
	return oldest;
}

/* Records that the table's refresh needs a lock that is not to be had. */
void
lock_waits_note(Oid database, Oid table, const LOCKTAG *tag, LOCKMODE mode)
{
	LockWait *entry;

	SpinLockAcquire(&shared->lock);
	entry = find_entry(database, table);
	*entry = (LockWait){database, table, ++shared->last_serial, *tag, mode};
	SpinLockRelease(&shared->lock);
}

/* Locks a relation for the table's refresh. If that would mean waiting, notes so and returns false.
 */
bool
lock_waits_try(Oid table, Oid relation, LOCKMODE mode)
{
	LOCKTAG tag;

	if (ConditionalLockRelationOid(relation, mode))
		return true;
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relation);
	lock_waits_note(MyDatabaseId, table, &tag, mode);
	return false;
}

/* Records that the table's refresh has got through. */
void
lock_waits_forget(Oid table)
{
	LockWait *entry;

	SpinLockAcquire(&shared->lock);
	entry = find_entry(MyDatabaseId, table);
	if (entry->database == MyDatabaseId && entry->table == table)
		*entry = (LockWait){0};
	SpinLockRelease(&shared->lock);
}

/* Finds a holder of a lock that conflicts with the wanted one, or else a waiter for one; or NULL.
 */
static const LockInstanceData *
find_blocker(const LockWait *wait)
{
	const LockData *locks = GetLockStatusData();
	LOCKMASK conflicts = GetLockTagsMethodTable(&wait->tag)->conflictTab[wait->mode];
	const LockInstanceData *waiter = NULL;

	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];

		if (memcmp(&lock->locktag, &wait->tag, sizeof(LOCKTAG)) != 0)
			continue;
		if ((lock->holdMask & conflicts) != 0)
			return lock;
		if (lock->waitLockMode != NoLock && (LOCKBIT_ON(lock->waitLockMode) & conflicts) != 0)
			waiter = lock;
	}
	return waiter;
}

static const char *
describe_object(const LOCKTAG *tag)
{
	StringInfoData text;

	if (tag->locktag_type == LOCKTAG_RELATION && get_rel_name(tag->locktag_field2) != NULL)
		return sql_table(tag->locktag_field2);
	initStringInfo(&text);
	DescribeLockTag(&text, tag);
	return text.data;
}

/* Names the lock that is in the way of the table's refresh. Returns NULL if none is known to be. */
const char *
lock_waits_describe(Oid table)
{
	const LockInstanceData *blocker;
	LockWait wait;

	SpinLockAcquire(&shared->lock);
	wait = *find_entry(MyDatabaseId, table);
	SpinLockRelease(&shared->lock);
	blocker = wait.database == MyDatabaseId && wait.table == table ? find_blocker(&wait) : NULL;
	if (blocker == NULL)
		return NULL;
	return psprintf("%s on %s, behind %s", GetLockmodeName(DEFAULT_LOCKMETHOD, wait.mode),
					describe_object(&wait.tag),
					blocker->pid != 0 ? psprintf("process %d", blocker->pid)
									  : "a prepared transaction");
}
