/*
 * jobs.c
 *	  List and run the background work of the worker's database.
 *
 * Each step is a READ COMMITTED transaction of its own, and an error ends only
 * that. Several workers may list the same job: its locks decide who runs it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/anchor.h"
#include "catalog/extension.h"
#include "catalog/system.h"
#include "catalog/tables.h"
#include "layout/partitions.h"
#include "refresh/tidy.h"
#include "util/restore.h"
#include "util/scope.h"
#include "util/sql.h"
#include "worker/jobs.h"
#include "worker/slots.h"

#define RETRY_BUSY_MS 100
#define RESTORE_POLL_MS 500
#define MIN_PARTITION_POLL_MS 1000
#define MAX_PARTITION_POLL_MS 4000
#define PARTITION_RETRY_MS 60000 /* after an error that trying again will not cure */

/* Between those bounds, a job that polls takes 1/n of the time. */
#define POLL_DUTY 20

/* Adding a partition holds up the table's users for as long as it waits for its lock. */
#define PARTITION_LOCK_TIMEOUT "100ms"
#define SOURCE_LOCK_TIMEOUT "10s"

/* What only this worker remembers: not to try a job again before a time. */
typedef struct Pause
{
	struct
	{
		JobKind kind;
		Oid table;
	} key;
	TimestampTz until;
} Pause;

typedef struct Attempt
{
	RefreshRequest request;
	RefreshOutcome outcome;
	TimestampTz started_at;
	const ErrorData *error;
} Attempt;

static Pause *
find_pause(JobKind kind, Oid table, HASHACTION action)
{
	static HTAB *pauses;
	Pause wanted = {{kind, table}, 0};
	HASHCTL control = {.keysize = sizeof(wanted.key), .entrysize = sizeof(Pause)};

	if (pauses == NULL)
		pauses = hash_create("paused jobs", 16, &control, HASH_ELEM | HASH_BLOBS);
	return hash_search(pauses, &wanted.key, action, NULL);
}

static void
pause_job(const Job *job, int64 milliseconds)
{
	find_pause(job->kind, job->table, HASH_ENTER)->until =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
}

/* Returns the error that ended the transaction, if any, in the caller's memory context. */
static ErrorData *
in_transaction(void (*body)(void *), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		MemoryContextSwitchTo(context);
		PushActiveSnapshot(GetTransactionSnapshot());
		body(argument);
		PopActiveSnapshot();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	return error;
}

/* A table that another worker is busy with is left to that worker. */
static void
add_job(List **jobs, JobKind kind, Oid table, TimestampTz due)
{
	const Pause *pause = find_pause(kind, table, HASH_FIND);
	Job *job;

	if (pause != NULL && pause->until < GetCurrentTimestamp())
		find_pause(kind, table, HASH_REMOVE);
	else if (pause != NULL)
		due = Max(due, pause->until);
	if (due == NOT_DUE || slots_is_refreshing(table))
		return;
	job = palloc(sizeof(Job));
	*job = (Job){kind, table, due != NEVER ? due : GetCurrentStatementStartTimestamp()};
	*jobs = lappend(*jobs, job);
}

static void
list_refreshes(List **jobs)
{
	TimestampTz restored_at = NEVER;
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, anchor_list(ANCHOR_MATERIALIZED))
	{
		Materialized *table = schedule_read(((Anchor *) lfirst(cell))->table);

		if (table == NULL)
			continue;
		tables = lappend(tables, table);

		/* Restored tables wait together, as a refresh may take another along. */
		if (restored_at == NEVER && table->state->restored_by != 0 &&
			!table->materialization->suspended && restore_is_running(table->state->restored_by))
			restored_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RESTORE_POLL_MS);
	}

	foreach(cell, tables)
	{
		const Materialized *table = lfirst(cell);

		add_job(jobs, JOB_REFRESH, table->table,
				Max(schedule_next_refresh(table),
					table->state->restored_by != 0 ? restored_at : NEVER));
		if (table->state->has_empty_partitions)
			add_job(jobs, JOB_DROP_PARTITIONS, table->table, NEVER);
	}
}

