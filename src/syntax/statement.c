/*
 * statement.c
 *	  Decide whether a statement is ours, and parse it. The short statements
 *	  are here; CREATE and ALTER have their own files. Nothing in src/syntax
 *	  touches a catalog.
 */
#include "postgres.h"

#include "syntax/core_parser.h"
#include "syntax/parser.h"

static void
drop(Parser *parser)
{
	Statement *statement = parser->statement;

	statement->kind = STATEMENT_DROP;
	statement->materialized = true;
	statement->if_exists = parser_accept(parser, "IF EXISTS");
	do
		statement->tables = lappend(statement->tables, parser_table_name(parser));
	while (parser_accept(parser, ","));
	statement->table = linitial(statement->tables);
	statement->behavior = parser_accept(parser, "CASCADE") ? DROP_CASCADE : DROP_RESTRICT;
	if (statement->behavior == DROP_RESTRICT)
		parser_accept(parser, "RESTRICT");
}

static void
show_tables(Parser *parser)
{
	Statement *statement = parser->statement;

	statement->kind = STATEMENT_SHOW_TABLES;
	parser_expect(parser, "TABLES");
	if (parser_accept(parser, "FROM") || parser_accept(parser, "IN"))
		statement->name = parser_name(parser, "a schema name");
	if (parser_at_end(parser))
		return;
	statement->pattern_negated = parser_accept(parser, "NOT");
	parser_expect(parser, "LIKE");
	statement->pattern = parser_string(parser, "a quoted pattern");
}

static void
table_statement(Parser *parser, StatementKind kind)
{
	parser->statement->kind = kind;
	parser->statement->table = parser_table_name(parser);
}

/* Parses what follows REFRESH MATERIALIZED TABLE. No refresh blocks readers, so all are concurrent.
 */
static void
refresh(Parser *parser)
{
	parser->statement->materialized = true;
	parser_accept(parser, "CONCURRENTLY");
	table_statement(parser, STATEMENT_REFRESH);
	if (parser_at(parser, "WITH NO DATA"))
		parser_refuse(parser, "REFRESH ... WITH NO DATA",
					  "A materialized table cannot be emptied. SUSPEND stops its refreshes.");
	if (!parser_accept(parser, "WITH DATA"))
		grammar_refresh_scope(parser);
}

static void
comment(Parser *parser)
{
	parser->statement->materialized = true;
	table_statement(parser, STATEMENT_COMMENT);
	parser_expect(parser, "IS");
	if (!parser_accept(parser, "NULL"))
		parser->statement->comment = parser_string(parser, "a quoted comment, or NULL");
}

/* Parses what follows EXPLAIN, if that is about a materialized table. */
static void
explain(Parser *parser)
{
	Token options = parser->token;

	if (parser_at(parser, "("))
		parser_skip_group(parser);
	while (parser_accept(parser, "ANALYZE") || parser_accept(parser, "VERBOSE"))
		continue;
	parser->claimed = parser_at(parser, "CREATE MATERIALIZED TABLE") ||
					  parser_at(parser, "CREATE OR ALTER MATERIALIZED");
	if (!parser->claimed)
		return;
	if (parser->token.start != options.start)
	{
		parser->token = options;
		parser_refuse(parser, "an option of EXPLAIN CREATE MATERIALIZED TABLE",
					  "To see the plan of a full refresh, use EXPLAIN on the query alone.");
	}
	parser_advance(parser);
	grammar_create(parser);
	parser->statement->kind = STATEMENT_EXPLAIN_CREATE;
}

