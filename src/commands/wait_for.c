/*
 * wait_for.c
 *	  distbucket.wait_for(): have the workers bring a table up to date, and wait.
 *
 * Locks: none is held during the wait.
 * Snapshot: the latest, at each look. Nothing is written, and no user's code runs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/acl.h"
#include "utils/fmgrprotos.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/dependency_graph.h"
#include "commands/commands.h"
#include "mattable/schedule/schedule.h"
#include "mattable/schedule/waiters.h"
#include "settings.h"
#include "util/shared.h"

/* Only workers wake a waiter, so it also looks by itself for what other sessions have done. */
#define LOOK_AGAIN_MS 100

typedef struct Wait
{
	Oid table;
	TimestampTz since; /* is later than all commits that the table must hold */
	TimestampTz deadline;
	TimestampTz asked; /* the time in our request to the workers, or NEVER */
	bool succeeded;
} Wait;

/* Is the table too old, and would a worker refuse to refresh it ahead of its schedule? */
static bool
cannot_be_hurried(const MatTable *table, TimestampTz since)
{
	return table != NULL && table->state->data_timestamp < since &&
		   (table->ticks || table->materialization->suspended || table->state->failures > 0);
}

/* Could a refresh of the table and those upstream end the wait? */
static bool
refresh_would_help(const MatTable *table, TimestampTz since)
{
	ListCell *cell;

	foreach(cell, graph_all_inputs(table->table))
	{
		if (cannot_be_hurried(schedule_read(lfirst_oid(cell)), since))
			return false;
	}
	return !cannot_be_hurried(table, since);
}

/*
 * Returns whether the table has caught up. If not, makes sure that a refresh has been asked for.
 * An earlier one may have been in vain, if an upstream table was failing at the time.
 */
static bool
look_at_table(Wait *wait)
{
	const MatTable *table;

	AcceptInvalidationMessages();
	table = schedule_read(wait->table);
	if (table == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the materialized table was dropped during the wait"));
	if (table->state->data_timestamp >= wait->since && !table->state->needs_full_refresh)
		return true;
	if (table->state->refreshed_at >= wait->asked && refresh_would_help(table, wait->since))
	{
		wait->asked = Max(GetCurrentTimestamp(), wait->since);
		waiters_ask(wait->table, wait->asked);
	}
	return false;
}

static void
run_wait(Wait *wait)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "distbucket wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	for (;;)
	{
		TimestampTz now;

		wait->succeeded = look_at_table(wait);
		now = GetCurrentTimestamp();
		if (wait->succeeded || now >= wait->deadline)
			break;
		MemoryContextReset(context);
		waiters_sleep(TimestampDifferenceMilliseconds(
			now, Min(wait->deadline, TimestampTzPlusMilliseconds(now, LOOK_AGAIN_MS))));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* Refuses a wait that no worker could end, or whose outcome the caller could not see. */
static void
check_can_wait(void)
{
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot wait for a refresh under REPEATABLE READ or SERIALIZABLE"),
				errdetail("The transaction's snapshot would not see the refresh."),
				errhint("Wait in a READ COMMITTED transaction, before this one."));
	if (RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot wait for a refresh on a standby"),
				errhint("Wait on the primary, and then for the standby to replay its WAL."));
	if (!shared_is_available() || settings_max_workers == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot wait for a refresh, as no worker runs"),
				shared_is_available() ? errdetail("distbucket.max_workers is 0.")
									  : errdetail("distbucket is not in shared_preload_libraries."),
				errhint("Use CALL distbucket.catch_up()."));
}

/* Returns the time at which the timeout ends. */
static TimestampTz
deadline_after(TimestampTz start, Datum timeout)
{
	TimestampTz deadline = DatumGetTimestampTz(
		DirectFunctionCall2(timestamptz_pl_interval, TimestampTzGetDatum(start), timeout));

	if (deadline < start)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the timeout must not be negative"));
	return deadline;
}

static void
withdraw_on_error(int code, Datum argument)
{
	waiters_withdraw();
}

PG_FUNCTION_INFO_V1(distbucket_wait_for);

/* Returns true once the table holds all that was committed before the call, or false on timeout. */
Datum
distbucket_wait_for(PG_FUNCTION_ARGS)
{
	TimestampTz now = GetCurrentTimestamp();
	Wait wait = {.table = PG_GETARG_OID(0),
				 .since = now + 1,
				 .deadline = deadline_after(now, PG_GETARG_DATUM(1)),
				 .asked = NEVER};

	if (get_rel_name(wait.table) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", wait.table));
	if (pg_class_aclcheck(wait.table, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(wait.table, GetUserId(), ACL_SELECT, ACLMASK_ANY) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(wait.table));
	dispatch_require_materialized(wait.table);
	check_can_wait();

	PG_ENSURE_ERROR_CLEANUP(withdraw_on_error, 0);
	run_wait(&wait);
	PG_END_ENSURE_ERROR_CLEANUP(withdraw_on_error, 0);
	waiters_withdraw();
	PG_RETURN_BOOL(wait.succeeded);
}