static void
list_all(void *result)
{
	static bool cleaned_up;
	ListCell *cell;

	if (!extension_is_installed())
		return;
	if (!cleaned_up)
		state_forget_dropped();
	cleaned_up = true;

	list_refreshes(result);
	foreach(cell, anchor_list(ANCHOR_LAYOUT))
	{
		Oid table = ((Anchor *) lfirst(cell))->table;
		const TableDefinition *definition = tables_read_layout(table);

		if (definition != NULL && definition->partition_keys != NIL &&
			definition_creates_partitions(definition) &&
			tables_read_materialization(table) == NULL &&
			get_rel_persistence(table) != RELPERSISTENCE_TEMP)
			add_job(result, JOB_ADD_PARTITIONS, table, NEVER);
	}
}

static int
compare_due(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((Job *) lfirst(a))->due, ((Job *) lfirst(b))->due);
}

/* In the order that they are due. Listing can fail as objects are dropped, and is then tried again.
 */
List *
jobs_list(void)
{
	for (int attempt = 1;; attempt++)
	{
		List *jobs = NIL;
		ErrorData *error = in_transaction(list_all, &jobs);

		list_sort(jobs, compare_due);
		if (error == NULL)
			return jobs;
		if (attempt == 3)
			ReThrowError(error);
	}
}

static void
report_activity(const char *doing, Oid table)
{
	if (get_rel_name(table) != NULL)
		pgstat_report_activity(STATE_RUNNING,
							   psprintf("distbucket: %s %s", doing, sql_table(table)));
}

static void
refresh(void *argument)
{
	Attempt *attempt = argument;
	Scope scope = scope_enter();

	scope_set("lock_timeout", SOURCE_LOCK_TIMEOUT);
	report_activity("refreshing", attempt->request.table);
	attempt->outcome = refresh_run(&attempt->request);
	scope_leave(scope);
}

static void
record_failure(void *argument)
{
	const Attempt *attempt = argument;
	Oid table = attempt->request.working_on;

	if (refresh_record_failure(table, attempt->started_at, attempt->error->message))
		ereport(LOG, errcode(attempt->error->sqlerrcode),
				errmsg("could not refresh materialized table %s: %s", sql_table(table),
					   attempt->error->message));
}

static void
run_refresh(const Job *job, bool (*is_yielding)(void))
{
	Attempt attempt = {
		{job->table, CAUSE_SCHEDULE, NULL, job->table}, OUTCOME_DONE, GetCurrentTimestamp(), NULL};

	attempt.error = in_transaction(refresh, &attempt);
	if (attempt.error != NULL && !is_yielding())
		(void) in_transaction(record_failure, &attempt);
	if (attempt.error != NULL || attempt.outcome == OUTCOME_BUSY)
		pause_job(job, RETRY_BUSY_MS);
}

static void
drop_partitions(void *table)
{
	report_activity("dropping empty partitions of", *(Oid *) table);
	tidy_drop_empty_partitions(*(Oid *) table);
}

static void
add_partitions(void *argument)
{
	Oid table = *(Oid *) argument;
	int leaves_needed;
	Scope scope;

	if (!ConditionalLockRelationOid(table, AccessShareLock) || tables_read_layout(table) == NULL)
		return;
	scope = scope_enter();
	scope_set("lock_timeout", PARTITION_LOCK_TIMEOUT);
	if (partitions_backlog(layout_read(table), &leaves_needed) == BACKLOG_WAITING &&
		!restore_is_running(0))
	{
		Scope owner = scope_enter_as(system_owner(table));

		report_activity("adding partitions to", table);
		partitions_add(layout_read(table), NIL);
		scope_leave(owner);
	}
	scope_leave(scope);
}

static void
run_partition_job(const Job *job)
{
	TimestampTz started_at = GetCurrentTimestamp();
	Oid table = job->table;
	ErrorData *error =
		in_transaction(job->kind == JOB_ADD_PARTITIONS ? add_partitions : drop_partitions, &table);
	int64 took = TimestampDifferenceMilliseconds(started_at, GetCurrentTimestamp());

	if (error == NULL || error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
		error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED)
	{
		pause_job(job, Min(Max(MIN_PARTITION_POLL_MS, took * POLL_DUTY), MAX_PARTITION_POLL_MS));
		return;
	}
	ereport(LOG, errcode(error->sqlerrcode),
			errmsg("could not maintain the partitions of the table with OID %u: %s", table,
				   error->message));
	pause_job(job, PARTITION_RETRY_MS);
}

/* "is_yielding" tells a cancel that is no failure of the job. */
void
jobs_run(const Job *job, bool (*is_yielding)(void))
{
	if (job->kind == JOB_REFRESH)
		run_refresh(job, is_yielding);
	else
		run_partition_job(job);
	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(false);
}
