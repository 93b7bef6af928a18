/*
 * remote_command.c
 *	  Send statements of our own down a connection that belongs to postgres_fdw.
 *
 * Sending and receiving are apart, so that several servers can work at once. Neither
 * raises an error for a failure there, as they also run after the local commit.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "access/xact.h"
#include "common/string.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "remote/xact/remote_command.h"

/* Sends statements without waiting. A failure shows in the reply. */
void
remote_command_send(const FdwConnection *fdw, const char *statements)
{
	(void) PQsendQuery(fdw->connection, statements);
}

/* Waits until a result can be had. A server that misses the deadline is cut off. */
static void
await_result(PGconn *connection, TimestampTz deadline)
{
	while (PQisBusy(connection))
	{
		int events = WL_LATCH_SET | WL_SOCKET_READABLE | WL_EXIT_ON_PM_DEATH |
					 (deadline != REMOTE_COMMAND_NO_DEADLINE ? WL_TIMEOUT : 0);

		events = WaitLatchOrSocket(MyLatch, events, PQsocket(connection),
								   TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline),
								   PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();

		/* postgres_fdw replaces a connection that has broken, but not one that is busy. */
		if (events & WL_TIMEOUT)
			(void) shutdown(PQsocket(connection), SHUT_RDWR);
		if (!PQconsumeInput(connection))
			return;
	}
}

static char *
error_field(const PGresult *result, int field)
{
	const char *text = PQresultErrorField(result, field);

	return text != NULL ? pstrdup(text) : NULL;
}

static void
read_error(const PGresult *result, Reply *reply)
{
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	if (state == NULL || reply->sqlerrcode != 0)
		return;
	reply->sqlerrcode = MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]);
	reply->message = error_field(result, PG_DIAG_MESSAGE_PRIMARY);
	reply->detail = error_field(result, PG_DIAG_MESSAGE_DETAIL);
	reply->hint = error_field(result, PG_DIAG_MESSAGE_HINT);
}

static List *
read_rows(const PGresult *result)
{
	List *rows = NIL;

	for (int i = 0; i < PQntuples(result); i++)
	{
		char **row = palloc(PQnfields(result) * sizeof(char *));

		for (int j = 0; j < PQnfields(result); j++)
			row[j] = PQgetisnull(result, i, j) ? NULL : pstrdup(PQgetvalue(result, i, j));
		rows = lappend(rows, row);
	}
	return rows;
}

Reply
remote_command_receive(const FdwConnection *fdw, TimestampTz deadline)
{
	Reply reply = {0};
	bool confirmed = false;

	for (;;)
	{
		PGresult *result;

		await_result(fdw->connection, deadline);
		result = PQgetResult(fdw->connection);
		if (result == NULL)
			break;
		confirmed =
			PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK;
		if (PQresultStatus(result) == PGRES_TUPLES_OK)
			reply.rows = read_rows(result);
		read_error(result, &reply);
		PQclear(result);
	}
	if (!confirmed && reply.sqlerrcode == 0)
	{
		reply.sqlerrcode = ERRCODE_CONNECTION_FAILURE;
		reply.message = psprintf("lost the connection to server \"%s\"", fdw->server);
		reply.detail = pchomp(PQerrorMessage(fdw->connection));
	}
	return reply;
}

/* Raises the reply's error, or returns its rows. */
List *
remote_command_check(const FdwConnection *fdw, Reply reply)
{
	if (reply.sqlerrcode != 0)
		ereport(ERROR, errcode(reply.sqlerrcode), errmsg_internal("%s", reply.message),
				reply.detail != NULL ? errdetail_internal("%s", reply.detail) : 0,
				reply.hint != NULL ? errhint("%s", reply.hint) : 0,
				errcontext("foreign server \"%s\"", fdw->server));
	return reply.rows;
}

List *
remote_command_run(const FdwConnection *fdw, const char *statements)
{
	remote_command_send(fdw, statements);
	return remote_command_check(fdw, remote_command_receive(fdw, REMOTE_COMMAND_NO_DEADLINE));
}

/*
 * Replaces the remote transaction, which has written nothing and has no cursor, with a new
 * one. postgres_fdw expects a savepoint for each local subtransaction, and by these names.
 */
void
remote_command_restart(const FdwConnection *fdw, int isolation)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, "%sSTART TRANSACTION ISOLATION LEVEL %s",
					 PQtransactionStatus(fdw->connection) != PQTRANS_IDLE ? "COMMIT; " : "",
					 isolation == XACT_SERIALIZABLE		 ? "SERIALIZABLE"
					 : isolation == XACT_REPEATABLE_READ ? "REPEATABLE READ"
														 : "READ COMMITTED");
	for (int level = 2; level <= GetCurrentTransactionNestLevel(); level++)
		appendStringInfo(&text, "; SAVEPOINT s%d", level);
	remote_command_run(fdw, text.data);
}
