/*
 * connection.c
 *	  Run statements in a transaction on a foreign server, through the current user's
 *	  mapping.
 *
 * A link that is joined is postgres_fdw's connection, and commits with the local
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
	const Wire *wire; /* if it is joined */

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
call(const RemoteConnection *link, const char *function, const char *argument)
{
	ErrorContextCallback callback = {error_context_stack, name_server_in_errors, link->server};
	MemoryContext caller = CurrentMemoryContext;
	char *result = NULL;

	error_context_stack = &callback;
	SPI_connect();
	SPI_execute_with_args(
		psprintf("SELECT * FROM %s.%s", link->schema, function), 2, (Oid[]){TEXTOID, TEXTOID},
		(Datum[]){CStringGetTextDatum(link->name), CStringGetTextDatum(argument)}, NULL, false, 0);
	MemoryContextSwitchTo(caller);
	if (SPI_processed > 0)
		result = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	SPI_finish();
	error_context_stack = callback.previous;
	return result;
}

/* No query can run at the end of a transaction, so this calls the function directly. */
void
connection_close(RemoteConnection *link)
{
	if (link->is_open)
		DirectFunctionCall1(link->disconnect, CStringGetTextDatum(link->name));
	link->is_open = false;
}

static void
close_at_end(void *link)
{
	connection_close(link);
}

/* It polls, since before version 17 a wait inside dblink cannot be cancelled. */
static char *
run_through_dblink(const RemoteConnection *link, const char *statement)
{
	bool sent = call(link, "dblink_send_query($1, $2)", statement)[0] == '1';
	char *result;

	for (long polls = 0; sent && call(link, "dblink_is_busy($1)", "")[0] == '1'; polls++)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 Min(1 + polls / 10, LONGEST_POLL_MS), PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	if (!sent)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("lost the connection to server \"%s\"", link->server));

	/* libpq ends each statement's results with an empty one. */
	result = call(link, "dblink_get_result($1) AS result (value text)", "");
	call(link, "dblink_get_result($1) AS result (value text)", "");
	return result;
}

/* Runs one statement. Returns the first value of a query of one column, or NULL. */
char *
connection_run(RemoteConnection *link, const char *statement)
{
	List *rows;

	if (link->wire == NULL)
		return run_through_dblink(link, statement);
	rows = wire_run(link->wire, statement);
	return rows != NIL ? ((char **) linitial(rows))[0] : NULL;
}

static void
configure(RemoteConnection *link)
{
	/* We may delete our own copy of what the server says it has committed. */
	connection_run(link,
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

/* For DDL on the bucket. End it with connection_leave. */
RemoteConnection *
connection_join(Oid bucket)
{
	RemoteConnection *link = palloc0(sizeof(RemoteConnection));

	link->wire = &participants_join(bucket, InvalidOid, USE_DDL, NULL)->wire;
	configure(link);
	return link;
}

void
connection_leave(RemoteConnection *link)
{
	connection_run(link, "SET LOCAL lock_timeout TO DEFAULT");
}

RemoteConnection *
connection_begin(Oid server)
{
	static uint64 connections;
	MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);
	RemoteConnection *link = palloc0(sizeof(RemoteConnection));

	LockDatabaseObject(ForeignServerRelationId, server, 0, AccessShareLock);
	link->server = GetForeignServer(server)->servername;
	link->name = psprintf("distbucket_" UINT64_FORMAT, ++connections);
	link->schema = dblink_schema();
	link->disconnect =
		(PGFunction) load_external_function("$libdir/dblink", "dblink_disconnect", true, NULL);
	link->at_end = (MemoryContextCallback){close_at_end, link, NULL};
	MemoryContextSwitchTo(caller);

	call(link, "dblink_connect($1, $2)", link->server);
	link->is_open = true;
	MemoryContextRegisterResetCallback(CurTransactionContext, &link->at_end);
	connection_run(link, "BEGIN ISOLATION LEVEL READ COMMITTED");
	connection_run(link, "SET LOCAL search_path = pg_catalog, pg_temp");
	configure(link);
	return link;
}

/* This also closes the link. */
void
connection_commit(RemoteConnection *link)
{
	const char *status = connection_run(link, "COMMIT");

	if (status == NULL || strcmp(status, "COMMIT") != 0)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("server \"%s\" did not confirm the commit", link->server));
	connection_close(link);
}
