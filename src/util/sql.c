/*
 * sql.c
 *	  Write and run SQL of our own. Every name that we generate is quoted and
 *	  qualified here.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "definition.h"
#include "util/scope.h"
#include "util/sql.h"

const char *sql_source;

static const Node *running_statement;

/* Points the error cursor at a byte offset in sql_source. For use inside ereport. */
int
sql_cursor(int location)
{
	if (location < 0 || sql_source == NULL)
		return 0;
	return errposition(pg_mbstrlen_with_len(sql_source, location) + 1);
}

RangeVar *
sql_range_var(Oid table)
{
	char *name = get_rel_name(table);
	RangeVar *result;

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", table));
	result = makeRangeVar(get_namespace_name_or_temp(get_rel_namespace(table)), name, -1);
	return result;
}

/* Returns the relation's quoted and qualified name. */
char *
sql_table(Oid table)
{
	RangeVar *name = sql_range_var(table);

	return quote_qualified_identifier(name->schemaname, name->relname);
}

char *
sql_join(List *strings, const char *separator)
{
	StringInfoData result;
	ListCell *cell;

	initStringInfo(&result);
	foreach(cell, strings)
		appendStringInfo(&result, "%s%s", foreach_current_index(cell) > 0 ? separator : "",
						 (const char *) lfirst(cell));
	return result.data;
}

/* Prints a list of Keys, as in: a, b DESC, day(c) */
char *
sql_keys(List *keys)
{
	List *items = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		const Key *key = lfirst(cell);
		const char *column = quote_identifier(key->column);

		if (key->transform == TRANSFORM_TRUNCATE)
			column = psprintf("truncate(%d, %s)", key->width, column);
		else if (key->transform != TRANSFORM_IDENTITY)
			column = psprintf("%s(%s)", definition_transform_name(key->transform), column);
		if (key->descending)
			column = psprintf("%s DESC", column);
		if (key->nulls_reversed)
			column = psprintf("%s NULLS %s", column, key->descending ? "LAST" : "FIRST");
		items = lappend(items, pstrdup(column));
	}
	return sql_join(items, ", ");
}

/* Prints DefElems: as 'key' = 'value', ... if "quoted", and otherwise as fillfactor = '70', ... */
char *
sql_options(List *options, bool quoted)
{
	List *items = NIL;
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		items = lappend(items, psprintf("%s = %s",
										quoted ? quote_literal_cstr(option->defname)
											   : quote_qualified_identifier(option->defnamespace,
																			option->defname),
										quote_literal_cstr(defGetString(option))));
	}
	return sql_join(items, ", ");
}

char *
sql_value_text(Datum value, Oid type)
{
	Oid output;
	bool varlena;

	getTypeOutputInfo(type, &output, &varlena);
	return OidOutputFunctionCall(output, value);
}

/* Returns the raw parse tree of the text's first statement. */
Node *
sql_parse(const char *text)
{
	return linitial_node(RawStmt, raw_parser(text, RAW_PARSE_DEFAULT))->stmt;
}

/* Does the ALTER TABLE have a subcommand of this type? */
bool
sql_has_step(const AlterTableStmt *statement, AlterTableType type)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		if (lfirst_node(AlterTableCmd, cell)->subtype == type)
			return true;
	}
	return false;
}

/* Parses a column constraint, and adds it to the ColumnDef. */
void
sql_add_constraint(ColumnDef *column, const char *constraint)
{
	CreateStmt *parsed =
		castNode(CreateStmt, sql_parse(psprintf("CREATE TABLE x (x x %s)", constraint)));

	column->constraints =
		list_concat(column->constraints, linitial_node(ColumnDef, parsed->tableElts)->constraints);
}

/*
 * Runs DDL as a part of the current command: event triggers do not fire for it
 * on its own, and our utility hook lets it through.
 */
void
sql_run_node(Node *statement, const char *text)
{
	PlannedStmt *wrapper = makeNode(PlannedStmt);

	wrapper->commandType = CMD_UTILITY;
	wrapper->utilityStmt = statement;
	wrapper->stmt_location = -1;
	running_statement = statement;
	PG_TRY();
	{
		ProcessUtility(wrapper, text, false, PROCESS_UTILITY_SUBCOMMAND, NULL, NULL, None_Receiver,
					   NULL);
	}
	PG_FINALLY();
	{
		running_statement = NULL;
	}
	PG_END_TRY();
	CommandCounterIncrement();
}

/* Runs an ALTER TABLE ... ADD CONSTRAINT, which can leave it valid without reading the rows. */
void
sql_run_add_constraint(const char *text, bool rows_checked)
{
	AlterTableStmt *statement = castNode(AlterTableStmt, sql_parse(text));

	castNode(Constraint, linitial_node(AlterTableCmd, statement->cmds)->def)->skip_validation |=
		rows_checked;
	sql_run_node((Node *) statement, text);
}

/* Is this the statement that sql_run_node() is running? */
bool
sql_is_ours(const Node *statement)
{
	return statement == running_statement;
}

/* An error callback: a cursor into our own SQL would be taken for one into the user's. */
void
sql_hide_cursor(void *argument)
{
	errposition(0);
}

/* Formats one DDL statement, and runs it with sql_run_node(). */
void
sql_run(const char *format, ...)
{
	ErrorContextCallback callback = {error_context_stack, sql_hide_cursor, NULL};
	StringInfoData text;

	initStringInfo(&text);
	for (;;)
	{
		va_list arguments;
		int needed;

		va_start(arguments, format);
		needed = appendStringInfoVA(&text, format, arguments);
		va_end(arguments);
		if (needed == 0)
			break;
		enlargeStringInfo(&text, needed);
	}

	error_context_stack = &callback;
	sql_run_node(sql_parse(text.data), text.data);
	error_context_stack = callback.previous;
}

/*
 * Runs a query on the catalogs as they are now, whatever the isolation level.
 * $1 is the argument. Each row is an array of strings, NULL for a null.
 */
List *
sql_select(const char *query, Oid argument)
{
	MemoryContext caller = CurrentMemoryContext;
	Scope scope = scope_enter_qualified();
	Oid type = OIDOID;
	Datum value = ObjectIdGetDatum(argument);
	List *rows = NIL;

	scope_set("jit", "off");
	CommandCounterIncrement();
	SPI_connect();
	if (SPI_execute_snapshot(SPI_prepare(query, 1, &type), &value, NULL, GetLatestSnapshot(),
							 InvalidSnapshot, true, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", query);

	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		char **row = palloc(SPI_tuptable->tupdesc->natts * sizeof(char *));

		for (int column = 0; column < SPI_tuptable->tupdesc->natts; column++)
			row[column] = SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, column + 1);
		rows = lappend(rows, row);
	}
	SPI_finish();
	scope_leave(scope);
	return rows;
}

/* Runs a statement for its effect, and returns the number of rows. */
uint64
sql_modify(const char *statement)
{
	uint64 rows;

	SPI_connect();
	if (SPI_execute(statement, false, 0) < 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot end a transaction or copy to or from the client here"));
	rows = SPI_processed;
	SPI_finish();
	return rows;
}
