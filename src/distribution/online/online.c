/*
 * online.c
 *	  Change a table's distribution while others read and write it.
 *
 * A first transaction has writers log where their changes are (crash_cleanup.c). A
 * second copies the table as of a snapshot to a twin in the new layout (transient_table.c),
 * replays what has happened since (replay.c), and takes exclusive locks
 * (locks.c). It then runs the blocking change, whose new buckets take over the
 * twin's files where they would have been filled.
 *
 * Every row version that a snapshot may see is copied with its xmin and xmax, so
 * each snapshot sees in the new layout what it saw in the old. Nobody else ever
 * sees the twin, and any failure is an ordinary abort.
 *
 * As with CREATE INDEX CONCURRENTLY, a ShareUpdateExclusiveLock is held from
 * start to end. It keeps DDL and VACUUM out, so row versions stay where they are.
 * The second transaction runs as the user that as_owner.c chooses.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "tcop/pquery.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "catalog/extension.h"
#include "catalog/lock_estimate.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/progress.h"
#include "distribution/alter/change.h"
#include "distribution/alter/foreign_keys.h"
#include "distribution/online/crash_cleanup.h"
#include "distribution/online/locks.h"
#include "distribution/online/online.h"
#include "distribution/online/replay.h"
#include "distribution/online/transient_table.h"
#include "distribution/partition/as_owner.h"
#include "distribution/rewrite/move.h"
#include "distribution/rewrite/rewrite_scan.h"
#include "util/lock_marker.h"
#include "util/scope.h"
#include "util/sql.h"

typedef struct Request
{
	Oid table;
	TableDefinition *definition;
	Replay *replay; /* once the twin has been filled */
} Request;

static bool
has_identity(Oid table)
{
	return catalog_class(table)->relreplident == REPLICA_IDENTITY_FULL ||
		   OidIsValid(catalog_primary_key(table)) || OidIsValid(catalog_identity_index(table));
}

static void
refuse(Oid table, const char *reason, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot change the layout of table \"%s\" concurrently: %s", get_rel_name(table),
				   reason),
			errhint("%s", hint));
}

/* This locks the views on the table, and all that they read. */
static void
check_obstacles(void *argument)
{
	const Request *request = argument;

	change_check(layout_read(request->table), request->definition);
}

/* Also locks all below the table. */
static Layout *
check(Request *request)
{
	Oid table = request->table;
	List *leaves = layout_leaves(table, ShareUpdateExclusiveLock);
	Layout *old = layout_read(table);
	ListCell *cell;

	if (old->materialized)
		refuse(
			table, "it is a materialized table",
			"Leave out CONCURRENTLY, or create a second materialized table with the new distribution.");
	locks_not_kept(check_obstacles, request);
	foreach(cell, foreign_keys_other_tables(table))
		lock_marker_check(lfirst_oid(cell));
	foreach(cell, leaves)
	{
		if (catalog_class(lfirst_oid(cell))->relam != HEAP_TABLE_AM_OID ||
			request->definition->access_method != NULL)
			refuse(table, "it does not use the heap access method", "Leave out CONCURRENTLY.");
	}
	if (!has_identity(table))
		refuse(table, "it has no primary key or replica identity",
			   psprintf("Add a primary key, or run ALTER TABLE %s REPLICA IDENTITY FULL.",
						sql_table(table)));
	return old;
}

/* The twin's leaves are made and dropped on top of what a blocking change locks. */
static void
check_budget(Oid table, const TransientTable *transient)
{
	int leaves = list_length(transient->leaves);
	int needed = lock_estimate_setting_needed(
		table, list_length(layout_leaves(table, NoLock)) + leaves, leaves);

	if (needed > max_locks_per_xact)
		ereport(
			ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg(
				"changing to %d buckets concurrently needs max_locks_per_transaction to be at least %d",
				leaves, needed),
			errhint("Raise the setting and restart the server, or leave out CONCURRENTLY."));
}

/* Checks again, as a weak lock lets obstacles come, and takes the switch's lesser locks. */
static void
prepare_switch(void *argument)
{
	const Request *request = argument;

	check_obstacles(argument);
	capture_prepare_to_leave(request->table);
}

static bool
may_switch(void *argument)
{
	const Request *request = argument;

	prepare_switch(argument);
	return replay_is_close(request->replay);
}

