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
 * While a table is quiet (see commit_watch.c), its timestamps are the present.
 * No worker looks at it then, so its entry is kept, and whoever ends the quiet
 * wakes one.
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
#include "util/worker_slots.h"

#define SETS 512
#define ENTRIES_PER_SET 16
#define GROUPS 64

typedef struct IdleEntry
{
	Oid database;
	Oid table;
	TransactionId version;
	TimestampTz data_timestamp;
	TimestampTz refreshed_at;
	int64 keep_for;			  /* microseconds */
	TimestampTz needed_until; /* DT_NOEND while it is quiet */
	int remembered_by;		  /* a process id */
	bool quiet;
	uint64 proposed_in; /* the round that made it quiet, or may yet; or 0 */
	ChannelSet channels;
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
 * Records the timestamps of an idle table, for at least so many microseconds. Returns false
 * if there is no room; only a refresh can then move them.
 */
bool
idle_remember(const RefreshState *state, int64 keep_for)
{
	IdleEntrySet *set = set_of(state->table);
	TimestampTz now = GetCurrentTimestamp();
	IdleEntry *entry;
	bool has_room;

	SpinLockAcquire(&set->lock);
	entry = find_entry(set, state->table);
	has_room = is_about(entry, state->table) || entry->needed_until < now;
	if (has_room)
		*entry = (IdleEntry){.database = MyDatabaseId,
							 .table = state->table,
							 .version = state->version,
							 .data_timestamp = state->data_timestamp,
							 .refreshed_at = state->refreshed_at,
							 .keep_for = keep_for,
							 .remembered_by = MyProcPid,
							 .needed_until = now + keep_for};
	SpinLockRelease(&set->lock);
	return has_room;
}

/* Copies the table's entry. Returns false if it has none. */
static bool
read_entry(Oid table, IdleEntry *copy)
{
	IdleEntrySet *set = set_of(table);

	SpinLockAcquire(&set->lock);
	*copy = *find_entry(set, table);
	SpinLockRelease(&set->lock);
	return is_about(copy, table);
}

/* Brings a state that was just read up to date. */
void
idle_recall(RefreshState *state)
{
	/* The clock is read first: a table that is quiet afterwards was quiet then. */
	TimestampTz now = GetCurrentTimestamp();
	IdleEntry entry;

	state->quiet = false;
	if (sets == NULL || !state->stored || !read_entry(state->table, &entry) ||
		entry.version != state->version)
		return;
	state->data_timestamp = Max(state->data_timestamp, entry.quiet ? now : entry.data_timestamp);
	state->refreshed_at = Max(state->refreshed_at, entry.quiet ? now : entry.refreshed_at);
	state->idle = true;
	state->quiet = entry.quiet;
}

/* Returns the time that was remembered for a quiet table, or NEVER if it is not quiet. */
TimestampTz
idle_quiet_since(Oid table)
{
	IdleEntry entry;

	return read_entry(table, &entry) && entry.quiet ? entry.refreshed_at : NEVER;
}

/* Lets writers to the channels veto the table's quiet. Returns the group of its entry. */
IdleGroups
idle_propose_quiet(Oid table, const ChannelSet *channels, uint64 round)
{
	IdleEntrySet *set = set_of(table);
	IdleEntry *entry;

	SpinLockAcquire(&set->lock);
	entry = find_entry(set, table);
	if (is_about(entry, table) && entry->remembered_by == MyProcPid)
	{
		entry->proposed_in = round;
		entry->channels = *channels;
	}
	SpinLockRelease(&set->lock);
	return UINT64CONST(1) << ((set - sets) % GROUPS);
}

/* Makes the table quiet, unless a writer or another worker has come since the proposal. */
void
idle_confirm_quiet(Oid table, uint64 round)
{
	IdleEntrySet *set = set_of(table);
	IdleEntry *entry;

	SpinLockAcquire(&set->lock);
	entry = find_entry(set, table);
	if (is_about(entry, table) && entry->proposed_in == round)
	{
		entry->quiet = true;
		entry->needed_until = DT_NOEND;
	}
	SpinLockRelease(&set->lock);
}

/* Stops the timestamps of one set's tables that watch the channel, and wakes their workers. */
static void
disturb_set(IdleEntrySet *set, int channel, TimestampTz now)
{
	Oid databases[ENTRIES_PER_SET];
	int count = 0;

	SpinLockAcquire(&set->lock);
	for (IdleEntry *entry = set->entries; entry < set->entries + ENTRIES_PER_SET; entry++)
	{
		if (entry->proposed_in == 0 || !channel_set_has(&entry->channels, channel))
			continue;
		entry->proposed_in = 0;
		if (!entry->quiet)
			continue;
		entry->quiet = false;
		entry->data_timestamp = entry->refreshed_at = now;
		entry->needed_until = now + entry->keep_for;
		databases[count++] = entry->database;
	}
	SpinLockRelease(&set->lock);
	while (count > 0)
		slots_nudge(databases[--count]);
}

/* Ends the quiet of the groups' tables that watch the channel. Call before the commit is visible.
 */
void
idle_disturb(IdleGroups groups, int channel)
{
	TimestampTz now = GetCurrentTimestamp();

	for (int i = 0; i < SETS; i++)
	{
		if ((groups >> (i % GROUPS) & 1) != 0)
			disturb_set(&sets[i], channel, now);
	}
}
