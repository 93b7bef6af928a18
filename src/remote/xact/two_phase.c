/*
 * two_phase.c
 *	  Commit a transaction that wrote on several servers, on all of them or on none.
 *
 * Each other server that has written prepares its part. The local transaction records
 * a decision for each, so its commit is the commit of all. Then they are told. If one
 * cannot be, in_doubt.c does that later; without a decision it rolls back.
 *
 * Our callback runs before that of postgres_fdw, which commits whatever is open on
 * its connections. So a server that has prepared is given an empty transaction for
 * postgres_fdw to commit, and the only server that has written is left to it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/pgstat_internal.h"
#include "utils/timestamp.h"

#include "remote/xact/decisions.h"
#include "remote/xact/participants.h"
#include "remote/xact/two_phase.h"
#include "util/commit.h"
#include "util/worker_slots.h"

/* How long a server gets to answer once the outcome is certain. Nothing can cancel that wait. */
#define FINISH_TIMEOUT_MS 10000

/*
 * Has the transaction written rows on this server? Having a transaction id says too much: a
 * sequence takes one, and has nothing to roll back.
 */
static bool
has_written_here(void)
{
	return TransactionIdIsValid(GetTopTransactionIdIfAny()) &&
		   (!pgstat_track_counts || pgstat_get_xact_stack_level(1)->first != NULL);
}

/* Adds the hint to enable prepared transactions, inside ereport. */
int
two_phase_hint_enable(const char *server)
{
	return errhint("Set max_prepared_transactions on server \"%s\" to its max_connections, and "
				   "restart it.",
				   server);
}

static void
refuse_without_two_phase(const Participant *participant)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot commit a transaction that has written on several servers"),
			errdetail("Server \"%s\" has prepared transactions disabled.", participant->fdw.server),
			two_phase_hint_enable(participant->fdw.server));
}

/*
 * Raises an error if the remote transaction has failed, which its COMMIT would not report. A local
 * savepoint can catch the error of a cursor's FETCH, for which postgres_fdw sets none there.
 */
static void
require_intact(const FdwConnection *fdw)
{
	if (PQtransactionStatus(fdw->connection) != PQTRANS_INTRANS)
		ereport(
			ERROR, errcode(ERRCODE_IN_FAILED_SQL_TRANSACTION),
			errmsg("cannot commit, as the transaction has failed on server \"%s\"", fdw->server),
			errdetail("Rolling back to a savepoint here has not undone an error there."));
}

/*
 * Returns the participants that have written or locked rows, or NIL if the commit needs only one
 * phase.
 */
static List *
find_writers(void)
{
	const Participant *unable = NULL;
	bool may_have_written = false;
	List *connected = NIL;
	List *writers = NIL;
	ListCell *cell;

	foreach(cell, participants_list())
	{
		Participant *participant = lfirst(cell);

		if (participant->fdw.connection != NULL)
			connected = lappend(connected, participant);
		if (participant->may_have_written)
			require_intact(&participant->fdw);
		may_have_written |= participant->may_have_written;
	}
	if (!may_have_written || list_length(connected) + has_written_here() < 2)
		return NIL;

	foreach(cell, connected)
		remote_command_send(&((Participant *) lfirst(cell))->fdw,
							"SELECT current_setting('max_prepared_transactions') "
							"WHERE pg_current_xact_id_if_assigned() IS NOT NULL");
	foreach(cell, connected)
	{
		Participant *participant = lfirst(cell);
		List *rows = remote_command_check(
			&participant->fdw,
			remote_command_receive(&participant->fdw, REMOTE_COMMAND_NO_DEADLINE));

		if (rows != NIL)
			writers = lappend(writers, participant);
		if (rows != NIL && strcmp(((char **) linitial(rows))[0], "0") == 0)
			unable = participant;
	}
	if (list_length(writers) + has_written_here() < 2)
		return NIL;
	if (unable != NULL)
		refuse_without_two_phase(unable);
	return writers;
}

static void
prepare_all(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	List *writers = find_writers();
	ListCell *cell;

	Assert(!IsSubTransaction());
	foreach(cell, writers)
	{
		Participant *participant = lfirst(cell);

		participant->gid = decisions_add(participant->server, participant->user);
		remote_command_send(&participant->fdw, psprintf("PREPARE TRANSACTION %s; START TRANSACTION",
														quote_literal_cstr(participant->gid)));
	}
	foreach(cell, writers)
	{
		const FdwConnection *fdw = &((Participant *) lfirst(cell))->fdw;

		remote_command_check(fdw, remote_command_receive(fdw, REMOTE_COMMAND_NO_DEADLINE));
	}
	MemoryContextSwitchTo(caller);
}

