/*
 * replay.c
 *	  Fill the transient table as of a snapshot, and then move that snapshot on.
 *
 * The transient table always has the row versions that the table had as of some
 * snapshot. A round takes a later one, and reads from the log which versions were
 * inserted and deleted in between. It fetches them from the table, where the earlier
 * snapshot has kept them from being pruned. An inserted version is added, with its xmax
 * if it has been deleted again. A deleted version's copy gets its xmax, if the copy was
 * in the transient table before the round. So the order of the entries does not matter.
 *
 * Rounds evaluate index expressions, and so run as the table's owner.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/image.h"
#include "capture/log_buffer.h"
#include "capture/log_scan.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/progress.h"
#include "compat.h"
#include "distribution/alter/change.h"
#include "distribution/online/apply_tuple.h"
#include "distribution/online/replay.h"
#include "distribution/online/tid_map.h"
#include "distribution/rewrite/move_rows.h"
#include "util/scope.h"

/* After a round this short, the next may run under exclusive locks. */
#define SHORT_ROUND_MS 10

/* A round with no more changes than this doubles that time, if it has no fewer than the last. */
#define SMALL_ROUND 500

/* The locks are given up again if more changes than this have come meanwhile. */
#define LAST_ROUND 4000

struct Replay
{
	const TransientTable *transient;
	Oid log;
	TidMap *tid_map;
	Snapshot snapshot;		 /* what the transient table is as of */
	TransactionId horizon;	 /* no later than that of any round */
	AttrNumber unsigned_key; /* of DIRECT HASH */
	TupleTableSlot *row;	 /* of the transient table's row type */
	int64 last_round;		 /* the most changes that it may have */
};

/* A leaf of the table or of the transient table, while a round has it open. */
typedef struct ReplayLeaf
{
	Oid oid;
	Relation relation;
	TupleTableSlot *stored;
	AttrMap *map;
	TupleApplier *applier; /* instead of the rest, for a leaf of the transient table */
} ReplayLeaf;

typedef struct ReplayRound
{
	Replay *replay;
	Snapshot snapshot;
	Router *router;
	HTAB *leaves;
	MemoryContext context;
} ReplayRound;

/*
 * Refuses a negative DIRECT HASH key. The constraint is added at the switch, when there
 * is no time to validate it.
 */
static void
check_key(const Replay *replay, TupleTableSlot *row)
{
	bool isnull;
	Datum key = slot_getattr(row, replay->unsigned_key, &isnull);
	int width = TupleDescAttr(row->tts_tupleDescriptor, replay->unsigned_key - 1)->attlen;

	if (!isnull && (width == sizeof(int16)	 ? DatumGetInt16(key)
					: width == sizeof(int32) ? DatumGetInt32(key)
											 : DatumGetInt64(key)) < 0)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("check constraint \"%s\" of relation \"%s\" is violated by some row",
					   DIRECT_HASH_CONSTRAINT, get_rel_name(replay->transient->table)));
}

/* Calls check_key() for each row of the sources. */
static void
check_keys(const Replay *replay, List *sources)
{
	LeafScan *scan = leaf_scan_begin_sources(replay->transient->table, sources, replay->snapshot);
	TupleTableSlot *row;

	while ((row = leaf_scan_next(scan)) != NULL)
		check_key(replay, row);
	leaf_scan_end(scan);
}

/*
 * Copies the sources, which are as of the snapshot, to the transient table, which has
 * no indexes yet.
 */
Replay *
replay_begin(const Layout *layout, const TransientTable *transient, List *sources,
			 Snapshot snapshot)
{
	const Distribution *distribution = &layout->definition->distribution;
	Relation root = table_open(transient->root, NoLock);
	Replay *replay = palloc0(sizeof(Replay));

	replay->transient = transient;
	replay->log = log_find(transient->table);
	replay->tid_map = tid_map_begin();
	replay->last_round = LAST_ROUND;
	replay->snapshot = RegisterSnapshot(snapshot);
	replay->horizon = rewrite_scan_horizon(transient->table);
	replay->row =
		MakeSingleTupleTableSlot(CreateTupleDescCopy(RelationGetDescr(root)), &TTSOpsVirtual);
	table_close(root, NoLock);

	if (distribution->scheme == SCHEME_DIRECT_HASH)
	{
		replay->unsigned_key =
			get_attnum(transient->table, ((Key *) linitial(distribution->keys))->column);
		check_keys(replay, sources);
	}
	move_copy(transient->root, sources, transient->leaves, tid_map_put, replay->tid_map);
	return replay;
}

