/*
 * idle_timestamps.c
 *	  Keep the timestamps of idle materialized tables in shared memory, so that
 *	  a table can stay fresh without anything being written.
 *
 * An entry speaks of one version of a table's state row, and so of the contents
 * that go with that. It is thus true under any snapshot that sees the version,
 * and any write of the row retires it. Losing one only makes a table look
 * staler than it is.
 *
 * A table can be in any entry of the one set that it hashes to.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "catalog/idle_timestamps.h"
#include "util/shared.h"

#define SETS 512
#define ENTRIES_PER_SET 16

typedef struct IdleEntry
{
	Oid database;
	Oid table;
	TransactionId version;
	TimestampTz data_timestamp;
	TimestampTz refreshed_at;
	TimestampTz needed_until;
} IdleEntry;

typedef struct IdleEntrySet
{
	slock_t lock;
	IdleEntry entries[ENTRIES_PER_SET];
} IdleEntrySet;

/* NULL unless the library was preloaded. */
static IdleEntrySet *sets;

static Size
memory_size(void)
{
	return SETS * sizeof(IdleEntrySet);
}

static void
initialize_memory(void *memory)
{
	sets = memory;
	for (int i = 0; i < SETS; i++)
		SpinLockInit(&sets[i].lock);
}

void
idle_request_memory(void)
{
	static SharedArea area = {"distbucket idle tables", memory_size, initialize_memory, NULL};

	shared_request(&area);
}

static IdleEntrySet *
set_of(Oid table)
{
	return &sets[hash_combine(murmurhash32(MyDatabaseId), murmurhash32(table)) % SETS];
}

static bool
is_about(const IdleEntry *entry, Oid table)
{
	return entry->table == table && entry->database == MyDatabaseId;
}

/* Finds the table's own entry, or else the one that is needed least. */
static IdleEntry *
find_entry(IdleEntrySet *set, Oid table)
{
	IdleEntry *spare = set->entries;

	for (IdleEntry *entry = set->entries; entry < set->entries + ENTRIES_PER_SET; entry++)
	{
		if (is_about(entry, table))
			return entry;
		if (entry->needed_until < spare->needed_until)
			spare = entry;
	}
	return spare;
}

/*
 * Records the timestamps of an idle table. Returns false if there is no room; only a refresh
 * can then move them.
 */
bool
idle_remember(const RefreshState *state, TimestampTz needed_until)
{
	IdleEntrySet *set = set_of(state->table);
	TimestampTz now = GetCurrentTimestamp();
	IdleEntry *entry;
	bool has_room;

	SpinLockAcquire(&set->lock);
	entry = find_entry(set, state->table);
	has_room = is_about(entry, state->table) || entry->needed_until < now;
	if (has_room)
		*entry = (IdleEntry){MyDatabaseId,			state->table,		 state->version,
							 state->data_timestamp, state->refreshed_at, needed_until};
	SpinLockRelease(&set->lock);
	return has_room;
}

/* Brings a state that was just read up to date. */
void
idle_recall(RefreshState *state)
{
	IdleEntrySet *set;
	IdleEntry entry;

	if (sets == NULL || !state->stored)
		return;
	set = set_of(state->table);
	SpinLockAcquire(&set->lock);
	entry = *find_entry(set, state->table);
	SpinLockRelease(&set->lock);

	if (!is_about(&entry, state->table) || entry.version != state->version)
		return;
	state->data_timestamp = Max(state->data_timestamp, entry.data_timestamp);
	state->refreshed_at = Max(state->refreshed_at, entry.refreshed_at);
	state->idle = true;
}
