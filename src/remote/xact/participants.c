/*
 * participants.c
 *	  Keep track of the transaction's connections to servers that have buckets, and
 *	  give them its isolation level.
 *
 * postgres_fdw starts each remote transaction at REPEATABLE READ or above. For a local
 * one at READ COMMITTED, we replace it before it has run anything but the planner's
 * EXPLAIN. A user's own foreign tables on such a server share the connection, and so
 * go along.
 *
 * At READ COMMITTED each bucket's cursor takes a snapshot of its own. So while nothing
 * has been written, a query that no other can interrupt gets a REPEATABLE READ
 * transaction to itself, and with it one snapshot for the whole server.
 */
#include "postgres.h"

#include "access/xact.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "libpq-events.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/pg_catalog_access.h"
#include "remote/bucket/holder.h"
#include "remote/bucket/remote.h"
#include "remote/xact/borrow.h"
#include "remote/xact/in_doubt.h"
#include "remote/xact/participants.h"
#include "remote/xact/two_phase.h"
#include "util/commit.h"

static List *participants;

/* The running query that has remote transactions to itself, if any, and its number. */
static const EState *sole_reader;
static uint64 sole_readers;

static int
on_connection_event(PGEventId event, void *information, void *unused)
{
	ListCell *cell;

	if (event != PGEVT_CONNDESTROY)
		return true;
	foreach(cell, participants)
	{
		Participant *participant = lfirst(cell);

		if (participant->fdw.connection != ((PGEventConnDestroy *) information)->conn)
			continue;
		if (participant->gid != NULL)
			participant->closed_with = PQconninfo(participant->fdw.connection);
		participant->fdw.connection = NULL;
	}
	return true;
}

/*
 * Prepares a connection for its first use. A crash on either side ends all connections. So
 * whoever settles what is in doubt before using a new one cannot miss a transaction that has
 * committed.
 */
static void
greet(const FdwConnection *fdw, Oid server)
{
	if (PQinstanceData(fdw->connection, on_connection_event) != NULL)
		return;
	(void) PQregisterEventProc(fdw->connection, on_connection_event, "distbucket", NULL);
	in_doubt_settle_connection(fdw, server);
	if (!PQsetInstanceData(fdw->connection, on_connection_event, fdw->connection))
		elog(ERROR, "could not watch the connection to server \"%s\"", fdw->server);
}

static Participant *
find_or_add(Oid foreign_table, Oid user, bool is_bucket)
{
	Participant new = {.server = GetForeignServerIdByRelId(foreign_table), .user = user};
	ListCell *cell;

	new.mapping = GetUserMapping(user, new.server)->umid;
	foreach(cell, participants)
	{
		if (((Participant *) lfirst(cell))->mapping == new.mapping)
			return lfirst(cell);
	}
	if (is_bucket || list_member_oid(remote_servers(), new.server))
	{
		new.fdw = borrow_connection(foreign_table, user);
		new.fdw.server = MemoryContextStrdup(TopTransactionContext, new.fdw.server);
		two_phase_install();
		greet(&new.fdw, new.server);
	}
	commit_keep(&participants, &new, sizeof(new));
	return llast(participants);
}

/*
 * Is it a client's SELECT that calls only what is built in, and ends before the next begins? In a
 * transaction block, a portal of the extended protocol stays open like a cursor.
 */
static bool
runs_alone(const EState *reader)
{
	const PlannedStmt *plan = reader->es_plannedstmt;

	return ActivePortal != NULL && ActivePortal->status == PORTAL_DEFINED &&
		   ActivePortal->sourceText == reader->es_sourceText &&
		   (!ActivePortal->visible || (ActivePortal->name[0] == '\0' && !IsTransactionBlock())) &&
		   plan->commandType == CMD_SELECT && !plan->hasModifyingCTE && plan->rowMarks == NIL &&
		   plan->invalItems == NIL;
}

static void
forget_sole_reader(void *unused)
{
	sole_reader = NULL;
}

