/*
 * orphan_list.c
 *	  Read and write distbucket.leftover_tables, the list of tables on other servers that
 *	  hold no bucket. orphan_tables.c has the rules for when one is listed.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "remote/bucket/holder.h"
#include "remote/bucket/orphan_list.h"

/* The columns of distbucket.leftover_tables */
enum
{
	COLUMN_SERVER,
	COLUMN_OWNER,
	COLUMN_COPY_OF,
	COLUMN_SCHEMA,
	COLUMN_NAME,
	COLUMN_HOLDER,
	COLUMNS
};

static Relation
open_list(LOCKMODE lock)
{
	return table_open(extension_relation("leftover_tables"), lock);
}

/* Returns the orphan tables of this name that are listed now, or all if the name is NULL. */
List *
orphan_list_read(const char *name)
{
	Relation list = open_list(AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(list, snapshot, 0, NULL);
	List *orphans = NIL;
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		OrphanTable *orphan = palloc(sizeof(OrphanTable));
		Datum values[COLUMNS];
		bool nulls[COLUMNS];

		/* Version 0.1 named no holder. */
		nulls[COLUMN_HOLDER] = true;
		heap_deform_tuple(tuple, RelationGetDescr(list), values, nulls);
		*orphan = (OrphanTable){
			{DatumGetObjectId(values[COLUMN_SERVER]), TextDatumGetCString(values[COLUMN_SCHEMA]),
			 TextDatumGetCString(values[COLUMN_NAME])},
			DatumGetObjectId(values[COLUMN_OWNER]),
			DatumGetObjectId(values[COLUMN_COPY_OF]),
			nulls[COLUMN_HOLDER] ||
				strcmp(TextDatumGetCString(values[COLUMN_HOLDER]), holder_identity()) == 0,
			tuple->t_self};
		if (name == NULL || strcmp(name, orphan->remote.name) == 0)
			orphans = lappend(orphans, orphan);
	}
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(list, NoLock);
	return orphans;
}

/* Lists a table. Another server will act on this commit, so a crash must not take it back. */
void
orphan_list_add(const Remote *remote, Oid owner, Oid copy_of)
{
	Relation list = open_list(RowExclusiveLock);
	Datum values[] = {ObjectIdGetDatum(remote->server),	 ObjectIdGetDatum(owner),
					  ObjectIdGetDatum(copy_of),		 CStringGetTextDatum(remote->schema),
					  CStringGetTextDatum(remote->name), CStringGetTextDatum(holder_identity())};
	bool nulls[COLUMNS] = {false};

	simple_heap_insert(list, heap_form_tuple(RelationGetDescr(list), values, nulls));
	table_close(list, NoLock);
	CommandCounterIncrement();
	ForceSyncCommit();
}

/* Takes a table off the list. The caller has reserved it. */
void
orphan_list_remove(const Remote *remote)
{
	Relation list = open_list(RowExclusiveLock);
	ListCell *cell;

	foreach(cell, orphan_list_read(remote->name))
		simple_heap_delete(list, &((OrphanTable *) lfirst(cell))->row);
	table_close(list, NoLock);
	CommandCounterIncrement();
}

List *
orphan_list_servers(void)
{
	List *servers = NIL;
	ListCell *cell;

	foreach(cell, orphan_list_read(NULL))
		servers = list_append_unique_oid(servers, ((OrphanTable *) lfirst(cell))->remote.server);
	return servers;
}
