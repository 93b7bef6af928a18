/*
 * in_doubt.c
 *	  Commit or roll back the transactions that a failure has left prepared on other
 *	  servers, and show them meanwhile.
 *
 * Any number of processes may settle the same one: they come to the same decision, and
 * the server finishes it once. A database settles only those that bear its own name,
 * until it adopts a table from another.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_foreign_server.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/wait_event.h"

#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "remote/bucket/orphan_list.h"
#include "remote/bucket/remote.h"
#include "remote/xact/borrow.h"
#include "remote/xact/decisions.h"
#include "remote/xact/in_doubt.h"
#include "util/scope.h"
#include "util/sql.h"
#include "util/worker_slots.h"

#define LIST_PREPARED                                                                              \
	"SELECT gid, prepared, owner IS NOT DISTINCT FROM current_user FROM pg_prepared_xacts "        \
	"WHERE database = current_database() AND starts_with(gid, '" GID_PREFIX "')"

#define POLL_MS 50
#define PATIENCE_MS 15000

/* What one server has prepared. */
typedef struct Listing
{
	Oid table; /* any foreign table there, as postgres_fdw connects only for one */
	List *rows;
} Listing;

static char *
gid_of(const ListCell *row)
{
	return ((char **) lfirst(row))[0];
}

/*
 * Commits or rolls back a prepared transaction. Ends the remote transaction, which has done
 * nothing yet, and begins another afterwards. Returns false if the outcome is still open, or
 * another process is finishing it.
 */
static bool
settle(const FdwConnection *fdw, Oid server, const char *gid)
{
	Decision decision = decisions_find(server, gid);
	Reply reply;

	if (decision == DECISION_PENDING)
		return false;
	remote_command_run(fdw, "COMMIT");
	remote_command_send(fdw, decisions_statement(gid, decision == DECISION_COMMIT));
	reply = remote_command_receive(fdw, REMOTE_COMMAND_NO_DEADLINE);
	remote_command_restart(fdw, Max(XactIsoLevel, XACT_REPEATABLE_READ));

	if (reply.sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
		return false;
	if (reply.sqlerrcode == ERRCODE_UNDEFINED_OBJECT)
		return true;
	remote_command_check(fdw, reply);
	ereport(LOG,
			errmsg("%s transaction \"%s\", which was in doubt on server \"%s\"",
				   decision == DECISION_COMMIT ? "committed" : "rolled back", gid, fdw->server));
	return true;
}

/* Settles those that the connection's role has prepared. Returns whether any commit is left. */
static bool
settle_own(const FdwConnection *fdw, Oid server)
{
	bool has_commits = false;
	ListCell *cell;

	foreach(cell, remote_command_run(fdw, LIST_PREPARED))
	{
		bool is_own = strcmp(((char **) lfirst(cell))[2], "t") == 0;

		if (decisions_gid_is_ours(gid_of(cell), server) &&
			!(is_own && settle(fdw, server, gid_of(cell))))
			has_commits |= decisions_find(server, gid_of(cell)) == DECISION_COMMIT;
	}
	return has_commits;
}

/*
 * Makes sure that a new connection, in its first transaction, sees all that has committed here.
 * What another role has prepared is left to a worker, and waited for.
 */
void
in_doubt_settle_connection(const FdwConnection *fdw, Oid server)
{
	if (RecoveryInProgress() || !decisions_are_kept())
		return;
	for (int waited = 0; settle_own(fdw, server); waited += POLL_MS)
	{
		if (waited >= PATIENCE_MS)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("server \"%s\" has not yet committed a transaction that is in doubt",
					   fdw->server),
				errhint("See distbucket.in_doubt, and that distbucket.max_workers is above 0."));
		if (waited == 0)
			slots_hasten(TIMER_IN_DOUBT);
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, POLL_MS, PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
	}

	/* The planner may have had it take a snapshot before a worker settled one. */
	remote_command_restart(fdw, Max(XactIsoLevel, XACT_REPEATABLE_READ));
}

/* Settles a gid through the mapping of the role that prepared it, if that role is still there. */
static bool
settle_as_its_user(Oid table, const char *gid)
{
	Oid server = GetForeignServerIdByRelId(table);
	Oid user = decisions_gid_user(gid);
	FdwConnection fdw;

	if (sql_select(psprintf("SELECT FROM pg_user_mappings WHERE srvid = $1 AND umuser IN (0, %u) "
							"AND %u IN (SELECT oid FROM pg_roles)",
							user, user),
				   server) == NIL)
		user = catalog_owner(table);
	fdw = borrow_connection(table, user);
	return settle(&fdw, server, gid);
}

/*
 * Settles those that hold a lock on a bucket's table, whoever prepared them. A physical copy
 * has the decisions of its original. Call in a transaction that has not used the server.
 */
void
in_doubt_settle_bucket(Oid bucket, const char *remote_qualified_name)
{
	FdwConnection fdw = borrow_connection(bucket, catalog_owner(bucket));
	ListCell *cell;

	foreach(cell, remote_command_run(
					  &fdw, psprintf(LIST_PREPARED
									 " AND transaction IN ("
									 "SELECT own.transactionid FROM pg_locks own "
									 "JOIN pg_locks held USING (virtualtransaction) "
									 "WHERE own.pid IS NULL AND held.relation = %s::regclass)",
									 quote_literal_cstr(remote_qualified_name))))
		(void) settle_as_its_user(bucket, gid_of(cell));
}

