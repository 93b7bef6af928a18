/*
 * fdw.c
 *	  Wrap the routine of postgres_fdw, so that each use of a connection is known
 *	  before it happens.
 *
 * The executor gets the routine by calling the handler function, and the function
 * manager's hook lets us answer in its place. That must be so from a session's start,
 * so only a preloaded library does it.
 *
 * A bucket's options tell postgres_fdw that it is read-only, and only the wrapper
 * overrides them. So a server that runs without the library writes to no bucket, as
 * it could neither commit on several servers nor tell that it is a copy.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "remote/bucket/remote.h"
#include "remote/xact/errors.h"
#include "remote/xact/fdw.h"
#include "remote/xact/participants.h"
#include "remote/xact/security_quals.h"
#include "util/sql.h"

static bool is_installed;
static PGFunction original_handler;
static FdwRoutine original;

static bool
locks_rows(const PlannedStmt *plan, Index relation)
{
	ListCell *cell;

	foreach(cell, plan->rowMarks)
	{
		const PlanRowMark *mark = lfirst(cell);

		if (mark->rti == relation && mark->strength != LCS_NONE)
			return true;
	}
	return false;
}

/* Announces a scan to participants.c. A scan has several relations if a join is sent whole. */
static void
join_for_scan(const ForeignScanState *node, Use use)
{
	const ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	EState *state = node->ss.ps.state;
	int index = -1;

	while ((index = bms_next_member(plan->fs_relids, index)) >= 0)
	{
		const RangeTblEntry *entry = exec_rt_fetch(index, state);

		if (entry->relkind == RELKIND_FOREIGN_TABLE)
			participants_join(entry->relid, compat_scan_user(plan, entry),
							  locks_rows(state->es_plannedstmt, index) ? USE_WRITE : use, state);
	}
}

static void
join_for_write(const ModifyTableState *node, ResultRelInfo *target)
{
	participants_join(RelationGetRelid(target->ri_RelationDesc),
					  compat_write_user(target, node->ps.state), USE_WRITE, NULL);
}

static void
begin_scan(ForeignScanState *node, int flags)
{
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
		join_for_scan(node, USE_READ);
	original.BeginForeignScan(node, flags);
}

static void
begin_direct_modify(ForeignScanState *node, int flags)
{
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
		join_for_scan(node, USE_WRITE);
	original.BeginDirectModify(node, flags);
}

static void
begin_modify(ModifyTableState *node, ResultRelInfo *target, List *private, int subplan, int flags)
{
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
		join_for_write(node, target);
	original.BeginForeignModify(node, target, private, subplan, flags);
}

static void
begin_insert(ModifyTableState *node, ResultRelInfo *target)
{
	Oid bucket = RelationGetRelid(target->ri_RelationDesc);

	if ((target->ri_usesFdwDirectModify || target->ri_FdwState != NULL) && remote_is_bucket(bucket))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot move a row into bucket \"%s\", which is on another server and is "
					   "also being updated",
					   get_rel_name(bucket)),
				errhint("Delete the row, and insert it with the new key."));
	join_for_write(node, target);
	original.BeginForeignInsert(node, target);
}

/* Does the bucket's server leave this option on? We override only the foreign table's. */
static bool
server_allows(Oid bucket, const char *option)
{
	const ForeignServer *server = GetForeignServer(GetForeignServerIdByRelId(bucket));
	DefElem *setting = definition_find_option(server->options, option);

	return setting == NULL || defGetBoolean(setting);
}

static int
allowed_commands(Relation table)
{
	if (remote_is_bucket(RelationGetRelid(table)) &&
		server_allows(RelationGetRelid(table), "updatable"))
		return 1 << CMD_INSERT | 1 << CMD_UPDATE | 1 << CMD_DELETE;
	return original.IsForeignRelUpdatable(table);
}

/* Truncates foreign tables, which are all on one server. */
static void
truncate_tables(List *tables, DropBehavior behavior, bool restart_sequences)
{
	const Participant *participant = NULL;
	List *buckets = NIL;
	List *others = NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		Oid table = RelationGetRelid((Relation) lfirst(cell));

		participant = participants_join(table, InvalidOid, USE_DDL, NULL);
		if (remote_of(table) != NULL && server_allows(table, "truncatable"))
			buckets = lappend(buckets, remote_qualified_name(remote_of(table)));
		else
			others = lappend(others, lfirst(cell));
	}
	if (buckets != NIL)
		remote_command_run(
			&participant->fdw,
			psprintf("SET LOCAL lock_timeout = %d; TRUNCATE %s; SET LOCAL lock_timeout TO DEFAULT",
					 LockTimeout, sql_join(buckets, ", ")));
	if (others != NIL)
		original.ExecForeignTruncate(others, behavior, restart_sequences);
}

/* This is where postgres_fdw sorts the conditions, and finds the columns that local ones need. */
static void
estimate_size(PlannerInfo *root, RelOptInfo *relation, Oid table)
{
	ErrorContextCallback guard;

	relation->baserestrictinfo =
		security_quals_keep_local(root, relation, relation->baserestrictinfo);
	errors_begin(&guard, table);
	original.GetForeignRelSize(root, relation, table);
	errors_end(&guard);
}

