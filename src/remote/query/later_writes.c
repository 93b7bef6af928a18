/*
 * later_writes.c
 *	  Keep a cursor or a STABLE function from seeing what its transaction has written
 *	  to another server since its snapshot was taken.
 *
 * postgres_fdw opens a scan's remote cursor at the first fetch, and again at each
 * rescan. That cursor sees all that has gone down the connection, whatever the command
 * id of the local snapshot. A loop that inserts a row for each row of a cursor would
 * meet its own rows in the buckets that it reaches later.
 *
 * So we keep the last command id that wrote to each bucket, and a scan fails if it
 * starts on a bucket that a command after its snapshot has written to. A write that
 * routes its rows counts for all the buckets of its table. A statement's own scans
 * are left to remote/query/halloween.c, which can reorder them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/partition.h"
#include "executor/executor.h"
#include "foreign/fdwapi.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/pg_catalog_access.h"
#include "remote/bucket/remote.h"
#include "remote/query/later_writes.h"
#include "util/commit.h"

/* A statement that is writing. It lives in the memory of its executor. */
typedef struct RunningWrite
{
	dlist_node link;
	MemoryContextCallback at_end;
	const EState *state;
	bool counts_rows; /* does es_processed tell whether it has written any? */
	List *relations;  /* foreign tables, and partitioned tables that it routes rows into */
} RunningWrite;

typedef struct FinishedWrite
{
	Oid relation;
	CommandId command; /* the last that wrote to it */
} FinishedWrite;

/* Takes the place of a ForeignScanState's routine. */
typedef struct WatchedScan
{
	FdwRoutine routine;
	const FdwRoutine *original;
	bool has_started;
} WatchedScan;

static dlist_head running_writes = DLIST_STATIC_INIT(running_writes);
static List *finished_writes; /* in TopTransactionContext */

static void
note_finished_write(Oid relation, CommandId command)
{
	ListCell *cell;

	foreach(cell, finished_writes)
	{
		FinishedWrite *write = lfirst(cell);

		if (write->relation == relation)
		{
			write->command = Max(write->command, command);
			return;
		}
	}
	commit_keep(&finished_writes, &(FinishedWrite){relation, command}, sizeof(FinishedWrite));
}

static bool
may_have_written(const RunningWrite *write)
{
	return !write->counts_rows || write->state->es_processed > 0;
}

/* Runs as a writing statement's executor is freed. An abort undoes the writes. */
static void
finish_write(void *argument)
{
	RunningWrite *write = argument;
	ListCell *cell;

	dlist_delete(&write->link);
	if (!IsTransactionState() || !may_have_written(write))
		return;
	foreach(cell, write->relations)
		note_finished_write(lfirst_oid(cell), write->state->es_output_cid);
}

/* Returns the relations by which the node's rows could reach another server. */
static List *
written_relations(const ModifyTableState *node)
{
	Relation target = node->rootResultRelInfo->ri_RelationDesc;
	List *relations = NIL;

	if (target->rd_rel->relkind == RELKIND_PARTITIONED_TABLE &&
		(node->operation == CMD_INSERT || ((ModifyTable *) node->ps.plan)->partColsUpdated))
		return list_make1_oid(RelationGetRelid(target));
	for (int i = 0; i < node->mt_nrels; i++)
	{
		if (node->resultRelInfo[i].ri_FdwRoutine != NULL)
			relations =
				lappend_oid(relations, RelationGetRelid(node->resultRelInfo[i].ri_RelationDesc));
	}
	return relations;
}

static void
watch_write(const ModifyTableState *node)
{
	MemoryContext caller = MemoryContextSwitchTo(node->ps.state->es_query_cxt);
	List *relations = written_relations(node);

	if (relations != NIL)
	{
		RunningWrite *write = palloc(sizeof(RunningWrite));

		*write = (RunningWrite){.at_end = {finish_write, write, NULL},
								.state = node->ps.state,
								.counts_rows = node->canSetTag,
								.relations = relations};
		dlist_push_head(&running_writes, &write->link);
		MemoryContextRegisterResetCallback(CurrentMemoryContext, &write->at_end);
	}
	MemoryContextSwitchTo(caller);
}