/* Returns a leaf of the table or of the transient table, opening it once in each round. */
static ReplayLeaf *
open_leaf(ReplayRound *round, Oid oid, bool is_transient)
{
	TupleDesc row_type = round->replay->row->tts_tupleDescriptor;
	bool found;
	ReplayLeaf *leaf = hash_search(round->leaves, &oid, HASH_ENTER, &found);
	MemoryContext caller;

	if (found)
		return leaf;
	caller = MemoryContextSwitchTo(round->context);
	*leaf = (ReplayLeaf){.oid = oid};
	if (is_transient)
		leaf->applier = apply_tuple_begin(oid, row_type);
	else
	{
		leaf->relation = table_open(oid, AccessShareLock);
		leaf->stored = table_slot_create(leaf->relation, NULL);
		leaf->map = compat_attrmap_by_name(RelationGetDescr(leaf->relation), row_type);
	}
	MemoryContextSwitchTo(caller);
	return leaf;
}

static void
close_leaves(ReplayRound *round)
{
	HASH_SEQ_STATUS scan;
	ReplayLeaf *leaf;

	hash_seq_init(&scan, round->leaves);
	while ((leaf = hash_seq_search(&scan)) != NULL)
	{
		if (leaf->applier != NULL)
			apply_tuple_end(leaf->applier);
		else
		{
			ExecDropSingleTupleTableSlot(leaf->stored);
			table_close(leaf->relation, NoLock);
		}
	}
}

static void
refuse_gap(const Replay *replay)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("a change to table \"%s\" could not be logged",
				   get_rel_name(replay->transient->table)),
			errhint("Run the statement again."));
}

/* Reads the row version at a logged TID, as of the round's snapshot. Returns its leaf. */
static ReplayLeaf *
fetch(ReplayRound *round, RowImage logged_tid, Version *version)
{
	Replay *replay = round->replay;
	Place location;
	ReplayLeaf *leaf;

	if (!image_read_tid(logged_tid, &location))
		refuse_gap(replay);
	leaf = open_leaf(round, location.leaf, false);
	if (!table_tuple_fetch_row_version(leaf->relation, &location.tid, SnapshotAny, leaf->stored) ||
		!rewrite_scan_classify(leaf->stored, replay->horizon, round->snapshot, version))
		elog(ERROR, "a logged row of \"%s\" is gone", RelationGetRelationName(leaf->relation));
	return leaf;
}

/* Copies an inserted row version to the transient table. */
static void
replay_insert(ReplayRound *round, RowImage logged_tid)
{
	Replay *replay = round->replay;
	Version version;
	ReplayLeaf *leaf = fetch(round, logged_tid, &version);
	Place copy;

	version.row = execute_attr_map_slot(leaf->map, leaf->stored, replay->row);
	if (version.live && replay->unsigned_key != InvalidAttrNumber)
		check_key(replay, version.row);
	copy = apply_tuple_add(open_leaf(round, move_route(round->router, version.row), true)->applier,
						   &version);
	if (version.live)
		tid_map_put(&version.location, &copy, replay->tid_map);
}

/*
 * Sets the xmax of a deleted row version's copy. If this round also inserts the
 * version, that is left to replay_insert().
 */
static void
replay_delete(ReplayRound *round, RowImage logged_tid)
{
	Replay *replay = round->replay;
	Version version;
	Place copy;

	fetch(round, logged_tid, &version);
	if (version.live)
		elog(ERROR, "a deleted row of \"%s\" is live", get_rel_name(version.location.leaf));
	if (XidInMVCCSnapshot(HeapTupleHeaderGetXmin(&version.header), replay->snapshot))
		return;
	copy = tid_map_get(replay->tid_map, &version.location);
	apply_tuple_end_version(open_leaf(round, copy.leaf, true)->applier, &copy.tid, &version);
}