/* Plans a scan. Join clauses reach a parameterized scan only here. */
static ForeignScan *
plan_scan(PlannerInfo *root, RelOptInfo *relation, Oid table, ForeignPath *path, List *targets,
		  List *clauses, Plan *outer)
{
	return original.GetForeignPlan(root, relation, table, path, targets,
								   security_quals_keep_local(root, relation, clauses), outer);
}

static void
add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
			   JoinType type, JoinPathExtraData *extra)
{
	if (!security_quals_in_join(root, join))
		original.GetForeignJoinPaths(root, join, outer, inner, type, extra);
}

/*
 * The rest only have errors.c look over the other server's errors.
 */

static TupleTableSlot *
iterate_scan(ForeignScanState *node)
{
	Relation table = node->ss.ss_currentRelation;
	ErrorContextCallback guard;
	TupleTableSlot *row;

	errors_begin(&guard, table != NULL ? RelationGetRelid(table) : InvalidOid);
	row = original.IterateForeignScan(node);
	errors_end(&guard);
	return row;
}

static TupleTableSlot *
iterate_direct_modify(ForeignScanState *node)
{
	ErrorContextCallback guard;
	TupleTableSlot *row;

	errors_begin(&guard, RelationGetRelid(node->resultRelInfo->ri_RelationDesc));
	row = original.IterateDirectModify(node);
	errors_end(&guard);
	return row;
}

static TupleTableSlot *
write_row(ExecForeignInsert_function write, EState *state, ResultRelInfo *target,
		  TupleTableSlot *row, TupleTableSlot *source)
{
	ErrorContextCallback guard;

	errors_begin(&guard, RelationGetRelid(target->ri_RelationDesc));
	row = write(state, target, row, source);
	errors_end(&guard);
	return row;
}

static TupleTableSlot *
insert_row(EState *state, ResultRelInfo *target, TupleTableSlot *row, TupleTableSlot *source)
{
	return write_row(original.ExecForeignInsert, state, target, row, source);
}

static TupleTableSlot *
update_row(EState *state, ResultRelInfo *target, TupleTableSlot *row, TupleTableSlot *source)
{
	return write_row(original.ExecForeignUpdate, state, target, row, source);
}

static TupleTableSlot *
delete_row(EState *state, ResultRelInfo *target, TupleTableSlot *row, TupleTableSlot *source)
{
	return write_row(original.ExecForeignDelete, state, target, row, source);
}

static TupleTableSlot **
insert_batch(EState *state, ResultRelInfo *target, TupleTableSlot **rows, TupleTableSlot **sources,
			 int *count)
{
	ErrorContextCallback guard;

	errors_begin(&guard, RelationGetRelid(target->ri_RelationDesc));
	rows = original.ExecForeignBatchInsert(state, target, rows, sources, count);
	errors_end(&guard);
	return rows;
}

static Datum
wrapping_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = (FdwRoutine *) DatumGetPointer(original_handler(fcinfo));

	original = *routine;
	routine->BeginForeignScan = begin_scan;
	routine->BeginDirectModify = begin_direct_modify;
	routine->BeginForeignModify = begin_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->IsForeignRelUpdatable = allowed_commands;
	routine->ExecForeignTruncate = truncate_tables;
	routine->GetForeignPlan = plan_scan;
	routine->GetForeignJoinPaths = add_join_paths;
	routine->GetForeignRelSize = estimate_size;
	routine->IterateForeignScan = iterate_scan;
	routine->IterateDirectModify = iterate_direct_modify;
	routine->ExecForeignInsert = insert_row;
	routine->ExecForeignUpdate = update_row;
	routine->ExecForeignDelete = delete_row;
	routine->ExecForeignBatchInsert = insert_batch;
	PG_RETURN_POINTER(routine);
}

/* Is this the handler function of postgres_fdw, and to be wrapped? */
bool
fdw_wraps(Oid function)
{
	HeapTuple tuple = is_installed ? SearchSysCache1(PROCOID, ObjectIdGetDatum(function)) : NULL;
	bool found;
	bool isnull;

	if (tuple == NULL)
		return false;
	found =
		((Form_pg_proc) GETSTRUCT(tuple))->prorettype == FDW_HANDLEROID &&
		strcmp(TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull)),
			   "postgres_fdw_handler") == 0;
	ReleaseSysCache(tuple);
	return found;
}

/* Puts the wrapper in the place of the handler function, which is about to be called. */
void
fdw_before_call(FmgrInfo *function)
{
	if (function->fn_nargs == 0 && function->fn_addr != wrapping_handler &&
		fdw_wraps(function->fn_oid))
	{
		original_handler = function->fn_addr;
		function->fn_addr = wrapping_handler;
	}
}

/* Turns the wrapper on. Call while the library is being preloaded. */
void
fdw_install(void)
{
	is_installed = true;
}

bool
fdw_is_wrapped(void)
{
	return is_installed;
}

void
fdw_require_wrapped(void)
{
	if (!is_installed)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("buckets on other servers are read-only unless distbucket is preloaded"),
				errhint("Add distbucket to shared_preload_libraries, and restart the server."));
}

/* Returns the routine as postgres_fdw has it. */
const FdwRoutine *
fdw_original(Relation foreign_table)
{
	fdw_require_wrapped();
	if (GetFdwRoutineForRelation(foreign_table, false)->BeginForeignScan != begin_scan)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("foreign table \"%s\" does not use postgres_fdw",
					   RelationGetRelationName(foreign_table)));
	return &original;
}
