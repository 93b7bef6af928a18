/*
 * unique_indexes.c
 *	  Keep a table's unique indexes while it has foreign partitions.
 *
 * Such a table can have no valid unique index. It can have an invalid one, as
 * CREATE UNIQUE INDEX ... ON ONLY makes and as a dump restores. That is what ours
 * become. Each bucket goes on enforcing its share, new partitions get theirs, and
 * the name, the constraint and what depends on them stay. But nothing relies on the
 * index as a whole: not the planner, ON CONFLICT, or a new foreign key.
 *
 * The caller holds an exclusive lock on the table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "remote/move/unique_indexes.h"

/* Returns them. ALTER INDEX ... RENAME takes no lock on their table. */
List *
unique_indexes_lock_indexes(Oid relation)
{
	Relation table = table_open(relation, NoLock);
	List *indexes = RelationGetIndexList(table);
	ListCell *cell;

	table_close(table, NoLock);
	foreach(cell, indexes)
		LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
	return indexes;
}

static HeapTuple
index_row(Oid index)
{
	HeapTuple row = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index));

	if (row == NULL)
		elog(ERROR, "cache lookup failed for index %u", index);
	return row;
}

static Form_pg_index
form_of(HeapTuple row)
{
	return (Form_pg_index) GETSTRUCT(row);
}

static void
store(HeapTuple row)
{
	Relation catalog = table_open(IndexRelationId, RowExclusiveLock);

	CatalogTupleUpdate(catalog, &row->t_self, row);
	table_close(catalog, RowExclusiveLock);
	CacheInvalidateRelcacheByRelid(form_of(row)->indrelid);
	CommandCounterIncrement();
}

/*
 * Marks the parent's unique indexes as not unique, and returns them for unique_indexes_reveal.
 * PostgreSQL adds no foreign partition below a unique index, even an invalid one.
 */
List *
unique_indexes_hide(Oid parent)
{
	List *hidden = NIL;
	ListCell *cell;

	foreach(cell, unique_indexes_lock_indexes(parent))
	{
		HeapTuple row = index_row(lfirst_oid(cell));

		if (!form_of(row)->indisunique)
			continue;
		form_of(row)->indisunique = false;
		store(row);
		hidden = lappend_oid(hidden, lfirst_oid(cell));
	}
	return hidden;
}

void
unique_indexes_reveal(List *indexes)
{
	ListCell *cell;

	foreach(cell, indexes)
	{
		HeapTuple row = index_row(lfirst_oid(cell));

		form_of(row)->indisunique = true;
		store(row);
	}
}

/* Does each partition that can have a share of the index have a valid one? */
static bool
is_whole(const FormData_pg_index *index, List *partitions)
{
	int missing = 0;
	ListCell *cell;

	foreach(cell, partitions)
		missing += index->indisunique || get_rel_relkind(lfirst_oid(cell)) != RELKIND_FOREIGN_TABLE;
	foreach(cell, find_inheritance_children(index->indexrelid, NoLock))
		missing -= get_index_isvalid(lfirst_oid(cell));
	return missing == 0;
}

/*
 * Marks the indexes of the table and its partitions valid or not, after buckets
 * have come or gone. A restore leaves even those that are not unique invalid.
 */
void
unique_indexes_revalidate(Oid table)
{
	List *partitions;
	ListCell *cell;

	check_stack_depth();
	if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE)
		return;
	LockRelationOid(table, AccessExclusiveLock);
	partitions = find_inheritance_children(table, NoLock);
	foreach(cell, partitions)
		unique_indexes_revalidate(lfirst_oid(cell));

	foreach(cell, unique_indexes_lock_indexes(table))
	{
		HeapTuple row = index_row(lfirst_oid(cell));
		Form_pg_index index = form_of(row);

		if (index->indisvalid == is_whole(index, partitions))
			continue;
		index->indisvalid = !index->indisvalid;
		store(row);
		if (!index->indisvalid && index->indisunique && !get_rel_relispartition(table))
			ereport(
				NOTICE,
				errmsg("unique index \"%s\" is now enforced by each bucket alone",
					   get_rel_name(index->indexrelid)),
				errdetail(
					"Duplicates are still refused. Until all buckets are home the index is marked invalid, so ON CONFLICT works only as DO NOTHING without a conflict target."));
	}
}