/*
 * Returns the servers that may have transactions in doubt. A dropped bucket stays an orphan
 * table while one has it locked.
 */
List *
in_doubt_servers(void)
{
	if (!decisions_are_kept())
		return NIL;
	return list_concat_unique_oid(list_concat_unique_oid(remote_servers(), orphan_list_servers()),
								  decisions_servers());
}

/* Locks and returns a bucket on the server, without waiting; InvalidOid if there is none. */
static Oid
lock_any_bucket(Oid server)
{
	ListCell *cell;

	foreach(cell, remote_buckets_on(server))
	{
		if (ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock) &&
			get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

static void
list_prepared(void *argument)
{
	Listing *listing = argument;
	FdwConnection fdw = borrow_connection(listing->table, catalog_owner(listing->table));

	listing->rows = remote_command_run(&fdw, LIST_PREPARED);
}

/*
 * Creates a foreign table to connect through, for want of a bucket. Its owner is a role that has
 * a mapping.
 */
static Oid
create_scratch_table(Oid server)
{
	List *users = sql_select(
		"SELECT CASE umuser WHEN 0 THEN srvowner ELSE umuser END::regrole "
		"FROM pg_user_mapping JOIN pg_foreign_server s ON s.oid = umserver WHERE umserver = $1 "
		"ORDER BY umuser IN (SELECT owner_id FROM distbucket.leftover_tables) DESC",
		server);

	sql_run("CREATE FOREIGN TABLE distbucket.scratch () SERVER %s",
			quote_identifier(GetForeignServer(server)->servername));
	if (users != NIL)
		sql_run("ALTER FOREIGN TABLE distbucket.scratch OWNER TO %s",
				((char **) linitial(users))[0]);
	return extension_relation("scratch");
}

/* Returns the gids that the server still holds, as String nodes. */
static List *
settle_all(Oid server)
{
	Oid bucket = lock_any_bucket(server);
	Listing listing = {OidIsValid(bucket) ? bucket : create_scratch_table(server), NIL};
	List *unfinished = NIL;
	ListCell *cell;

	list_prepared(&listing);
	foreach(cell, listing.rows)
	{
		if (!decisions_gid_is_ours(gid_of(cell), server) ||
			!settle_as_its_user(listing.table, gid_of(cell)))
			unfinished = lappend(unfinished, makeString(gid_of(cell)));
	}
	if (!OidIsValid(bucket))
		sql_run("DROP FOREIGN TABLE distbucket.scratch");
	return unfinished;
}

/*
 * Settles all that one server has in doubt, and forgets the decisions that it no longer needs. A
 * worker calls this in a transaction of its own. Returns whether commits in two phases are going
 * on.
 */
bool
in_doubt_settle_server(Oid server)
{
	List *unfinished = NIL;
	Snapshot before;
	LOCKTAG tag;
	bool had_decisions;

	/* An object lock on a part of a server, which nothing else takes. */
	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ForeignServerRelationId, server, 3);
	if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;

	before = RegisterSnapshot(GetLatestSnapshot());
	if (SearchSysCacheExists1(FOREIGNSERVEROID, ObjectIdGetDatum(server)))
		unfinished = settle_all(server);
	had_decisions = decisions_forget(server, before, unfinished);
	UnregisterSnapshot(before);
	return had_decisions || unfinished != NIL;
}

static void
put_row(const ReturnSetInfo *result, Oid server, const char *gid, const char *prepared,
		Decision decision, const char *problem)
{
	char *values[] = {
		GetForeignServer(server)->servername, unconstify(char *, gid), unconstify(char *, prepared),
		decision == DECISION_COMMIT ? "commit" : "rollback", unconstify(char *, problem)};

	tuplestore_puttuple(result->setResult,
						BuildTupleFromCStrings(TupleDescGetAttInMetadata(result->setDesc), values));
}

static void
put_server(const ReturnSetInfo *result, Oid server)
{
	Listing listing = {lock_any_bucket(server), NIL};
	const char *problem = "no bucket on the server is free to ask through";
	ListCell *cell;

	if (OidIsValid(listing.table))
	{
		const ErrorData *error = scope_try_optional(list_prepared, &listing);

		problem = error != NULL ? error->message : NULL;
	}
	if (problem != NULL)
	{
		foreach(cell, decisions_list(server, NULL))
			put_row(result, server, lfirst(cell), NULL, DECISION_COMMIT, problem);
	}

	foreach(cell, listing.rows)
	{
		bool is_ours = decisions_gid_is_ours(gid_of(cell), server);
		Decision decision = decisions_find(server, gid_of(cell));

		if (is_ours ? decision != DECISION_PENDING : decision == DECISION_COMMIT)
			put_row(result, server, gid_of(cell), ((char **) lfirst(cell))[1], decision,
					is_ours ? NULL : "the database that this one is a copy of has prepared it");
	}
}

PG_FUNCTION_INFO_V1(distbucket_list_in_doubt);

Datum
distbucket_list_in_doubt(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, in_doubt_servers())
	{
		if (SearchSysCacheExists1(FOREIGNSERVEROID, ObjectIdGetDatum(lfirst_oid(cell))))
			put_server((ReturnSetInfo *) fcinfo->resultinfo, lfirst_oid(cell));
	}
	PG_RETURN_VOID();
}