/* Returns with the exclusive locks, and with nothing left to replay. */
static void
catch_up_and_lock(Request *request)
{
	Oid table = request->table;
	List *relations = locks_for_switch(table);

	progress_phase(table, "waiting to switch", PROGRESS_UNKNOWN);
	locks_stop_maintenance(relations);
	for (;;)
	{
		locks_wait_for_holders(relations, AccessExclusiveLock);
		locks_not_kept(prepare_switch, request);
		progress_phase(table, "catching up", PROGRESS_UNKNOWN);
		replay_until_close(request->replay);

		/* Or the commit would write all this under the locks. More changes come in meanwhile. */
		XLogFlush(XactLastRecEnd);
		replay_until_close(request->replay);
		progress_phase(table, "waiting to switch", PROGRESS_UNKNOWN);
		if (locks_try(relations, AccessExclusiveLock, may_switch, request))
			break;
		locks_pause();
	}
	progress_phase(table, "switching", PROGRESS_UNKNOWN);
	replay_finish(request->replay);
}

static void
copy_and_switch(void *argument)
{
	Request *request = argument;
	Oid table = request->table;
	Layout *old = check(request);
	Scope scope = as_owner_enter(table, definition_has_layout(request->definition));
	Snapshot snapshot;
	List *sources;
	Layout *layout;
	TransientTable *transient;

	/* Left to pile up in the kernel, the copy would hold up everyone's WAL as it went to disk. */
	if (backend_flush_after == 0)
		scope_set("backend_flush_after", psprintf("%d", DEFAULT_BGWRITER_FLUSH_AFTER));
	scope_set("default_table_access_method", "heap");
	crash_cleanup_hold_log(table);
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	sources = rewrite_scan_sources_as_of(layout_leaves(table, NoLock), snapshot);
	layout = change_plan(old, request->definition, sources);

	progress_phase(table, "creating buckets", PROGRESS_UNKNOWN);
	transient = transient_table_create(old, layout, snapshot->xmin);
	check_budget(table, transient);
	progress_phase(table, "moving rows", move_estimate_rows(sources));
	request->replay = replay_begin(layout, transient, sources, snapshot);
	UnregisterSnapshot(snapshot);
	progress_phase(table, "building indexes", PROGRESS_UNKNOWN);
	transient_table_build_indexes(transient);

	catch_up_and_lock(request);
	crash_cleanup_close(table);
	change_to_prefilled(&(Prefilled){layout, transient_table_hand_over, transient});
	scope_leave(scope);
}

static void
start_logging(Oid table)
{
	List *tree = find_all_inheritors(table, NoLock, NULL);

	progress_phase(table, "waiting for writers", PROGRESS_UNKNOWN);
	for (;;)
	{
		locks_wait_for_holders(tree, ShareRowExclusiveLock);
		if (locks_try(tree, ShareRowExclusiveLock, NULL, NULL))
			break;
		locks_pause();
	}
	crash_cleanup_open(table);
}

/* Commits, and keeps the extension, the table's lock and claim, and the current memory context. */
static void
next_transaction(Oid table)
{
	MemoryContext context = CurrentMemoryContext;
	LockRelId lock = {table, MyDatabaseId};

	LockRelationIdForSession(&lock, ShareUpdateExclusiveLock);
	lock_marker_take(table, true);
	extension_hold(true);
	ForgetPortalSnapshots();
	CommitTransactionCommand();
	StartTransactionCommand();
	XactIsoLevel = XACT_READ_COMMITTED;
	LockRelationOid(table, ShareUpdateExclusiveLock);
	UnlockRelationIdForSession(&lock, ShareUpdateExclusiveLock);
	lock_marker_take(table, false);
	lock_marker_release_for_session(table);
	extension_hold(false);
	extension_release_for_session();
	EnsurePortalSnapshotExists();
	MemoryContextSwitchTo(context);
}

/*
 * As change_layout. The caller holds a ShareUpdateExclusiveLock on the table, is
 * in no transaction block, and has a memory context that outlasts a commit.
 */
void
online_change(Oid table, TableDefinition *definition)
{
	Request request = {table, definition, NULL};
	ErrorData *error;

	/* Nobody else can be using it. */
	if (get_rel_persistence(table) == RELPERSISTENCE_TEMP)
	{
		change_layout(table, definition, 0);
		return;
	}

	lock_marker_take(table, false);
	check(&request);
	start_logging(table);
	next_transaction(table);

	error = scope_try(copy_and_switch, &request);
	if (error == NULL)
		return;
	crash_cleanup_clean_up(table);
	next_transaction(table);
	ReThrowError(error);
}
