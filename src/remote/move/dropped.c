/*
 * dropped.c
 *	  List the tables of dropped foreign buckets as orphan tables.
 *
 * A DROP can still roll back, so it touches no other server. We note each bucket as
 * its definition trigger goes, and at the end of the command see whether it is gone too.
 */
#include "postgres.h"

#include "access/xact.h"
#include "foreign/foreign.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "remote/bucket/holder.h"
#include "remote/bucket/orphan_list.h"
#include "remote/move/dropped.h"
#include "remote/move/orphan_tables.h"
#include "remote/move/unique_indexes.h"
#include "util/commit.h"
#include "util/restore.h"

typedef struct Dropped
{
	Oid bucket;
	Oid table;
	Oid owner;
	Remote *remote;
	bool held_here;
} Dropped;

static List *noted; /* in TopTransactionContext */

/* Notes a foreign bucket whose definition trigger is about to be dropped. */
void
dropped_note(Oid bucket)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Dropped dropped = {bucket, catalog_root(bucket), catalog_owner(bucket), remote_of(bucket),
					   holder_is_here(bucket)};

	/* A restore drops a table to create it again, and a dump of version 0.1 lacks these rows. */
	if (dropped.remote != NULL && !restore_is_this_session())
		commit_keep(&noted, &dropped, sizeof(dropped));
	MemoryContextSwitchTo(caller);
}

static bool
list_orphan(const Dropped *dropped)
{
	const ForeignServer *server = GetForeignServerExtended(dropped->remote->server, FSV_MISSING_OK);

	if (server == NULL || !extension_is_installed())
		return false;
	if (dropped->held_here)
		orphan_list_add(dropped->remote, dropped->owner, InvalidOid);
	else
		orphan_tables_warn_of_stranger(dropped->remote);
	return dropped->held_here;
}

/* Returns whether it listed any. */
bool
dropped_finish(void)
{
	List *all = noted;
	List *tables = NIL;
	bool listed = false;
	ListCell *cell;

	if (all == NIL || !IsTransactionState())
		return false;
	noted = NIL;
	CommandCounterIncrement();
	foreach(cell, all)
	{
		const Dropped *dropped = lfirst(cell);

		if (get_rel_relkind(dropped->bucket) != '\0')
			continue;
		listed |= list_orphan(dropped);
		tables = list_append_unique_oid(tables, dropped->table);
	}
	foreach(cell, tables)
		unique_indexes_revalidate(lfirst_oid(cell));
	return listed;
}