/* Parses a statement by its first keywords. Leaves parser->claimed false if it is not ours. */
static void
any_statement(void *argument)
{
	Parser *parser = argument;
	Statement *statement = parser->statement;

	/* A // comment before plain SQL does not make that ours. */
	parser->claimed = false;

	if (parser_accept(parser, "CREATE"))
		grammar_create(parser);
	else if (parser_accept(parser, "ALTER"))
		grammar_alter(parser);
	else if (parser_claim(parser, "DROP MATERIALIZED TABLE"))
		drop(parser);
	else if (parser_claim(parser, "REFRESH MATERIALIZED TABLE"))
		refresh(parser);
	else if (parser_claim(parser, "COMMENT ON MATERIALIZED TABLE"))
		comment(parser);
	else if (parser_accept(parser, "EXPLAIN"))
		explain(parser);
	else if (parser_accept(parser, "TRUNCATE"))
	{
		parser_accept(parser, "TABLE");
		table_statement(parser, STATEMENT_TRUNCATE_PARTITION);
		parser->claimed = parser_at(parser, "PARTITION");
		grammar_labels(parser, false);
	}
	else if (parser_claim(parser, "SHOW MATERIALIZED"))
		show_tables(parser);
	else if (parser_claim(parser, "SHOW CREATE"))
	{
		statement->or_alter = parser_accept(parser, "OR ALTER");
		if (statement->or_alter)
			parser_expect(parser, "MATERIALIZED");
		statement->materialized = statement->or_alter || parser_accept(parser, "MATERIALIZED");
		parser_expect(parser, "TABLE");
		table_statement(parser, STATEMENT_SHOW_CREATE);
	}
	else if (parser_claim(parser, "DESCRIBE") || parser_claim(parser, "DESC"))
	{
		statement->materialized = parser_accept(parser, "MATERIALIZED TABLE");
		table_statement(parser, STATEMENT_DESCRIBE);
	}
	else if (parser_claim(parser, "USE"))
	{
		statement->kind = STATEMENT_USE;
		parser_accept(parser, "DATABASE");
		statement->name = parser_name(parser, "a database name");
	}

	if (parser->claimed && !parser_at_end(parser))
		parser_error(parser, "the end of the statement");
	statement->text = pnstrdup(parser->text, parser->token.start);
}

/*
 * Parses the statement that begins at text[start], and sets *end to the offset
 * of its semicolon or of the end of the text. Returns NULL if nothing in the
 * statement is ours. No notice is sent for names before "quiet_until".
 */
Statement *
statement_parse(const char *text, int start, int quiet_until, int *end)
{
	Parser *parser = palloc(sizeof(Parser));
	CursorShift shift;
	ErrorData *error;

	parser_begin(parser, text + start);
	parser->quiet_until = quiet_until - start;

	core_parser_push_cursor_shift(&shift, parser->text, text, start);
	error = core_parser_catch_syntax_error(any_statement, parser, &parser->claimed);
	core_parser_pop_cursor_shift(&shift);

	if (!parser->claimed)
		return NULL;
	if (error != NULL)
		core_parser_rethrow(error);
	*end = start + parser->token.start;
	return parser->statement;
}

/*
 * Parses the first statement of a text that PostgreSQL accepts. Returns NULL
 * unless it is also a valid statement of ours.
 */
Statement *
statement_parse_if_valid(const char *text)
{
	Parser *parser = palloc(sizeof(Parser));
	const bool shown = false;

	parser_begin(parser, text);
	parser->quiet_until = PG_INT32_MAX;
	if (core_parser_catch_syntax_error(any_statement, parser, &shown) != NULL || !parser->claimed)
		return NULL;
	return parser->statement;
}

/* Is there nothing but comments and semicolons from the position on? */
bool
statement_is_blank(const char *text, int position)
{
	Parser parser;

	parser_begin(&parser, text + position);
	while (parser_accept(&parser, ";"))
		continue;
	return parser.token.kind == TOKEN_END;
}

/* Parses, without notices, a text that should hold one statement. NULL if that is not ours. */
Statement *
statement_parse_one(const char *text)
{
	int end;
	Statement *statement = statement_parse(text, 0, PG_INT32_MAX, &end);

	if (statement != NULL && !statement_is_blank(text, end))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("only one statement is allowed here"));
	return statement;
}

/* Parses a text that holds one type, such as MAP<string, int>. */
NestedType *
statement_parse_type(const char *text)
{
	Parser parser;
	NestedType *type;

	parser_begin(&parser, text);
	type = grammar_type(&parser);
	if (parser.token.kind != TOKEN_END)
		parser_error(&parser, "the end of the type");
	return type;
}

bool
statement_returns_rows(const Statement *statement)
{
	return statement->kind == STATEMENT_SHOW_CREATE || statement->kind == STATEMENT_SHOW_TABLES ||
		   statement->kind == STATEMENT_DESCRIBE || statement->kind == STATEMENT_EXPLAIN_CREATE;
}
