/*
 * internal_relation.c
 *	  Create and drop change logs and the state of operators, and let only their
 *	  owners read them.
 *
 * What these hold means nothing in another cluster, so they must stay out of
 * dumps, upgrades and publications, yet be crash-safe and reach standbys. They
 * are materialized views without a query, which no publication takes and no SQL
 * can write, in information_schema, which pg_dump and pg_upgrade pass over.
 *
 * No other schema would do. pg_upgrade passes over only pg_catalog and pg_toast besides.
 * But grants in pg_catalog are dumped, and the patterns of pg_dump -t see into it; and
 * vacuumdb fails on a relation in pg_toast, where it has no USAGE.
 *
 * Membership of the extension would not do: a DROP ... CASCADE that reached a
 * member through a column's type would go on to drop the extension.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/toasting.h"
#include "commands/extension.h"
#include "commands/matview.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/extension.h"
#include "catalog/internal_relation.h"
#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "util/scope.h"
#include "util/sql.h"

#define INTERNAL_SCHEMA "information_schema"

static Oid
internal_schema(bool missing_ok)
{
	return get_namespace_oid(INTERNAL_SCHEMA, missing_ok);
}

/* Builds the name. It has no word such as "log", which a pattern of pg_dump -t might match. */
static char *
relation_name(InternalRelationName name)
{
	if (name.kind == INTERNAL_LOG)
		return psprintf("distbucket_%u", name.table);
	return psprintf("distbucket_%u_%d", name.table, name.step);
}

static char *
name_in_0_1(InternalRelationName name)
{
	if (name.kind == INTERNAL_STORE)
		return psprintf("distbucket_store_%u_%d", name.table, name.step);
	return psprintf("distbucket_%s_%u", name.kind == INTERNAL_LOG ? "log" : "journal", name.table);
}

/*
 * Finds an internal relation, or returns InvalidOid. Version 0.1 kept these in pg_catalog.
 * Looking there first misses none that the update is moving.
 */
Oid
internal_relation_find(InternalRelationName name)
{
	Oid relation = get_relname_relid(name_in_0_1(name), PG_CATALOG_NAMESPACE);

	if (OidIsValid(relation))
		return relation;
	return get_relname_relid(relation_name(name), internal_schema(true));
}

/* pg_stats shows nothing of a relation under row security, and COPY plans a query on it. */
static void
hide_statistics(Oid relation)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relation));

	((Form_pg_class) GETSTRUCT(tuple))->relrowsecurity = true;
	((Form_pg_class) GETSTRUCT(tuple))->relforcerowsecurity = true;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/*
 * A query does not load the library, and so would pass our hooks by where it is not preloaded.
 * But the planner folds the expressions of extended statistics, and this one is a call of ours.
 * No write and no VACUUM looks at it. It is a superuser's, so the relation's owner cannot drop it.
 */
static void
make_readers_load_library(Oid relation)
{
	Scope scope;

	/* The update from 0.1 adds the function, and does this for the relations that it finds. */
	if (!OidIsValid(extension_function("load_library")))
		return;
	scope = scope_enter_as(BOOTSTRAP_SUPERUSERID);
	sql_run("CREATE STATISTICS %1$s ON (distbucket.load_library()) FROM %1$s", sql_table(relation));
	scope_leave(scope);
}

PG_FUNCTION_INFO_V1(distbucket_load_library);

Datum
distbucket_load_library(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(true);
}

/* Creates an internal relation, which is dropped with the table or the extension. */
Oid
internal_relation_create(InternalRelationName name, TupleDesc type, Oid owner, Oid table)
{
	return internal_relation_create_sparse(name, type, owner, table, HEAP_DEFAULT_FILLFACTOR);
}