/* Replays the changes that are new in this round, and returns their number. */
static int64
replay_entries(ReplayRound *round)
{
	Replay *replay = round->replay;
	MemoryContext row_context =
		AllocSetContextCreate(round->context, "replayed row", ALLOCSET_DEFAULT_SIZES);
	Position position = {0};
	const LogChange *change;
	LogScan *scan;
	int64 count = 0;

	/* An index's function may write to the table, which would free a batch under the scan. */
	log_buffer_flush();
	position_set(&position, replay->snapshot);
	scan = log_scan_begin(replay->log, &position, round->snapshot);
	while ((change = log_scan_next(scan)) != NULL)
	{
		MemoryContextSwitchTo(row_context);
		if (change->old_row.data == NULL && change->new_row.data == NULL)
			refuse_gap(replay);
		if (change->old_row.data != NULL)
			replay_delete(round, change->old_row);
		if (change->new_row.data != NULL)
			replay_insert(round, change->new_row);
		MemoryContextSwitchTo(round->context);
		MemoryContextReset(row_context);
		progress_add_rows(1);
		count++;
	}
	log_scan_end(scan);
	return count;
}

/* Brings the transient table up to a new snapshot. Returns the number of changes. */
static int64
run_round(Replay *replay)
{
	ReplayRound round = {replay, RegisterSnapshot(GetLatestSnapshot()),
						 .context = AllocSetContextCreate(CurrentMemoryContext, "replay round",
														  ALLOCSET_DEFAULT_SIZES)};
	MemoryContext caller = MemoryContextSwitchTo(round.context);
	HASHCTL control = {
		.keysize = sizeof(Oid), .entrysize = sizeof(ReplayLeaf), .hcxt = round.context};
	Scope scope = scope_enter_as_with_path(catalog_owner(replay->transient->table));
	int64 count;

	round.leaves = hash_create("open leaves", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	round.router = move_begin_routing(replay->transient->root);
	count = replay_entries(&round);
	move_end_routing(round.router);
	close_leaves(&round);
	scope_leave(scope);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(round.context);

	UnregisterSnapshot(replay->snapshot);
	replay->snapshot = round.snapshot;
	return count;
}

/*
 * Runs rounds until one is short. What is left for the round under the locks is what
 * has come in during the last one here, so that must be short, also where the disk
 * makes each change slow. Does not return while the table's writers are faster than we
 * are.
 */
void
replay_until_close(Replay *replay)
{
	int64 previous = PG_INT64_MAX;
	int64 short_ms = SHORT_ROUND_MS;

	for (;;)
	{
		TimestampTz started_at = GetCurrentTimestamp();
		int64 count = run_round(replay);

		if (TimestampDifferenceMilliseconds(started_at, GetCurrentTimestamp()) <= short_ms)
			return;
		if (count >= previous && count <= SMALL_ROUND)
			short_ms *= 2;
		previous = count;
	}
}

/*
 * Is little left to replay? A large transaction may have committed as the caller
 * was locking the writers out. Each "no" doubles the limit, or a table that gets
 * nothing but large transactions could never be switched.
 */
bool
replay_is_close(Replay *replay)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Position position = {0};
	int64 count;

	position_set(&position, replay->snapshot);
	count = log_scan_count(replay->log, &position, snapshot, replay->last_round, NULL);
	UnregisterSnapshot(snapshot);
	if (count <= replay->last_round)
		return true;
	replay->last_round *= 2;
	return false;
}

/* Runs the last round. The caller has locked the writers out. */
void
replay_finish(Replay *replay)
{
	Assert(CheckRelationOidLockedByMe(replay->transient->table, AccessExclusiveLock, false));
	run_round(replay);
	UnregisterSnapshot(replay->snapshot);
	CommandCounterIncrement();
}
