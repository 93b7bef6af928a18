/*
 * crashes.c
 *	  Find out after a crash which table a killed worker was busy with, and suspend
 *	  a table that keeps killing its worker.
 *
 * Shared memory does not survive the restart, and a commit before each refresh would
 * cost a flush. So each worker has a file, in which it writes the table before running
 * any of its code. That outlasts the death of every process, though not of the machine.
 *
 * A worker removes its file as it exits, even when that is for another process's crash.
 * So a file from before the last restart is that of a worker that was itself killed.
 * The files are in pg_stat_tmp, which base backups leave out.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "utils/timestamp.h"

#include "catalog/definition_io.h"
#include "catalog/run_as.h"
#include "util/sql.h"
#include "util/worker_slots.h"
#include "worker/crashes.h"

#define MAX_CRASHES 3

/* The contents of a file. */
typedef struct AttemptRecord
{
	TimestampTz started_at;
	Oid table; /* InvalidOid between attempts */
} AttemptRecord;

static char own_path[MAXPGPATH];
static int own_file = -1;

/* Returns how the names of this database's files begin. */
static char *
database_prefix(void)
{
	return psprintf("distbucket.%u.", MyDatabaseId);
}

/* Returns how the names of this database's files since the last restart begin. */
static char *
living_prefix(void)
{
	return psprintf("%s" INT64_FORMAT ".", database_prefix(), slots_shared->created_at);
}

static void
remove_file(int code, Datum argument)
{
	(void) unlink(own_path);
}

/* The handler of SIGQUIT, which tells of another process's crash or of an immediate shutdown. */
static void
quit_blameless(SIGNAL_ARGS)
{
	(void) unlink(own_path);
	SignalHandlerForCrashExit(postgres_signal_arg);
}

/* Has this worker's file removed whenever it exits in an orderly way. Call once it has a database.
 */
void
crashes_watch(void)
{
	snprintf(own_path, sizeof(own_path), "%s/%s%d", PG_STAT_TMP_DIR, living_prefix(), MyProcPid);
	ReserveExternalFD();
	before_shmem_exit(remove_file, 0);
	pqsignal(SIGQUIT, quit_blameless);
}

/*
 * Records that a crash from now on is the table's doing; with InvalidOid, that it is no table's.
 * A full disk does not stop refreshes here, as they may be what frees it.
 */
void
crashes_note_attempt(Oid table)
{
	static bool has_complained;
	AttemptRecord record;

	memset(&record, 0, sizeof(record));
	record.started_at = GetCurrentTimestamp();
	record.table = table;
	if (own_file < 0)
		own_file = BasicOpenFile(own_path, O_WRONLY | O_CREAT | PG_BINARY);
	if (own_file >= 0 && pwrite(own_file, &record, sizeof(record), 0) == sizeof(record))
		return;
	if (!has_complained)
		ereport(LOG, errcode_for_file_access(),
				errmsg("could not write to file \"%s\": %m", own_path));
	has_complained = true;
}

static void
collect_file(const char *path, CrashHandler handler)
{
	int file = BasicOpenFile(path, O_RDONLY | PG_BINARY);
	AttemptRecord record;
	bool is_whole;

	if (file < 0)
		return;
	is_whole = read(file, &record, sizeof(record)) == sizeof(record);
	close(file);
	if (is_whole && OidIsValid(record.table))
		handler(record.table, record.started_at);
	(void) unlink(path);
}

/*
 * Calls the handler, outside a transaction, for each attempt in this database whose worker was
 * killed. Another crash may have it called for the same attempt again.
 */
void
crashes_collect(CrashHandler handler)
{
	const char *ours = database_prefix();
	const char *living = living_prefix();
	DIR *directory = AllocateDir(PG_STAT_TMP_DIR);
	const struct dirent *entry;
	List *paths = NIL;
	ListCell *cell;

	while ((entry = ReadDirExtended(directory, PG_STAT_TMP_DIR, LOG)) != NULL)
	{
		if (strncmp(entry->d_name, ours, strlen(ours)) == 0 &&
			strncmp(entry->d_name, living, strlen(living)) != 0)
			paths = lappend(paths, psprintf("%s/%s", PG_STAT_TMP_DIR, entry->d_name));
	}
	FreeDir(directory);
	foreach(cell, paths)
		collect_file(lfirst(cell), handler);
}

/* Counts the crashes among the table's failures in a row. */
static int
count_crashes(const RefreshState *state)
{
	List *runs = refresh_state_read_runs(state->table, NULL);
	int crashes = 0;

	for (int i = Max(list_length(runs) - state->failures, 0); i < list_length(runs); i++)
		crashes += ((const RefreshRun *) list_nth(runs, i))->error_code == ERRCODE_CRASH_SHUTDOWN;
	return crashes;
}

static bool
has_crashed_too_often(Oid table)
{
	const RefreshState *state = refresh_state_read(table);

	return state->failures >= MAX_CRASHES && count_crashes(state) >= MAX_CRASHES;
}

/*
 * Suspends the table if it has crashed the server too often since it was last refreshed or
 * resumed. Returns whether it is to be left alone.
 */
bool
crashes_suspend_if_too_many(Oid table)
{
	MatTableDef *materialization;
	Scope scope;

	if (!has_crashed_too_often(table))
		return false;
	LockRelationOid(table, ShareRowExclusiveLock);
	materialization = definition_read_materialization(table);
	if (materialization == NULL || materialization->suspended || !has_crashed_too_often(table))
		return true;
	materialization->suspended = true;
	scope = run_as_owner(table);
	definition_write_materialization(table, materialization);
	scope_leave(scope);
	ereport(
		LOG,
		errmsg("suspending materialized table %s, as its refresh has crashed the server %d times",
			   sql_table(table), MAX_CRASHES),
		errhint("Remove the cause, and run ALTER MATERIALIZED TABLE ... RESUME."));
	return true;
}
