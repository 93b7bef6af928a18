/*
 * commit_watch.c
 *	  End the quiet of idle tables just before a commit that may concern them.
 *
 * A table is quiet from a snapshot that showed it nothing to apply, until a
 * transaction that has written to one of its logs, or to a catalog, begins to
 * commit. It is up to date all that while, so no worker has to look at it.
 *
 * Logs and catalogs hash to channels. A collision only ends a quiet early.
 *
 *	 A writer, on each of its channels	   A worker
 *	 1. counts itself as committing		   1. begins a round
 *	 2. ends the watchers' quiet		   2. takes a snapshot, and finds no change
 *	 3. commits, sends its invalidations   3. starts to watch, unless a writer is
 *	 4. leaves, noting the latest round		  committing or has left since step 1
 *
 * So each commit is seen by the snapshot, or keeps the watch from starting, or
 * ends the quiet before it is visible. Every backend has the callback, a
 * subscription's too, as there are no workers unless the library is preloaded.
 *
 * COMMIT PREPARED runs no callback. So PREPARE takes the writer's steps, and a
 * lock, which lasts until the outcome's invalidations are sent. No round begins
 * while that lock is held. Nobody ever waits for it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/sinval.h"
#include "storage/spin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/commit_watch.h"
#include "catalog/idle_timestamps.h"
#include "util/lock.h"
#include "util/shared.h"

/* Catalogs have channels of their own, as a busy log there would disturb a whole database. */
#define SHARED_CATALOG_CHANNEL 0
#define FIRST_LOG_CHANNEL 128

typedef struct Channel
{
	slock_t lock;
	int committing;		/* how many writers are between their steps 1 and 4 */
	WatchRound left_in; /* the latest round when one of them left */
	IdleGroups watchers;
} Channel;

typedef struct CommitWatch
{
	pg_atomic_uint64 round;
	pg_atomic_uint64 first_xid; /* the next FullTransactionId when the first round began, or 0 */
	Channel channels[IDLE_CHANNELS];
} CommitWatch;

/* NULL unless the library was preloaded. */
static CommitWatch *shared;

/* The channels that this transaction has written to. */
static ChannelSet written;
static int16 written_list[IDLE_CHANNELS];
static int written_count;
static int entered_count; /* on so many of the list, it counts as committing */
static bool is_committing;

static Size
memory_size(void)
{
	return sizeof(CommitWatch);
}

static void
initialize_memory(void *memory)
{
	shared = memory;
	pg_atomic_init_u64(&shared->round, NO_WATCH_ROUND);
	pg_atomic_init_u64(&shared->first_xid, 0);
	for (int i = 0; i < IDLE_CHANNELS; i++)
		SpinLockInit(&shared->channels[i].lock);
}

static int
catalog_channel(void)
{
	return (int) (1 + MyDatabaseId % (FIRST_LOG_CHANNEL - 1));
}

static int
log_channel(Oid log)
{
	return (int) (FIRST_LOG_CHANNEL + hash_combine(murmurhash32(MyDatabaseId), murmurhash32(log)) %
										  (IDLE_CHANNELS - FIRST_LOG_CHANNEL));
}

/* Returns the lock of a database's prepared writers. InvalidOid stands for the shared catalogs. */
static LOCKTAG
prepared_tag(Oid database)
{
	LOCKTAG tag = lock_tag(InvalidOid, LOCK_FOR_PREPARED);

	tag.locktag_field1 = database;
	return tag;
}

/* Takes a writer's steps 1 and 2, on the channels where it has yet to. */
static void
enter_channels(void)
{
	while (entered_count < written_count)
	{
		int number = written_list[entered_count++];
		Channel *channel = &shared->channels[number];
		IdleGroups watchers;

		SpinLockAcquire(&channel->lock);
		channel->committing++;
		watchers = channel->watchers;
		SpinLockRelease(&channel->lock);
		if (watchers == 0)
			continue;

		/* They are cleared only afterwards, or another writer could commit before this is done. */
		idle_disturb(watchers, number);
		SpinLockAcquire(&channel->lock);
		channel->watchers = 0;
		SpinLockRelease(&channel->lock);
	}
}

/*
 * Takes a writer's step 4. This runs when the transaction's memory is freed, since
 * XACT_EVENT_COMMIT comes before the invalidations are sent.
 */
static void
leave_channels(void *unused)
{
	for (int i = 0; i < entered_count; i++)
	{
		Channel *channel = &shared->channels[written_list[i]];

		SpinLockAcquire(&channel->lock);
		channel->committing--;
		channel->left_in = pg_atomic_read_u64(&shared->round);
		SpinLockRelease(&channel->lock);
	}
	written = (ChannelSet){0};
	written_count = entered_count = 0;
}

