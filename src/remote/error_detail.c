/*
 * error_detail.c
 *	  Keep another server's errors from showing columns that the user may not read.
 *
 * The detail of a broken constraint has the failing row or key. PostgreSQL leaves
 * out what the current user may not read. But another server knows only the role
 * of the user mapping, which may read everything, and postgres_fdw passes its
 * detail on. That would show hidden columns to a role that writes through a view,
 * or that may only insert.
 *
 * So while such a role writes, an error context callback replaces the detail. The
 * callback runs before anything can catch or log the error.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/system.h"
#include "catalog/tables.h"
#include "remote/error_detail.h"

/* PostgreSQL's function for a ModifyTable node, which it does not export. */
static ExecProcNodeMtd run_modify_table;

static void
hide_remote_detail(void *unused)
{
	MemoryContext caller;
	ErrorData *error;
	bool is_remote;

	if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
		return;
	caller = MemoryContextSwitchTo(TopTransactionContext);
	error = CopyErrorData();
	is_remote = error->funcname != NULL && strncmp(error->funcname, "pgfdw_", 6) == 0;
	FreeErrorData(error);
	MemoryContextSwitchTo(caller);

	if (is_remote)
		errdetail("The row is not shown, as you may not read all of the table's columns.");
}

/* Might rows written to the relation go to another server, whose errors would say too much? */
static bool
needs_guard(Oid relation)
{
	char kind = get_rel_relkind(relation);

	if (kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_FOREIGN_TABLE)
		return false;
	return pg_class_aclcheck(relation, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		   pg_attribute_aclcheck_all(relation, GetUserId(), ACL_SELECT, ACLMASK_ALL) !=
			   ACLCHECK_OK &&
		   tables_read_layout(system_root(relation)) != NULL;
}

static TupleTableSlot *
run_guarded(PlanState *node)
{
	ErrorContextCallback callback = {error_context_stack, hide_remote_detail, NULL};
	TupleTableSlot *slot;

	error_context_stack = &callback;
	slot = run_modify_table(node);
	error_context_stack = callback.previous;
	return slot;
}

static void
guard_node(PlanState *node)
{
	if (!IsA(node, ModifyTableState) ||
		!needs_guard(
			RelationGetRelid(((ModifyTableState *) node)->rootResultRelInfo->ri_RelationDesc)))
		return;
	run_modify_table = node->ExecProcNodeReal;
	ExecSetExecProcNode(node, run_guarded);
}

/* Guards the writes of a plan that the executor has just started, also those in WITH. */
void
error_detail_guard_plan(PlanState *top)
{
	ListCell *cell;

	guard_node(top);
	foreach(cell, top->state->es_auxmodifytables)
	{
		if (lfirst(cell) != top)
			guard_node(lfirst(cell));
	}
}

/*
 * Guards the statement if it is a COPY FROM, which writes without a plan. The caller
 * provides the callback's memory, and restores error_context_stack afterwards.
 */
void
error_detail_guard_copy(const Node *statement, ErrorContextCallback *callback)
{
	const CopyStmt *copy = (const CopyStmt *) statement;

	if (!IsA(statement, CopyStmt) || !copy->is_from || !needs_guard(system_find(copy->relation)))
		return;
	*callback = (ErrorContextCallback){error_context_stack, hide_remote_detail, NULL};
	error_context_stack = callback;
}