static bool
becomes_sole_reader(const EState *reader)
{
	if (sole_reader == NULL && runs_alone(reader))
	{
		MemoryContextCallback *at_end =
			MemoryContextAlloc(reader->es_query_cxt, sizeof(MemoryContextCallback));

		*at_end = (MemoryContextCallback){forget_sole_reader, NULL, NULL};
		MemoryContextRegisterResetCallback(reader->es_query_cxt, at_end);
		sole_reader = reader;
		sole_readers++;
	}
	return sole_reader == reader;
}

/* Gives the remote transaction the snapshots of READ COMMITTED. The reader is NULL for a write. */
static void
read_committed(Participant *participant, Oid foreign_table, const EState *reader)
{
	bool alone = reader != NULL && becomes_sole_reader(reader);

	if (sole_reader != NULL && participant->snapshot_of == sole_readers)
	{
		/* A built-in function such as query_to_xml can read under its caller's snapshot. */
		if (reader == NULL || ActivePortal == NULL ||
			ActivePortal->sourceText != sole_reader->es_sourceText)
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot use server \"%s\" in the middle of another query",
						   participant->fdw.server),
					errhint("Run both in a transaction block."));
		return;
	}

	/* For a transaction's first statement, the one that postgres_fdw has begun will do. */
	if (!alone || participant->snapshot_of != 0 || IsTransactionBlock() || IsSubTransaction() ||
		(MyXactFlags & XACT_FLAGS_PIPELINING) || ActivePortal->name[0] != '\0')
	{
		(void) borrow_connection(foreign_table, participant->user);
		remote_command_restart(&participant->fdw,
							   alone ? XACT_REPEATABLE_READ : XACT_READ_COMMITTED);
	}
	participant->reads_committed = !alone;
	participant->snapshot_of = alone ? sole_readers : 0;
}

/*
 * Refuses to use a bucket through two connections, if one writes. The other would miss those
 * writes, or wait for their locks, and no server would see that deadlock.
 */
void
participants_check_mapping(Oid bucket, Oid user, Use use)
{
	ListCell *cell;

	foreach(cell, participants)
	{
		const Participant *other = lfirst(cell);

		if (list_member_oid(use == USE_DDL ? other->used : other->written, bucket) &&
			GetUserMapping(OidIsValid(user) ? user : GetUserId(), other->server)->umid !=
				other->mapping)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot change table \"%s\" and use it through another user mapping in "
					   "one transaction",
					   get_rel_name(catalog_root(bucket))),
				errdetail(
					"A view uses the mapping of its owner, and DDL that of the table's owner."),
				errhint(
					"Give the roles one mapping, FOR PUBLIC, or SET ROLE to the owner for the whole transaction."));
	}
}

static void
note_use(Participant *participant, Oid bucket, Use use)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	participant->used = list_append_unique_oid(participant->used, bucket);
	if (use != USE_READ)
		participant->written = list_append_unique_oid(participant->written, bucket);
	MemoryContextSwitchTo(caller);
}

/*
 * Makes a connection part of the transaction. Call before any use of a table of postgres_fdw.
 * InvalidOid stands for the current user.
 */
const Participant *
participants_join(Oid foreign_table, Oid user, Use use, EState *reader)
{
	bool is_bucket = remote_is_bucket(foreign_table);
	Participant *participant;

	if (is_bucket && use != USE_READ)
		holder_require(foreign_table);
	if (is_bucket)
		participants_check_mapping(foreign_table, user, use);
	participant = find_or_add(foreign_table, OidIsValid(user) ? user : GetUserId(), is_bucket);

	if (participant->fdw.connection == NULL && is_bucket)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent move of bucket \"%s\"",
					   get_rel_name(foreign_table)),
				errdetail("This transaction used the server before it had buckets."),
				errhint("The transaction might succeed if retried."));
	if (participant->fdw.connection == NULL)
		return participant;

	if (!IsolationUsesXactSnapshot() && !participant->reads_committed)
		read_committed(participant, foreign_table, use == USE_READ ? reader : NULL);
	else if (use == USE_DDL)
		(void) borrow_connection(foreign_table, participant->user);
	participant->may_have_written |= use != USE_READ;
	if (is_bucket)
		note_use(participant, foreign_table, use);
	return participant;
}

List *
participants_list(void)
{
	return participants;
}
