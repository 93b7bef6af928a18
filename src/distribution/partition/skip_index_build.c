/*
 * skip_index_build.c
 *	  Have the builder make leaves with no TOAST table, and indexes with nothing
 *	  in their files, not even a first page.
 *
 * They are about to take over other files, while the table's users wait. Building
 * even an empty index waits for the disk, for long if that is busy. PostgreSQL
 * builds the indexes of any new partition, so the table's are hidden meanwhile.
 * The caller holds an exclusive lock on the table.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_inherits.h"
#include "parser/parse_utilcmd.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "compat.h"
#include "distribution/partition/skip_index_build.h"
#include "util/scope.h"

/* Sets indislive, by which RelationGetIndexList() shows or hides the indexes. */
static void
set_live(Oid table, List *indexes, bool live)
{
	Relation catalog = table_open(IndexRelationId, RowExclusiveLock);
	ListCell *cell;

	foreach(cell, indexes)
	{
		HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));

		((Form_pg_index) GETSTRUCT(tuple))->indislive = live;
		CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	}
	table_close(catalog, RowExclusiveLock);
	CacheInvalidateRelcacheByRelid(table);
	CommandCounterIncrement();
}

/*
 * Hides the table's indexes. Call while the table has no child relations. Returns what
 * to pass to skip_index_build_end().
 */
List *
skip_index_build_begin(Layout *layout)
{
	Relation table = table_open(layout->table, NoLock);
	List *indexes = RelationGetIndexList(table);

	Assert(CheckRelationLockedByMe(table, AccessExclusiveLock, false));
	table_close(table, NoLock);
	set_live(layout->table, indexes, false);
	layout->skip_build = true;
	return indexes;
}

/* Creates a partition of the index "model" on a child relation and its descendants, unbuilt. */
static void
declare_index(Relation table, Oid model, Oid child)
{
	Relation relation = table_open(child, NoLock);
	Relation index = index_open(model, AccessShareLock);
	Oid constraint = InvalidOid;
	IndexStmt *statement = generateClonedIndexStmt(
		NULL, index, compat_attrmap_by_name(RelationGetDescr(relation), RelationGetDescr(table)),
		&constraint);

	index_close(index, NoLock);
	table_close(relation, NoLock);
	compat_define_index(child, statement, model, constraint, true);
	CommandCounterIncrement();
}

/* Shows the table's indexes again, and declares them on the new child relations. */
void
skip_index_build_end(Layout *layout, List *indexes)
{
	Scope scope = scope_enter();
	Relation table;
	ListCell *child;
	ListCell *index;

	layout->skip_build = false;
	set_live(layout->table, indexes, true);
	scope_set("default_tablespace", "");
	table = table_open(layout->table, NoLock);
	foreach(child, find_inheritance_children(layout->table, NoLock))
	{
		foreach(index, indexes)
			declare_index(table, lfirst_oid(index), lfirst_oid(child));
	}
	table_close(table, NoLock);
	scope_leave(scope);
}
