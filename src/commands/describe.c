/*
 * describe.c
 *	  The rows of DESCRIBE and of SHOW MATERIALIZED TABLES.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "commands/comment.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/definition_io.h"
#include "catalog/definition_trigger.h"
#include "catalog/pg_catalog_access.h"
#include "commands/commands.h"
#include "util/sql.h"

static int
compare_strings(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/*
 * Returns the sorted names for SHOW MATERIALIZED TABLES. A table that another on the
 * search path hides is listed with its schema.
 */
List *
describe_materialized_tables(const Statement *statement)
{
	List *schemas = statement->name != NULL
						? list_make1_oid(LookupExplicitNamespace(statement->name, false))
						: fetch_search_path(false);
	List *names = NIL;
	ListCell *cell;

	foreach(cell, definition_trigger_list(DEFINITION_MATERIALIZED))
	{
		Oid table = ((DefinitionTrigger *) lfirst(cell))->table;
		char *name = get_rel_name(table);

		if (name == NULL || !list_member_oid(schemas, get_rel_namespace(table)) ||
			!catalog_is_visible(table))
			continue;
		if (statement->pattern != NULL &&
			DatumGetBool(DirectFunctionCall2Coll(
				textlike, C_COLLATION_OID, CStringGetTextDatum(name),
				CStringGetTextDatum(statement->pattern))) == statement->pattern_negated)
			continue;
		names = lappend(
			names, statement->name != NULL || RelationIsVisible(table) ? name : sql_table(table));
	}
	list_sort(names, compare_strings);
	return names;
}

/* Returns the keys that the column is in, as in "primary, bucket", or NULL. */
static char *
key_roles(const TableDefinition *definition, List *primary_key, const char *column)
{
	List *roles = NIL;

	if (definition_find_key(primary_key, column) != NULL)
		roles = lappend(roles, "primary");
	if (definition_find_key(definition->partition_keys, column) != NULL)
		roles = lappend(roles, "partition");
	if (definition_find_key(definition->distribution.keys, column) != NULL)
		roles = lappend(roles, "bucket");
	return roles != NIL ? sql_join(roles, ", ") : NULL;
}

/* Returns, for each column, the five values of DESCRIBE as strings. */
List *
describe_columns(Oid table)
{
	const TableDefinition *definition = definition_read(table);
	Oid key = catalog_any_primary_key(table, definition);
	int count = catalog_class(table)->relnatts;
	List *rows = NIL;

	for (int attnum = 1; attnum <= count; attnum++)
	{
		HeapTuple tuple = SearchSysCacheCopyAttNum(table, (int16) attnum);
		Form_pg_attribute column;

		if (tuple == NULL)
			continue;
		column = (Form_pg_attribute) GETSTRUCT(tuple);
		rows = lappend(
			rows, list_make5(NameStr(column->attname),
							 format_type_with_typemod(column->atttypid, column->atttypmod),
							 column->attnotnull ? "false" : "true",
							 key_roles(definition, OidIsValid(key) ? catalog_index_keys(key) : NIL,
									   NameStr(column->attname)),
							 GetComment(table, RelationRelationId, attnum)));
	}
	return rows;
}
