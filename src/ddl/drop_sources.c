/*
 * drop_sources.c
 *	  Wait for a source's writers before a DROP locks its log, and tell the log of a partition
 *	  that is about to go.
 *
 * PostgreSQL locks what depends on a table in no useful order, so the log can come before a
 * partition. A transaction that has written straight to that partition needs the log to commit,
 * and the two would deadlock. Only what the user may drop is locked here.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "capture/capture.h"
#include "capture/log.h"
#include "capture/purge.h"
#include "compat.h"
#include "ddl/drop_sources.h"

static bool
may_drop(Oid table)
{
	Oid schema = get_rel_namespace(table);

	return OidIsValid(schema) &&
		   (compat_owns_table(table, GetUserId()) || compat_owns_schema(schema, GetUserId()));
}

/* If any of the tables is a source, locks them all, in the order that the statement has them. */
static void
before_drop_tables(const List *names)
{
	List *tables = NIL;
	List *sources = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		Oid table = RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true);

		if (!OidIsValid(table))
			continue;
		tables = lappend_oid(tables, table);
		if (OidIsValid(log_find(table)))
			sources = lappend_oid(sources, table);
	}
	if (sources == NIL)
		return;
	foreach(cell, tables)
	{
		if (!may_drop(lfirst_oid(cell)))
			return;
		LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
	}
	foreach(cell, sources)
		capture_lock_out_writers(lfirst_oid(cell));
}

static void
before_drop_partitions(const List *names)
{
	ListCell *cell;

	foreach(cell, names)
	{
		Oid table = RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true);

		if (OidIsValid(table) && may_drop(table))
			purge_partition(table);
	}
}

static void
before_detach(const AlterTableStmt *statement)
{
	const AlterTableCmd *step = linitial(statement->cmds);
	const PartitionCmd *command = (PartitionCmd *) step->def;
	Oid parent;
	Oid partition;

	if (step->subtype != AT_DetachPartition || command->concurrent)
		return;
	parent = RangeVarGetRelid(statement->relation, NoLock, true);
	partition = RangeVarGetRelid(command->name, NoLock, true);
	if (OidIsValid(parent) && compat_owns_table(parent, GetUserId()) &&
		list_member_oid(find_inheritance_children(parent, NoLock), partition))
		purge_partition(partition);
}

static void
before_drop_schema(Oid schema)
{
	ListCell *cell;

	if (!OidIsValid(schema) || !compat_owns_schema(schema, GetUserId()))
		return;
	foreach(cell, capture_sources())
	{
		if (get_rel_namespace(lfirst_oid(cell)) == schema)
			capture_lock_out_writers(lfirst_oid(cell));
	}
}

/* Prepares the sources for DROP TABLE, DROP SCHEMA or DETACH PARTITION. */
void
drop_sources_before(const Node *statement)
{
	const DropStmt *drop = (const DropStmt *) statement;
	ListCell *cell;

	if (IsA(statement, AlterTableStmt) && !XactReadOnly)
		before_detach((const AlterTableStmt *) statement);
	if (!IsA(statement, DropStmt) || XactReadOnly)
		return;
	if (drop->removeType == OBJECT_TABLE)
	{
		before_drop_tables(drop->objects);
		before_drop_partitions(drop->objects);
	}
	else if (drop->removeType == OBJECT_SCHEMA && drop->behavior == DROP_CASCADE)
	{
		foreach(cell, drop->objects)
			before_drop_schema(get_namespace_oid(strVal(lfirst(cell)), true));
	}
}