Oid
internal_relation_create_sparse(InternalRelationName name, TupleDesc type, Oid owner, Oid table,
								int fillfactor)
{
	ObjectAddress address = {RelationRelationId, InvalidOid, 0};
	ObjectAddress extension = {ExtensionRelationId, get_extension_oid(EXTENSION_NAME, false), 0};
	DefElem *option = makeDefElem("fillfactor", (Node *) makeInteger(fillfactor), -1);
	Datum options = transformRelOptions((Datum) 0, list_make1(option), NULL, NULL, false, false);
	Relation relation;

	address.objectId = heap_create_with_catalog(
		relation_name(name), internal_schema(false), InvalidOid, InvalidOid, InvalidOid, InvalidOid,
		owner, HEAP_TABLE_AM_OID, type, NIL, RELKIND_MATVIEW, RELPERSISTENCE_PERMANENT, false,
		false, ONCOMMIT_NOOP, options, false, true, true, InvalidOid, NULL);
	recordDependencyOn(&address, &(ObjectAddress){RelationRelationId, table, 0}, DEPENDENCY_AUTO);
	recordDependencyOn(&address, &extension, DEPENDENCY_AUTO);
	CommandCounterIncrement();
	hide_statistics(address.objectId);
	NewRelationCreateToastTable(address.objectId, (Datum) 0);

	relation = table_open(address.objectId, NoLock);
	SetMatViewPopulatedState(relation, true);
	table_close(relation, NoLock);
	make_readers_load_library(address.objectId);
	return address.objectId;
}

void
internal_relation_index(Oid relation, List *columns, const char *method)
{
	IndexStmt *statement = makeNode(IndexStmt);
	ListCell *cell;

	foreach(cell, columns)
	{
		IndexElem *key = makeNode(IndexElem);

		key->name = get_attname(relation, (AttrNumber) lfirst_int(cell), false);
		statement->indexParams = lappend(statement->indexParams, key);
	}
	statement->relation = sql_range_var(relation);
	statement->accessMethod = pstrdup(method);
	compat_define_index(relation, statement, InvalidOid, InvalidOid, false);
	CommandCounterIncrement();
}

/* Lists the relations that go with a table: its log, and its state if it is materialized. */
List *
internal_relation_list(Oid table)
{
	List *relations = NIL;
	ListCell *cell;

	foreach(cell, catalog_dependents(RelationRelationId, table, RelationRelationId))
	{
		if (internal_relation_has(lfirst_oid(cell)))
			relations = lappend_oid(relations, lfirst_oid(cell));
	}
	return relations;
}

void
internal_relation_drop(Oid relation)
{
	performDeletion(&(ObjectAddress){RelationRelationId, relation, 0}, DROP_RESTRICT,
					PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

bool
internal_relation_has(Oid relation)
{
	Oid schema =
		get_rel_relkind(relation) == RELKIND_MATVIEW ? get_rel_namespace(relation) : InvalidOid;

	return OidIsValid(schema) &&
		   (schema == PG_CATALOG_NAMESPACE || schema == internal_schema(true));
}

/* A log or a store, or one of the relations of the install script that state_access.c writes. */
bool
internal_relation_is_internal(Oid relation)
{
	return internal_relation_has(relation) ||
		   (get_rel_relkind(relation) == RELKIND_MATVIEW &&
			get_rel_namespace(relation) == get_namespace_oid(EXTENSION_NAME, true));
}

/* The refresh state has the text of errors, which can quote a source's rows. */
static bool
holds_users_values(Oid relation)
{
	return internal_relation_has(relation) ||
		   (internal_relation_is_internal(relation) &&
			get_attnum(relation, "error_code") != InvalidAttrNumber);
}

/*
 * Lets only its owner read an internal relation that holds users' values. Row security cannot
 * apply to it, so it would show pg_read_all_data what a policy hides.
 */
bool
internal_relation_check_reader(const RangeTblEntry *entry, bool report)
{
	if (entry->relkind != RELKIND_MATVIEW || !holds_users_values(entry->relid) ||
		compat_owns_table(entry->relid, GetUserId()))
		return true;
	if (report)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_MATVIEW, get_rel_name(entry->relid));
	return false;
}
