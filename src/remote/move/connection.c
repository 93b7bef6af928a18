/*
 * connection.c
 *	  Run statements in a transaction on a foreign server, through the current user's
 *	  mapping.
 *
 * A connection that is joined is postgres_fdw's connection, and commits with the local
 * transaction. One that is begun is a connection of dblink, and commits by itself. That
 * closes when the local transaction or subtransaction ends, which rolls back whatever
 * connection_commit has not committed.
 *
 * Either may wait for a lock while we hold an exclusive one here, and no server would
 * see that deadlock: hence the lock timeout.
 */
#include "postgres.h"

#include "catalog/pg_foreign_server.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "remote/move/connection.h"
#include "remote/xact/participants.h"
#include "util/sql.h"

#define DEFAULT_LOCK_TIMEOUT_MS 10000
#define LONGEST_POLL_MS 50

struct RemoteConnection
{
	const FdwConnection *fdw; /* if it is joined */

	char *server;
	char *name;			/* of dblink's connection */
	const char *schema; /* dblink's, quoted */
	bool is_open;
	PGFunction disconnect;
	MemoryContextCallback at_end;
};

static const char *
dblink_schema(void)
{
	List *rows = sql_select(
		"SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'dblink'", InvalidOid);

	if (rows == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("buckets on other servers need the extension dblink"),
				errhint("Run CREATE EXTENSION dblink."));
	return ((char **) linitial(rows))[0];
}

static void
name_server_in_errors(void *server)
{
	errcontext("foreign server \"%s\"", (char *) server);
}

/* Selects from a function of dblink, where $1 is the connection. Returns the first value. */
static char *
call(const RemoteConnection *connection, const char *function, const char *argument)
{
	ErrorContextCallback callback = {error_context_stack, name_server_in_errors,
									 connection->server};
	MemoryContext caller = CurrentMemoryContext;
	char *result = NULL;

	error_context_stack = &callback;
	SPI_connect();
	SPI_execute_with_args(
		psprintf("SELECT * FROM %s.%s", connection->schema, function), 2, (Oid[]){TEXTOID, TEXTOID},
		(Datum[]){CStringGetTextDatum(connection->name), CStringGetTextDatum(argument)}, NULL,
		false, 0);
	MemoryContextSwitchTo(caller);
	if (SPI_processed > 0)
		result = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	SPI_finish();
	error_context_stack = callback.previous;
	return result;
}

/*
 * Disconnects, which rolls back. No query can run at the end of a transaction, so this calls
 * dblink's function directly.
 */
void
connection_close(RemoteConnection *connection)
{
	if (connection->is_open)
		DirectFunctionCall1(connection->disconnect, CStringGetTextDatum(connection->name));
	connection->is_open = false;
}

static void
close_at_end(void *connection)
{
	connection_close(connection);
}

/*
 * Runs one statement through dblink. It polls, since before version 17 a wait inside dblink
 * cannot be cancelled.
 */
static char *
run_through_dblink(const RemoteConnection *connection, const char *statement)
{
	bool sent = call(connection, "dblink_send_query($1, $2)", statement)[0] == '1';
	char *result;

	for (long polls = 0; sent && call(connection, "dblink_is_busy($1)", "")[0] == '1'; polls++)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 Min(1 + polls / 10, LONGEST_POLL_MS), PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	if (!sent)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("lost the connection to server \"%s\"", connection->server));

	/* libpq ends each statement's results with an empty one. */
	result = call(connection, "dblink_get_result($1) AS result (value text)", "");
	call(connection, "dblink_get_result($1) AS result (value text)", "");
	return result;
}

/* Runs one statement. Returns the first value of a query of one column, or NULL. */
char *
connection_run(RemoteConnection *connection, const char *statement)
{
	List *rows;

	if (connection->fdw == NULL)
		return run_through_dblink(connection, statement);
	rows = remote_command_run(connection->fdw, statement);
	return rows != NIL ? ((char **) linitial(rows))[0] : NULL;
}

static void
configure(RemoteConnection *connection)
{
	/* We may delete our own copy of what the server says it has committed. */
	connection_run(connection,
				   psprintf("SELECT concat(set_config('lock_timeout', '%d', true), "
							"set_config('standard_conforming_strings', 'on', true), "
							"set_config('array_nulls', 'on', true), "
							"set_config('xmloption', 'content', true), "
							"set_config('client_min_messages', 'error', true), "
							"set_config('IntervalStyle', 'postgres', true), "
							"CASE current_setting('synchronous_commit') "
							"WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END)",
							LockTimeout > 0 ? LockTimeout : DEFAULT_LOCK_TIMEOUT_MS));
}

/*
 * Returns postgres_fdw's connection, set up for DDL on the bucket. End that with
 * connection_leave.
 */
RemoteConnection *
connection_join(Oid bucket)
{
	RemoteConnection *connection = palloc0(sizeof(RemoteConnection));

	connection->fdw = &participants_join(bucket, InvalidOid, USE_DDL, NULL)->fdw;
	configure(connection);
	return connection;
}

void
connection_leave(RemoteConnection *connection)
{
	connection_run(connection, "SET LOCAL lock_timeout TO DEFAULT");
}

RemoteConnection *
connection_begin(Oid server)
{
	static uint64 connections;
	MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);
	RemoteConnection *connection = palloc0(sizeof(RemoteConnection));

	LockDatabaseObject(ForeignServerRelationId, server, 0, AccessShareLock);
	connection->server = GetForeignServer(server)->servername;
	connection->name = psprintf("distbucket_" UINT64_FORMAT, ++connections);
	connection->schema = dblink_schema();
	connection->disconnect =
		(PGFunction) load_external_function("$libdir/dblink", "dblink_disconnect", true, NULL);
	connection->at_end = (MemoryContextCallback){close_at_end, connection, NULL};
	MemoryContextSwitchTo(caller);

	call(connection, "dblink_connect($1, $2)", connection->server);
	connection->is_open = true;
	MemoryContextRegisterResetCallback(CurTransactionContext, &connection->at_end);
	connection_run(connection, "BEGIN ISOLATION LEVEL READ COMMITTED");
	connection_run(connection, "SET LOCAL search_path = pg_catalog, pg_temp");
	configure(connection);
	return connection;
}

/* Commits, and closes the connection. */
void
connection_commit(RemoteConnection *connection)
{
	const char *status = connection_run(connection, "COMMIT");

	if (status == NULL || strcmp(status, "COMMIT") != 0)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("server \"%s\" did not confirm the commit", connection->server));
	connection_close(connection);
}
