/*
 * workspace.c
 *	  Create and drop change logs and the state of operators, and let only their
 *	  owners read them.
 *
 * What these hold means nothing in another cluster, so they must stay out of
 * dumps, upgrades and publications, yet be crash-safe and reach standbys. They
 * are materialized views without a query, which no publication takes and no SQL
 * can write, in pg_catalog, which pg_dump and pg_upgrade pass over.
 *
 * Membership of the extension would not do: a DROP ... CASCADE that reached a
 * member through a column's type would go on to drop the extension.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/pg_am.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/toasting.h"
#include "commands/extension.h"
#include "commands/matview.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "catalog/system.h"
#include "catalog/workspace.h"
#include "compat.h"

static ExecutorCheckPerms_hook_type previous_rights_hook;

Oid
workspace_find(const char *name)
{
	return get_relname_relid(name, PG_CATALOG_NAMESPACE);
}

/* The relation goes when the table does, or the extension. */
Oid
workspace_create(const char *name, TupleDesc type, Oid owner, Oid table)
{
	return workspace_create_sparse(name, type, owner, table, HEAP_DEFAULT_FILLFACTOR);
}

Oid
workspace_create_sparse(const char *name, TupleDesc type, Oid owner, Oid table, int fillfactor)
{
	ObjectAddress address = {RelationRelationId, InvalidOid, 0};
	ObjectAddress extension = {ExtensionRelationId, get_extension_oid(EXTENSION_NAME, false), 0};
	DefElem *option = makeDefElem("fillfactor", (Node *) makeInteger(fillfactor), -1);
	Datum options = transformRelOptions((Datum) 0, list_make1(option), NULL, NULL, false, false);
	Relation relation;

	address.objectId = heap_create_with_catalog(
		name, PG_CATALOG_NAMESPACE, InvalidOid, InvalidOid, InvalidOid, InvalidOid, owner,
		HEAP_TABLE_AM_OID, type, NIL, RELKIND_MATVIEW, RELPERSISTENCE_PERMANENT, false, false,
		ONCOMMIT_NOOP, options, false, true, true, InvalidOid, NULL);
	recordDependencyOn(&address, &(ObjectAddress){RelationRelationId, table, 0}, DEPENDENCY_AUTO);
	recordDependencyOn(&address, &extension, DEPENDENCY_AUTO);
	CommandCounterIncrement();
	NewRelationCreateToastTable(address.objectId, (Datum) 0);

	relation = table_open(address.objectId, NoLock);
	SetMatViewPopulatedState(relation, true);
	table_close(relation, NoLock);
	return address.objectId;
}

void
workspace_index(Oid relation, List *columns, const char *method)
{
	IndexStmt *statement = makeNode(IndexStmt);
	ListCell *cell;

	foreach(cell, columns)
	{
		IndexElem *key = makeNode(IndexElem);

		key->name = get_attname(relation, (AttrNumber) lfirst_int(cell), false);
		statement->indexParams = lappend(statement->indexParams, key);
	}
	statement->relation = makeRangeVar("pg_catalog", get_rel_name(relation), -1);
	statement->accessMethod = pstrdup(method);
	compat_define_index(relation, statement, InvalidOid, InvalidOid, false);
	CommandCounterIncrement();
}

/* The relations that go with a table: its log, and its state if it is materialized. */
List *
workspace_list(Oid table)
{
	List *relations = NIL;
	ListCell *cell;

	foreach(cell, system_dependents(RelationRelationId, table, RelationRelationId))
	{
		if (workspace_has(lfirst_oid(cell)))
			relations = lappend_oid(relations, lfirst_oid(cell));
	}
	return relations;
}

void
workspace_drop(Oid relation)
{
	performDeletion(&(ObjectAddress){RelationRelationId, relation, 0}, DROP_RESTRICT,
					PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

bool
workspace_has(Oid relation)
{
	return get_rel_relkind(relation) == RELKIND_MATVIEW &&
		   get_rel_namespace(relation) == PG_CATALOG_NAMESPACE;
}

/* Row security cannot apply to these, so they would show pg_read_all_data what a policy hides. */
static bool
check_readers(COMPAT_RIGHTS_PARAMETERS)
{
	ListCell *cell;

	foreach(cell, entries)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->relkind != RELKIND_MATVIEW || !workspace_has(entry->relid) ||
			compat_owns_table(entry->relid, GetUserId()))
			continue;
		if (report)
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_MATVIEW, get_rel_name(entry->relid));
		return false;
	}
	return previous_rights_hook == NULL || previous_rights_hook(COMPAT_RIGHTS_ARGUMENTS);
}

void
workspace_install(void)
{
	previous_rights_hook = ExecutorCheckPerms_hook;
	ExecutorCheckPerms_hook = check_readers;
}
