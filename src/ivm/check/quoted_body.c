/*
 * quoted_body.c
 *	  Find what a function whose body is a string may use.
 *
 * PostgreSQL records no dependencies for such a body, and we do not parse it: see body_names.c.
 * Any word in it, also in a literal, counts for all that has this name in any schema.
 * That finds too much, which costs only a full refresh when one of those is altered.
 *
 * A body that can put names together as it runs may use anything. That is one with
 * EXECUTE, or in another language than SQL and PL/pgSQL.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "ivm/check/body_names.h"
#include "ivm/check/quoted_body.h"
#include "ivm/check/rule_versions.h"

/* A catalog in which the OID comes first, and the schema follows the name. */
typedef struct Catalog
{
	Oid relation;
	Oid name_index;
	AttrNumber name_column;
} Catalog;

static const Catalog functions = {ProcedureRelationId, ProcedureNameArgsNspIndexId,
								  Anum_pg_proc_proname};
static const Catalog types = {TypeRelationId, TypeNameNspIndexId, Anum_pg_type_typname};
static const Catalog collations = {CollationRelationId, CollationNameEncNspIndexId,
								   Anum_pg_collation_collname};
static const Catalog relations = {RelationRelationId, ClassNameNspIndexId, Anum_pg_class_relname};

/* In any schema, if that is NULL. A session's temporary objects are of no use to a refresh. */
static List *
find_named(const Catalog *catalog, const char *schema, const char *name)
{
	Oid wanted = schema != NULL ? get_namespace_oid(schema, true) : InvalidOid;
	Relation relation = table_open(catalog->relation, AccessShareLock);
	TupleDesc type = RelationGetDescr(relation);
	List *objects = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, catalog->name_column, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum(name));
	scan = systable_beginscan(relation, catalog->name_index, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		bool isnull;
		Oid found = DatumGetObjectId(heap_getattr(tuple, catalog->name_column + 1, type, &isnull));

		if ((schema == NULL || found == wanted) && !isAnyTempNamespace(found))
			objects = lappend_oid(objects, DatumGetObjectId(heap_getattr(tuple, 1, type, &isnull)));
	}
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return objects;
}

static List *
add_of_kinds(List *kept, List *found, const char *kinds)
{
	ListCell *cell;

	foreach(cell, found)
	{
		char kind = get_rel_relkind(lfirst_oid(cell));

		if (kind != '\0' && strchr(kinds, kind) != NULL)
			kept = lappend_oid(kept, lfirst_oid(cell));
	}
	return kept;
}

/* The functions of users' operators that occur in the body. */
static List *
operator_functions(const char *body)
{
	List *found = NIL;
	List *rows = rule_versions_users_rows(OperatorRelationId, OperatorOidIndexId);
	ListCell *cell;

	foreach(cell, rows)
	{
		Form_pg_operator form = (Form_pg_operator) GETSTRUCT((HeapTuple) lfirst(cell));

		if (strstr(body, NameStr(form->oprname)) != NULL)
			found = lappend_oid(found, form->oprcode);
	}
	list_free_deep(rows);
	return found;
}

/* Empty for a function in C, or with an SQL-standard body. */
static const char *
body_of(HeapTuple function)
{
	Oid language = ((Form_pg_proc) GETSTRUCT(function))->prolang;
	bool isnull;

	if (language == ClanguageId || language == INTERNALlanguageId)
		return "";
	return TextDatumGetCString(SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &isnull));
}

static bool
has_sql_tokens(HeapTuple function)
{
	Oid language = ((Form_pg_proc) GETSTRUCT(function))->prolang;

	return language == SQLlanguageId || strcmp(get_language_name(language, false), "plpgsql") == 0;
}

/* Takes a row of pg_proc. */
BodyUses
quoted_body_uses(HeapTuple function)
{
	const char *body = body_of(function);
	BodyUses uses = {0};
	BodyNames names;
	ListCell *cell;

	if (body[0] == '\0')
		return uses;
	names = has_sql_tokens(function) ? body_names_in_sql(body) : body_names_in_text(body);
	uses.builds_names = names.has_execute || !has_sql_tokens(function);
	uses.may_cast = true;
	uses.functions = operator_functions(body);
	uses.collations = list_make1_oid(DEFAULT_COLLATION_OID);
	foreach(cell, names.words)
	{
		const char *name = lfirst(cell);

		uses.names_time_zones |= strcmp(name, "zone") == 0 || strcmp(name, "timezone") == 0;
		uses.functions = list_concat(uses.functions, find_named(&functions, NULL, name));
		uses.types = list_concat(uses.types, find_named(&types, NULL, name));
		uses.collations = list_concat(uses.collations, find_named(&collations, NULL, name));
		uses.views = add_of_kinds(uses.views, find_named(&relations, NULL, name),
								  (char[]){RELKIND_VIEW, '\0'});
	}
	return uses;
}

/* Takes the same. Of several functions with one name, we cannot tell which is called. */
BodyReads
quoted_body_reads(HeapTuple function)
{
	static const char readable[] = {
		RELKIND_RELATION,	   RELKIND_PARTITIONED_TABLE, RELKIND_VIEW, RELKIND_MATVIEW,
		RELKIND_FOREIGN_TABLE, RELKIND_SEQUENCE,		  '\0'};
	BodyNames names = body_names_in_sql(has_sql_tokens(function) ? body_of(function) : "");
	BodyReads reads = {0};
	ListCell *cell;

	foreach(cell, names.relations)
	{
		const RangeVar *name = lfirst(cell);

		reads.relations = add_of_kinds(
			reads.relations, find_named(&relations, name->schemaname, name->relname), readable);
	}
	foreach(cell, names.functions)
	{
		const RangeVar *name = lfirst(cell);
		List *candidates = find_named(&functions, name->schemaname, name->relname);

		if (list_length(candidates) == 1)
			reads.functions = list_concat(reads.functions, candidates);
	}
	return reads;
}
