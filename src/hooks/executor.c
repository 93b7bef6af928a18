/*
 * executor.c
 *	  The hooks for the start of the executor, and for its check of privileges.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "catalog/internal_relation.h"
#include "compat.h"
#include "distribution/rewrite/conversion.h"
#include "distribution/rewrite/predicate_locks.h"
#include "distribution/unique/do_nothing.h"
#include "hooks/hooks.h"
#include "mattable/apply/trigger_level.h"
#include "mattable/schedule/read_only_backends.h"
#include "planner/planner.h"
#include "planner/snapshot_renewal.h"
#include "remote/query/later_writes.h"

static ExecutorStart_hook_type next_start;
static ExecutorCheckPerms_hook_type previous_rights_hook;

/* Starts the plan that will be run, which is no longer a placeholder. */
static void
start_final_plan(QueryDesc *execution, int flags)
{
	trigger_level_note_statement(execution);
	next_start(execution, flags);
}

static void
start_executor(QueryDesc *execution, int flags)
{
	read_only_backends_note_query();

	planner_start(execution, flags, start_final_plan);

	if (execution->operation != CMD_SELECT || execution->plannedstmt->hasModifyingCTE)
		do_nothing_watch_plan(execution);
	later_writes_watch_plan(execution);
	snapshot_renewal_note_use(execution);
}

/* Readers are checked again here, as the plan may have been made for another role. */
static bool
check_rights(COMPAT_RIGHTS_PARAMETERS)
{
	ListCell *cell;

	foreach(cell, entries)
	{
		if (!internal_relation_check_reader(lfirst(cell), report))
			return false;
	}
	predicate_locks_check_statement(entries);
	conversion_check_statement(entries);
	return previous_rights_hook == NULL || previous_rights_hook(COMPAT_RIGHTS_ARGUMENTS);
}

void
hooks_install_executor(void)
{
	next_start = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
	previous_rights_hook = ExecutorCheckPerms_hook;
	ExecutorCheckPerms_hook = check_rights;
}