/* Returns the relations that other statements have written to, unseen by the reader's snapshot. */
static List *
written_since(const EState *reader)
{
	CommandId first_unseen = reader->es_snapshot->curcid;
	List *relations = NIL;
	dlist_iter running;
	ListCell *cell;

	dlist_foreach(running, &running_writes)
	{
		const RunningWrite *write = dlist_container(RunningWrite, link, running.cur);

		if (write->state != reader && write->state->es_output_cid >= first_unseen &&
			may_have_written(write))
			relations = list_concat(relations, write->relations);
	}
	foreach(cell, finished_writes)
	{
		const FinishedWrite *write = lfirst(cell);

		if (write->command >= first_unseen)
			relations = lappend_oid(relations, write->relation);
	}
	return relations;
}

static void
refuse_if_written(Oid bucket, List *written)
{
	ListCell *cell;

	if (remote_of(bucket) == NULL)
		return;
	foreach(cell, lcons_oid(bucket, get_partition_ancestors(bucket)))
	{
		if (list_member_oid(written, lfirst_oid(cell)))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot read table \"%s\" as it was before this transaction wrote to it",
					   get_rel_name(catalog_root(bucket))),
				errdetail(
					"Bucket \"%s\" is on another server, where a cursor or a STABLE function would see later writes.",
					get_rel_name(bucket)),
				errhint("Read the rows into a temporary table first."));
	}
}

/* Checks a scan that is about to have its first result. Returns its original routine. */
static const FdwRoutine *
start_scan(ForeignScanState *node)
{
	WatchedScan *scan = (WatchedScan *) node->fdwroutine;
	EState *state = node->ss.ps.state;
	List *written = scan->has_started ? NIL : written_since(state);
	int index = -1;

	scan->has_started = true;
	while (written != NIL &&
		   (index = bms_next_member(((ForeignScan *) node->ss.ps.plan)->fs_relids, index)) >= 0)
		refuse_if_written(exec_rt_fetch(index, state)->relid, written);
	return scan->original;
}

static TupleTableSlot *
iterate_scan(ForeignScanState *node)
{
	return start_scan(node)->IterateForeignScan(node);
}

/* Checks an asynchronous scan as its result comes. One that finds no row is never iterated. */
static void
notify_scan(AsyncRequest *request)
{
	start_scan((ForeignScanState *) request->requestee)->ForeignAsyncNotify(request);
}

static void
restart_scan(ForeignScanState *node)
{
	WatchedScan *scan = (WatchedScan *) node->fdwroutine;

	scan->has_started = false;
	scan->original->ReScanForeignScan(node);
}

static void
watch_scan(ForeignScanState *node)
{
	WatchedScan *scan = MemoryContextAlloc(node->ss.ps.state->es_query_cxt, sizeof(WatchedScan));

	*scan = (WatchedScan){*node->fdwroutine, node->fdwroutine, false};
	scan->routine.IterateForeignScan = iterate_scan;
	scan->routine.ReScanForeignScan = restart_scan;
	if (scan->routine.ForeignAsyncNotify != NULL)
		scan->routine.ForeignAsyncNotify = notify_scan;
	node->fdwroutine = &scan->routine;
}

/* Wraps the routine of each foreign scan. The walk can meet a subplan twice. */
static bool
watch_scans(PlanState *node, void *context)
{
	if (IsA(node, ForeignScanState) &&
		((ForeignScanState *) node)->fdwroutine->IterateForeignScan != iterate_scan)
		watch_scan((ForeignScanState *) node);
	return planstate_tree_walker(node, watch_scans, context);
}

static bool
has_foreign_partition(const PlannedStmt *plan)
{
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->relkind == RELKIND_FOREIGN_TABLE && get_rel_relispartition(entry->relid))
			return true;
	}
	return false;
}

/* Watches the writes and the foreign scans of a plan that the executor has just started. */
void
later_writes_watch_plan(const QueryDesc *execution)
{
	ListCell *cell;

	if (execution->estate->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	if (IsA(execution->planstate, ModifyTableState))
		watch_write((ModifyTableState *) execution->planstate);
	foreach(cell, execution->estate->es_auxmodifytables)
	{
		if (lfirst(cell) != execution->planstate)
			watch_write(lfirst(cell));
	}
	if (has_foreign_partition(execution->plannedstmt))
		watch_scans(execution->planstate, NULL);
}

/* Counts a COPY FROM that is about to run as a write, since it has no plan to watch. */
void
later_writes_note_copy(const Node *statement)
{
	const CopyStmt *copy = (const CopyStmt *) statement;

	if (IsA(statement, CopyStmt) && copy->is_from)
		note_finished_write(catalog_find(copy->relation), GetCurrentCommandId(true));
}
