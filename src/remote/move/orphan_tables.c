/*
 * orphan_tables.c
 *	  Remember the tables on other servers that hold no bucket, until they are dropped.
 *
 * A move commits on each server apart, so the local commit decides alone. A table is listed
 * before it is created, and struck off by the transaction that makes it a bucket. It
 * is listed again by the transaction after which it is none. So whatever is listed
 * can be dropped, at any time and any number of times, unless a move that is still
 * running has reserved it. Nothing else is ever dropped.
 */
#include "postgres.h"

#include "catalog/pg_foreign_server.h"
#include "common/hashfn.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "remote/bucket/orphan_list.h"
#include "remote/move/orphan_tables.h"
#include "remote/move/remote_table.h"
#include "util/scope.h"
#include "util/sql.h"

/*
 * Returns the lock that reserves a table: an object lock on a part of a server, which nothing
 * else takes.
 */
static LOCKTAG
reservation(const Remote *remote)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ForeignServerRelationId,
					   string_hash(remote->name, NAMEDATALEN), 1);
	return tag;
}

/* Lasts across commits, until it is released or a transaction aborts. */
void
orphan_tables_reserve(const Remote *remote)
{
	LOCKTAG tag = reservation(remote);

	(void) LockAcquire(&tag, ExclusiveLock, true, false);
}

void
orphan_tables_release(const Remote *remote)
{
	LOCKTAG tag = reservation(remote);

	LockRelease(&tag, ExclusiveLock, true);
}

/*
 * Does a foreign table point to this table? Someone may have made one since, by hand or by
 * restoring a dump.
 */
static bool
is_in_use(const Remote *remote)
{
	return sql_select(
			   psprintf("SELECT FROM pg_foreign_table WHERE 'table_name=' || %s = ANY (ftoptions)",
						quote_literal_cstr(remote->name)),
			   InvalidOid) != NIL;
}

/*
 * Raises an error if the bucket's own table is missing. After a failover or a recovery to the
 * middle of a move, the copy may be all that is left.
 */
static void
require_original(Oid bucket)
{
	const Remote *original = remote_of(bucket);
	RemoteConnection *connection;

	if (original == NULL)
		return;
	connection = connection_begin(original->server);
	if (connection_run(connection, psprintf("SELECT to_regclass(%s)::text",
											quote_literal_cstr(remote_qualified_name(original)))) ==
		NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("it may be the only copy of bucket %s, whose own table is missing",
					   sql_table(bucket)));
	connection_close(connection);
}

/* Warns of a table that we would drop, were this database not a copy. */
void
orphan_tables_warn_of_stranger(const Remote *remote)
{
	ereport(WARNING,
			errmsg("table %s stays on server \"%s\"", remote_qualified_name(remote),
				   GetForeignServer(remote->server)->servername),
			errdetail("It belongs to the database that this one is a copy of."),
			errhint("Drop it there once that database no longer needs it."));
}

static void
drop_one(void *argument)
{
	const OrphanTable *orphan = argument;
	const Remote *remote = &orphan->remote;
	LOCKTAG tag = reservation(remote);
	bool exists;

	if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL ||
		orphan_list_read(remote->name) == NIL)
		return;
	exists = SearchSysCacheExists1(FOREIGNSERVEROID, ObjectIdGetDatum(remote->server));
	if (exists && !orphan->is_ours)
		orphan_tables_warn_of_stranger(remote);
	else if (exists && !is_in_use(remote))
	{
		Scope scope = scope_enter_as(SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(orphan->owner))
										 ? orphan->owner
										 : GetUserId());
		RemoteConnection *connection;

		require_original(orphan->copy_of);
		connection = connection_begin(remote->server);
		remote_table_drop(connection, remote);
		connection_commit(connection);
		scope_leave(scope);
	}
	orphan_list_remove(remote);
}

/*
 * Drops those of the current user's roles, and warns of any that it cannot. Call in
 * a transaction that has listed none, as that could still roll back.
 */
void
orphan_tables_drop(void)
{
	List *failed_servers = NIL;
	ListCell *cell;

	foreach(cell, orphan_list_read(NULL))
	{
		OrphanTable *orphan = lfirst(cell);
		ErrorData *error;

		if (!has_privs_of_role(GetUserId(), orphan->owner) ||
			list_member_oid(failed_servers, orphan->remote.server))
			continue;
		error = scope_try_optional(drop_one, orphan);
		if (error == NULL)
			continue;
		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_CONNECTION_EXCEPTION)
			failed_servers = lappend_oid(failed_servers, orphan->remote.server);
		ereport(WARNING,
				errmsg("could not drop leftover table %s on server \"%s\"",
					   remote_qualified_name(&orphan->remote),
					   GetForeignServer(orphan->remote.server)->servername),
				errdetail_internal("%s", error->message),
				errhint("No bucket uses it. CALL distbucket.drop_leftovers() tries again."));
	}
}
