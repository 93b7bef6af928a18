/*
 * quoted_body.c
 *	  Find what a function whose body is a string may use.
 *
 * PostgreSQL records no dependencies for such a body, and we do not parse it. Any word in
 * it, also in a comment or a literal, counts for all that has this name in any schema.
 * That finds too much, which costs only a full refresh when one of those is altered.
 *
 * A body that can put names together as it runs may use any function. That is one with
 * EXECUTE, or in another language than SQL and PL/pgSQL.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "incremental/quoted_body.h"
#include "incremental/rule_versions.h"

static bool
is_word_character(char c)
{
	return IS_HIGHBIT_SET(c) || isalnum((unsigned char) c) || c == '_' || c == '$';
}

static List *
add_name(List *names, const char *start, size_t length, bool quoted)
{
	char *name =
		quoted ? pnstrdup(start, length) : downcase_identifier(start, (int) length, false, true);

	truncate_identifier(name, (int) strlen(name), false);
	return lappend(names, name);
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/* Each word as PostgreSQL would fold it, and whatever stands between two double quotes; sorted. */
static List *
names_in(const char *body)
{
	List *names = NIL;

	for (const char *c = body; *c != '\0';)
	{
		size_t length = 0;

		if (*c == '"')
			names = add_name(names, c + 1, strcspn(c + 1, "\""), true);
		while (is_word_character(c[length]) && c[0] != '$')
			length++;
		if (length > 0)
			names = add_name(names, c, length, false);
		c += Max(length, 1);
	}
	list_sort(names, compare_names);
	return names;
}

/* A session's temporary objects are of no use to a refresh. */
static List *
add_named(List *objects, Oid catalog, Oid index, AttrNumber name_column, const char *name)
{
	Relation relation = table_open(catalog, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, name_column, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum(name));
	scan = systable_beginscan(relation, index, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		TupleDesc type = RelationGetDescr(relation);
		bool isnull;

		/* In each of these catalogs the OID comes first, and the schema follows the name. */
		if (!isAnyTempNamespace(
				DatumGetObjectId(heap_getattr(tuple, name_column + 1, type, &isnull))))
			objects = lappend_oid(objects, DatumGetObjectId(heap_getattr(tuple, 1, type, &isnull)));
	}
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return objects;
}

/* The functions of users' operators that occur in the body, and of all their casts. */
static List *
unnamed_functions(const char *body)
{
	List *functions = NIL;
	ListCell *cell;

	foreach(cell, rule_versions_users_rows(OperatorRelationId, OperatorOidIndexId))
	{
		Form_pg_operator form = (Form_pg_operator) GETSTRUCT((HeapTuple) lfirst(cell));

		if (strstr(body, NameStr(form->oprname)) != NULL)
			functions = lappend_oid(functions, form->oprcode);
	}
	foreach(cell, rule_versions_users_rows(CastRelationId, CastOidIndexId))
		functions =
			lappend_oid(functions, ((Form_pg_cast) GETSTRUCT((HeapTuple) lfirst(cell)))->castfunc);
	return functions;
}

static List *
all_callable_functions(void)
{
	List *functions = NIL;
	ListCell *cell;

	foreach(cell, rule_versions_users_rows(ProcedureRelationId, ProcedureOidIndexId))
	{
		Form_pg_proc form = (Form_pg_proc) GETSTRUCT((HeapTuple) lfirst(cell));

		if (form->prorettype != TRIGGEROID && !isAnyTempNamespace(form->pronamespace))
			functions = lappend_oid(functions, form->oid);
	}
	return functions;
}

/* Takes a row of pg_proc. A function in C, or with an SQL-standard body, has no such body. */
BodyUses
quoted_body_uses(HeapTuple function)
{
	Oid language = ((Form_pg_proc) GETSTRUCT(function))->prolang;
	BodyUses uses = {0};
	const char *previous = "";
	const char *body;
	bool builds_names;
	bool isnull;
	ListCell *cell;

	if (language == ClanguageId || language == INTERNALlanguageId)
		return uses;
	body = TextDatumGetCString(SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &isnull));
	if (body[0] == '\0')
		return uses;

	builds_names =
		language != SQLlanguageId && strcmp(get_language_name(language, false), "plpgsql") != 0;
	uses.functions = unnamed_functions(body);
	uses.collations = list_make1_oid(DEFAULT_COLLATION_OID);
	foreach(cell, names_in(body))
	{
		const char *name = lfirst(cell);

		if (strcmp(name, previous) == 0)
			continue;
		previous = name;
		builds_names |= strcmp(name, "execute") == 0;
		uses.names_time_zones |= strcmp(name, "zone") == 0 || strcmp(name, "timezone") == 0;
		uses.functions = add_named(uses.functions, ProcedureRelationId, ProcedureNameArgsNspIndexId,
								   Anum_pg_proc_proname, name);
		uses.types =
			add_named(uses.types, TypeRelationId, TypeNameNspIndexId, Anum_pg_type_typname, name);
		uses.collations = add_named(uses.collations, CollationRelationId,
									CollationNameEncNspIndexId, Anum_pg_collation_collname, name);
	}
	if (builds_names)
		uses.functions = list_concat(uses.functions, all_callable_functions());
	return uses;
}