/*
 * Brings a connection out of any transaction. An abort may have cut short the wait for PREPARE,
 * or come before postgres_fdw's COMMIT.
 */
static void
leave_transaction(const FdwConnection *fdw, TimestampTz deadline)
{
	if (PQtransactionStatus(fdw->connection) == PQTRANS_ACTIVE)
		(void) remote_command_receive(fdw, deadline);
	if (PQtransactionStatus(fdw->connection) != PQTRANS_IDLE)
	{
		remote_command_send(fdw, "ROLLBACK");
		(void) remote_command_receive(fdw, deadline);
	}
}

/*
 * Opens a connection like one that postgres_fdw has closed on committing, as it does if
 * keep_connections is off or the server has been altered. Frees the options.
 */
static PGconn *
connect_again(PQconninfoOption *options)
{
	const char **keywords;
	const char **values;
	PGconn *connection;
	int count = 0;

	while (options[count].keyword != NULL)
		count++;
	keywords = palloc0((count + 2) * sizeof(char *));
	values = palloc0((count + 2) * sizeof(char *));
	for (int i = 0; i < count; i++)
	{
		keywords[i] = options[i].keyword;
		values[i] = options[i].val;
	}
	keywords[count] = "connect_timeout";
	values[count] = psprintf("%d", FINISH_TIMEOUT_MS / 1000);
	connection = PQconnectdbParams(keywords, values, false);
	PQconninfoFree(options);
	return connection;
}

/*
 * Tells each server that has prepared to commit or to roll back. The local transaction has
 * ended, so this must not fail.
 */
static void
finish_all(bool commit)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), FINISH_TIMEOUT_MS);
	List *told = NIL;
	ListCell *cell;

	foreach(cell, participants_list())
	{
		Participant *participant = lfirst(cell);

		if (participant->gid == NULL)
			continue;
		if (participant->closed_with != NULL)
			participant->fdw.connection = connect_again(participant->closed_with);
		leave_transaction(&participant->fdw, deadline);
		remote_command_send(&participant->fdw, decisions_statement(participant->gid, commit));
		told = lappend(told, participant);
	}
	foreach(cell, told)
	{
		const Participant *participant = lfirst(cell);
		const FdwConnection *fdw = &participant->fdw;
		Reply reply = remote_command_receive(fdw, deadline);

		if (participant->closed_with != NULL)
			PQfinish(fdw->connection);
		if (reply.sqlerrcode == 0 || (!commit && reply.sqlerrcode == ERRCODE_UNDEFINED_OBJECT))
			continue;
		slots_hasten(TIMER_IN_DOUBT);
		if (commit)
			ereport(WARNING,
					errmsg("the transaction has committed, but server \"%s\" has not confirmed it",
						   fdw->server),
					errdetail_internal("%s", reply.message),
					errhint("It is told again when it can be reached. See distbucket.in_doubt."));
	}
}

static void
refuse_prepare(void)
{
	ListCell *cell;

	foreach(cell, participants_list())
	{
		if (((Participant *) lfirst(cell))->used != NIL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot PREPARE a transaction that has used buckets on other servers"),
					errhint("COMMIT it. That commits on all of its servers or on none."));
	}
}

static void
at_transaction_event(XactEvent event, void *unused)
{
	/* Work that was put off may still write, here or there, or fail. */
	if (event == XACT_EVENT_PRE_COMMIT)
		commit_run_before();
	if (participants_list() == NIL)
		return;

	if (event == XACT_EVENT_PRE_COMMIT)
		prepare_all();
	else if (event == XACT_EVENT_PRE_PREPARE)
		refuse_prepare();
	else if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		finish_all(event == XACT_EVENT_COMMIT);
}

/*
 * Registers our transaction callback. Call once postgres_fdw has connected: the callback that is
 * registered last runs first.
 */
void
two_phase_install(void)
{
	static bool is_installed;

	if (!is_installed)
		RegisterXactCallback(at_transaction_event, NULL);
	is_installed = true;
}
