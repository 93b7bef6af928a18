/*
 * adopt.c
 *	  Make this database the holder of a table's buckets, and shut the former one out.
 *
 * Each bucket's table on its server gets a new name, which no other database has in its
 * catalogs. So the former holder can neither read nor write it, whatever it runs.
 *
 * All names of one table end in the same tag, by which it is found. So adopting needs no
 * commit in two phases: after a failure it is simply done again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/pg_catalog_access.h"
#include "remote/bucket/holder.h"
#include "remote/move/adopt.h"
#include "remote/move/remote_table.h"
#include "remote/xact/in_doubt.h"
#include "util/scope.h"
#include "util/sql.h"
#include "util/worker_slots.h"

/* Finds the bucket's table, under the name that it has now. */
static Remote
find_table(RemoteConnection *connection, Oid bucket)
{
	Remote remote = *remote_find(bucket);
	const char *tag = remote_tag(&remote);

	remote.name =
		connection_run(connection, psprintf("SELECT relname FROM pg_class WHERE relkind = 'r' "
											"AND relnamespace = to_regnamespace(%s) "
											"AND right(relname, %d) = %s",
											quote_literal_cstr(quote_identifier(remote.schema)),
											(int) strlen(tag), quote_literal_cstr(tag)));
	if (remote.name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("cannot adopt bucket \"%s\", which is no longer on server \"%s\"",
					   get_rel_name(bucket), GetForeignServer(remote.server)->servername),
				errdetail("It has been moved or dropped since this copy of the database was made."),
				errhint("Use a newer copy."));
	return remote;
}

/* Refuses a table that the holder has replaced by a move, and failed to drop. */
static void
refuse_replaced(RemoteConnection *connection, Oid bucket, const Remote *remote)
{
	const char *name = remote_qualified_name(remote);
	const char *comment =
		connection_run(connection, psprintf("SELECT obj_description(%s::regclass, 'pg_class')",
											quote_literal_cstr(name)));

	if (comment != NULL && strcmp(comment, REPLACED_COMMENT) == 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"cannot adopt bucket \"%s\", which has been moved since this copy of the database was made",
				get_rel_name(bucket)),
			errhint(
				"Use a newer copy. If the move never committed, remove the comment from table %s on server \"%s\".",
				name, GetForeignServer(remote->server)->servername));
}

static void
adopt_bucket(RemoteConnection *connection, Oid table, Oid bucket)
{
	Remote old = find_table(connection, bucket);
	Remote new = {old.server, old.schema,
				  remote_name_for_holder(get_rel_name(bucket), &old, holder_identity())};

	refuse_replaced(connection, bucket, &old);
	in_doubt_settle_bucket(bucket, remote_qualified_name(&old));
	if (strcmp(old.name, new.name) != 0)
		remote_table_rename(connection, &old, &new, table);
	sql_run("ALTER FOREIGN TABLE %s OPTIONS (SET table_name %s)", sql_table(bucket),
			quote_literal_cstr(new.name));
	holder_take(bucket);
}

/*
 * Makes this database the holder of the table's buckets. Call in a transaction of its own, with
 * the table locked. No server commits until all have the table.
 */
void
adopt_table(Oid table)
{
	List *servers = NIL;
	List *connections = NIL;
	ListCell *cell;
	Scope scope = scope_enter_as(catalog_owner(table));

	Assert(catalog_is_locked(table));
	foreach(cell, layout_leaves(table, AccessExclusiveLock))
	{
		Oid bucket = lfirst_oid(cell);
		int position = 0;

		if (!remote_is_bucket(bucket))
			continue;
		servers = list_append_unique_oid(servers, remote_find(bucket)->server);
		while (list_nth_oid(servers, position) != remote_find(bucket)->server)
			position++;
		if (position == list_length(connections))
			connections = lappend(connections, connection_begin(llast_oid(servers)));
		adopt_bucket(list_nth(connections, position), table, bucket);
	}
	foreach(cell, connections)
		connection_commit(lfirst(cell));
	scope_leave(scope);

	if (connections == NIL)
		ereport(NOTICE,
				errmsg("table \"%s\" has no buckets on other servers", get_rel_name(table)));
	slots_wake_at_commit();
	ForceSyncCommit();
}