static void
note_channel(int number)
{
	static MemoryContextCallback callback = {.func = leave_channels};

	if (channel_set_has(&written, number))
		return;
	if (written_count == 0)
		MemoryContextRegisterResetCallback(TopTransactionContext, &callback);
	channel_set_add(&written, number);
	written_list[written_count++] = (int16) number;
}

/* Notes that this transaction writes to a log. */
void
commit_watch_note_write(Oid log)
{
	if (shared == NULL)
		return;
	note_channel(log_channel(log));

	/* Another library's callback may write after ours has run. */
	if (is_committing)
		enter_channels();
}

/* Notes the catalogs that this transaction has written to, going by its invalidations. */
static void
note_catalog_writes(void)
{
	SharedInvalidationMessage *messages;
	bool init_file;
	int count = xactGetCommittedInvalidationMessages(&messages, &init_file);

	for (int i = 0; i < count; i++)
	{
		bool is_shared = messages[i].id >= 0 && !OidIsValid(messages[i].cc.dbId);

		note_channel(is_shared ? SHARED_CATALOG_CHANNEL : catalog_channel());
	}
}

static void
at_transaction_event(XactEvent event, void *argument)
{
	is_committing = event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE;
	if (!is_committing || !TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;
	note_catalog_writes();
	if (event == XACT_EVENT_PRE_PREPARE && written_count > 0)
	{
		LOCKTAG tag = prepared_tag(
			channel_set_has(&written, SHARED_CATALOG_CHANNEL) ? InvalidOid : MyDatabaseId);

		(void) LockAcquire(&tag, AccessShareLock, false, false);
	}
	enter_channels();
}

/*
 * Requests the shared memory. Call while the library is being preloaded, and before any other
 * transaction callback of ours is registered: the first one runs last.
 */
void
commit_watch_install(void)
{
	static SharedArea area = {"distbucket commit watch", memory_size, initialize_memory, NULL};

	shared_request(&area);
	RegisterXactCallback(at_transaction_event, NULL);
}

/*
 * Begins a round. Call before reading anything that the watch will rest on, catalogs included.
 * Returns NO_WATCH_ROUND if no watch can start now.
 */
WatchRound
commit_watch_begin_round(void)
{
	WatchRound round = pg_atomic_add_fetch_u64(&shared->round, 1);
	LOCKTAG here = prepared_tag(MyDatabaseId);
	LOCKTAG everywhere = prepared_tag(InvalidOid);

	if (pg_atomic_read_u64(&shared->first_xid) == 0)
		pg_atomic_write_u64(&shared->first_xid,
							U64FromFullTransactionId(ReadNextFullTransactionId()));
	if (LockWaiterCount(&here) > 0 || LockWaiterCount(&everywhere) > 0)
		round = NO_WATCH_ROUND;
	AcceptInvalidationMessages();
	return round;
}

/*
 * May the active snapshot miss a transaction that was prepared before the server started? That
 * has no lock of ours if the library was not preloaded then, or was version 0.1.
 */
static bool
may_miss_recovered_transaction(void)
{
	FullTransactionId next = ReadNextFullTransactionId();
	uint32 age = XidFromFullTransactionId(next) - GetActiveSnapshot()->xmin;

	return U64FromFullTransactionId(next) - age < pg_atomic_read_u64(&shared->first_xid);
}

/* Takes a worker's step 3 on one channel. Returns false if a writer is in the way. */
static bool
watch_channel(Channel *channel, IdleGroups group, WatchRound round)
{
	bool is_still;

	SpinLockAcquire(&channel->lock);
	is_still = channel->committing == 0 && channel->left_in < round;
	if (is_still)
		channel->watchers |= group;
	SpinLockRelease(&channel->lock);
	return is_still;
}

/*
 * Makes a table quiet, unless a commit may have come in between. The active snapshot was taken
 * in the round, and idle_remember() has been told what it showed. "logs" are the OIDs of all logs
 * whose changes can reach the table.
 */
void
commit_watch_start(Oid table, const List *logs, WatchRound round)
{
	ChannelSet channels = {0};
	IdleGroups group;
	ListCell *cell;

	if (round == NO_WATCH_ROUND || may_miss_recovered_transaction())
		return;
	channel_set_add(&channels, SHARED_CATALOG_CHANNEL);
	channel_set_add(&channels, catalog_channel());
	foreach(cell, logs)
		channel_set_add(&channels, log_channel(lfirst_oid(cell)));

	group = idle_propose_quiet(table, &channels, round);
	for (int i = 0; i < IDLE_CHANNELS; i++)
	{
		if (channel_set_has(&channels, i) && !watch_channel(&shared->channels[i], group, round))
			return;
	}
	idle_confirm_quiet(table, round);
}
