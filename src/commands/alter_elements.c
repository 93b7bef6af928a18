/*
 * alter_elements.c
 *	  Flink's ADD, MODIFY and DROP of a materialized table's primary key and
 *	  column comments. The columns themselves are the query's: see redefine.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/definition_io.h"
#include "catalog/pg_catalog_access.h"
#include "commands/commands.h"
#include "util/sql.h"

/* Is this what the table's key, enforced or not, is called? */
static bool
is_name_of_key(const char *name, Oid index, const TableDefinition *definition)
{
	const char *declared = definition->unenforced_key.name;

	return strcmp(name, get_rel_name(index)) == 0 ||
		   (declared != NULL && strcmp(name, declared) == 0);
}

/* Gives the table the statement's primary key, or none if the statement has none. */
static void
change_key(const Statement *statement, Oid table)
{
	const TableDefinition *definition = definition_read(table);
	const TableIndex *key = &statement->definition.unenforced_key;
	const TableIndex none = {0};
	Oid index = catalog_any_primary_key(table, definition);

	if (statement->kind == STATEMENT_ADD_KEY && OidIsValid(index))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("materialized table \"%s\" already has a primary key", get_rel_name(table)),
				errhint("Use MODIFY PRIMARY KEY."));
	if (statement->name != NULL &&
		!(OidIsValid(index) && is_name_of_key(statement->name, index, definition)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("materialized table \"%s\" has no primary key named \"%s\"",
					   get_rel_name(table), statement->name),
				errhint("Drop other constraints with ALTER TABLE."));
	if (statement->kind != STATEMENT_ADD_KEY && !OidIsValid(index))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("materialized table \"%s\" has no primary key", get_rel_name(table)));
	if (statement->key_is_enforced)
		redefine_key(table, key, &none);
	else
		redefine_key(table, &none, key);
}

static bool
is_not_null(Oid table, AttrNumber attnum)
{
	HeapTuple tuple = SearchSysCacheCopyAttNum(table, attnum);

	return ((Form_pg_attribute) GETSTRUCT(tuple))->attnotnull;
}

/* Does the column's definition say nothing but what the table has, apart from a comment? */
static bool
restates_column(const Column *column, Oid table, AttrNumber attnum)
{
	ColumnDef *standard = column->standard;
	const char *promised = NULL;
	const char *present;
	Oid constraint;
	Oid type, wanted_type, collation;
	int32 typmod, wanted_typmod;
	ListCell *cell;

	foreach(cell, standard->constraints)
	{
		ConstrType kind = lfirst_node(Constraint, cell)->contype;

		if (kind == CONSTR_CHECK && column->nested != NULL && promised == NULL)
			promised = nested_text(column->nested, false);
		else if (kind != (is_not_null(table, attnum) ? CONSTR_NOTNULL : CONSTR_NULL))
			return false;
	}
	present = columns_promised_type(table, attnum, &constraint);
	if (promised != NULL && present != NULL ? strcmp(promised, present) != 0 : promised != present)
		return false;
	get_atttypetypmodcoll(table, attnum, &type, &typmod, &collation);
	typenameTypeIdAndMod(NULL, standard->typeName, &wanted_type, &wanted_typmod);
	return wanted_type == type && wanted_typmod == typmod &&
		   (standard->collClause == NULL ||
			GetColumnDefCollation(NULL, standard, type) == collation);
}

/* Refuses a MODIFY that would change more of a column than its comment. */
static void
check_column(Column *column, Oid table)
{
	TypeMaker maker = {get_rel_namespace(table), get_rel_name(table), false, NIL};
	AttrNumber attnum = get_attnum(table, column->name);

	if (attnum <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of relation \"%s\" does not exist", column->name,
					   get_rel_name(table)),
				sql_cursor(column->location));
	columns_translate(column, &maker, true);
	if (!restates_column(column, table, attnum))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("MODIFY can change only the comment of column \"%s\"", column->name),
				errhint("Give its present type, or use CREATE OR ALTER MATERIALIZED TABLE."),
				sql_cursor(column->location));
}

/* Runs ADD, MODIFY or DROP of a key or of comments, on a table that the caller has locked. */
void
alter_elements(const Statement *statement, Oid table)
{
	ListCell *cell;

	foreach(cell, statement->columns)
		check_column(lfirst(cell), table);
	columns_comment(table, statement->columns);
	if (statement->kind == STATEMENT_DROP_KEY || statement->definition.unenforced_key.keys != NIL)
		change_key(statement, table);
}
