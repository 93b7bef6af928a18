/*
 * decisions.c
 *	  Name the transactions that other servers prepare, and record which of them are
 *	  to commit.
 *
 * A name, or gid, is distbucket_<holder>_<server>_<user>_<random>. Its row in
 * distbucket.commit_decisions is written by the local transaction, and so exists if and
 * only if that has committed. Until it ends, the local transaction holds a lock on the
 * gid, since a missing row says nothing before then.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_foreign_server.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "catalog/state_access.h"
#include "remote/bucket/holder.h"
#include "remote/xact/decisions.h"

#define DECISIONS "commit_decisions"

enum
{
	COLUMN_SERVER,
	COLUMN_GID,
	COLUMNS
};

/* Does the extension keep decisions? It does not before it is updated from version 0.1. */
bool
decisions_are_kept(void)
{
	return extension_is_installed() &&
		   OidIsValid(get_relname_relid(DECISIONS, get_namespace_oid(EXTENSION_NAME, false)));
}

static char *
gid_prefix(Oid server)
{
	return psprintf(GID_PREFIX "%s_%u_", holder_identity(), server);
}

bool
decisions_gid_is_ours(const char *gid, Oid server)
{
	const char *prefix = gid_prefix(server);

	return strncmp(gid, prefix, strlen(prefix)) == 0;
}

/* Returns the role whose user mapping prepared the gid. Only the same role there may finish it. */
Oid
decisions_gid_user(const char *gid)
{
	for (int field = 0; field < 3 && strchr(gid, '_') != NULL; field++)
		gid = strchr(gid, '_') + 1;
	return atooid(gid);
}

/* Returns the gid's lock: an object lock on a part of a server, which nothing else takes. */
static LOCKTAG
lock_tag(const char *gid)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ForeignServerRelationId,
					   hash_bytes((const unsigned char *) gid, (int) strlen(gid)), 2);
	return tag;
}

static StateScan
open_one(LOCKMODE lock, Oid server, const char *gid)
{
	ScanKeyData key;

	ScanKeyInit(&key, COLUMN_GID + 1, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(gid));
	return state_scan_open(DECISIONS, lock, NULL, server, &key);
}

/* Returns a new gid. Another server will act on the commit, so a crash must not take it back. */
char *
decisions_add(Oid server, Oid user)
{
	uint64 random;
	StateScan records;
	LOCKTAG tag;
	char *gid;

	if (!decisions_are_kept())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot commit a transaction that has written on several servers"),
				errhint("Run ALTER EXTENSION distbucket UPDATE."));
	if (!pg_strong_random(&random, sizeof(random)))
		elog(ERROR, "could not generate a random name");
	gid = psprintf("%s%u_%016llx", gid_prefix(server), user, (unsigned long long) random);
	tag = lock_tag(gid);
	(void) LockAcquire(&tag, ExclusiveLock, false, false);

	records = open_one(RowExclusiveLock, server, gid);
	state_scan_put(&records, (Datum[]){ObjectIdGetDatum(server), CStringGetTextDatum(gid)},
				   (bool[]){false, false});
	state_scan_close(&records);
	ForceSyncCommit();
	return gid;
}

/* Returns the outcome of a gid that the server has been seen to hold. */
Decision
decisions_find(Oid server, const char *gid)
{
	LOCKTAG tag = lock_tag(gid);
	StateScan records;
	bool found;

	if (LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return DECISION_PENDING;
	LockRelease(&tag, ShareLock, false);

	records = open_one(AccessShareLock, server, gid);
	found = state_scan_next(&records) != NULL;
	state_scan_close(&records);
	return found ? DECISION_COMMIT : DECISION_ROLLBACK;
}

char *
decisions_statement(const char *gid, bool commit)
{
	return psprintf("%s PREPARED %s", commit ? "COMMIT" : "ROLLBACK", quote_literal_cstr(gid));
}

static Datum
column_of(const StateScan *records, HeapTuple tuple, int column)
{
	bool isnull;

	return heap_getattr(tuple, column + 1, records->type, &isnull);
}

List *
decisions_servers(void)
{
	StateScan records = state_scan_open(DECISIONS, AccessShareLock, NULL, InvalidOid, NULL);
	List *servers = NIL;
	HeapTuple tuple;

	while ((tuple = state_scan_next(&records)) != NULL)
		servers = list_append_unique_oid(
			servers, DatumGetObjectId(column_of(&records, tuple, COLUMN_SERVER)));
	state_scan_close(&records);
	return servers;
}

/* Returns the gids. */
List *
decisions_list(Oid server, Snapshot snapshot)
{
	StateScan records = state_scan_open(DECISIONS, AccessShareLock, snapshot, server, NULL);
	List *gids = NIL;
	HeapTuple tuple;

	while ((tuple = state_scan_next(&records)) != NULL)
		gids = lappend(gids, TextDatumGetCString(column_of(&records, tuple, COLUMN_GID)));
	state_scan_close(&records);
	return gids;
}

/*
 * Deletes the server's rows, except for a list of String nodes: the gids that it still held
 * after the snapshot was taken. Only one process may do so at a time. Returns whether there
 * were any rows.
 */
bool
decisions_forget(Oid server, Snapshot snapshot, List *unfinished)
{
	StateScan records = state_scan_open(DECISIONS, RowExclusiveLock, snapshot, server, NULL);
	bool found = false;
	HeapTuple tuple;

	while ((tuple = state_scan_next(&records)) != NULL)
	{
		char *gid = TextDatumGetCString(column_of(&records, tuple, COLUMN_GID));

		if (!list_member(unfinished, &(String){T_String, gid}))
			CatalogTupleDelete(records.relation, &tuple->t_self);
		pfree(gid);
		found = true;
	}
	state_scan_close(&records);
	return found;
}
