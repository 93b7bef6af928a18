/*
 * grammar_alter.c
 *	  ALTER [MATERIALIZED] TABLE.
 */
#include "postgres.h"

#include "syntax/parser.h"

static bool
distribution_action(Parser *parser)
{
	Statement *statement = parser->statement;

	if (parser_claim(parser, "ADD DISTRIBUTION"))
		statement->kind = STATEMENT_ADD_DISTRIBUTION;
	else if (parser_claim(parser, "MODIFY DISTRIBUTION"))
		statement->kind = STATEMENT_MODIFY_DISTRIBUTION;
	else if (parser_claim(parser, "DROP DISTRIBUTION"))
		statement->kind = STATEMENT_DROP_DISTRIBUTION;
	else
		return false;

	if (statement->kind != STATEMENT_DROP_DISTRIBUTION)
		grammar_distribution_spec(parser);
	statement->concurrently = parser_accept(parser, "CONCURRENTLY");
	return true;
}

/* Is this about a column that happens to be called "distribution"? */
static bool
at_column_called_distribution(const Parser *parser)
{
	static const char *const ours[] = {
		"ADD DISTRIBUTION BY",	  "ADD DISTRIBUTION INTO",
		"ADD DISTRIBUTION (",	  "ADD DISTRIBUTION HASH",
		"ADD DISTRIBUTION RANGE", "ADD DISTRIBUTION DIRECT",
		"ADD DISTRIBUTION ROUND", NULL,
	};

	return !parser->statement->materialized && parser_at(parser, "ADD DISTRIBUTION") &&
		   !parser_at_any(parser, ours);
}

static bool
property_action(Parser *parser)
{
	if (parser_at(parser, "SET ("))
		parser->statement->kind = STATEMENT_SET_PROPERTIES;
	else if (parser_at(parser, "RESET"))
		parser->statement->kind = STATEMENT_RESET_PROPERTIES;
	else
		return false;
	parser_advance(parser);
	grammar_options(parser, parser->statement->kind == STATEMENT_SET_PROPERTIES);
	return true;
}

static bool
partition_action(Parser *parser)
{
	Statement *statement = parser->statement;

	statement->partition_if_exists = parser_at(parser, "ADD IF NOT EXISTS PARTITION (") ||
									 parser_at(parser, "DROP IF EXISTS PARTITION (");
	if (!statement->partition_if_exists && !parser_at(parser, "ADD PARTITION (") &&
		!parser_at(parser, "DROP PARTITION ("))
		return false;

	parser->claimed = true;
	statement->kind = parser_at(parser, "ADD") ? STATEMENT_ADD_PARTITION : STATEMENT_DROP_PARTITION;
	while (!parser_at(parser, "PARTITION"))
		parser_advance(parser);
	grammar_labels(parser, true);
	return true;
}

/* Parses ADD [COLUMN] [IF NOT EXISTS] column [, ADD ...] */
static void
add_columns(Parser *parser)
{
	Statement *statement = parser->statement;
	int start = parser->consumed;
	List *added = NIL;
	ListCell *cell;

	statement->kind = STATEMENT_ADD_COLUMN;
	do
	{
		parser_expect(parser, "ADD");
		if (parser_at_typo_of(parser, "DISTRIBUTION") &&
			(parser_before(parser, "BY") || parser_before(parser, "INTO")))
		{
			parser->claimed = true;
			parser_error(parser, "DISTRIBUTION");
		}
		parser_accept(parser, "COLUMN");
		parser_accept(parser, "IF NOT EXISTS");
		grammar_column(parser);
	} while (parser_accept(parser, ","));
	if (!parser->claimed)
		return;

	statement->standard = parser_read_shadow(parser, start, parser->token.end, "ALTER TABLE x");
	castNode(AlterTableStmt, statement->standard)->relation = statement->table;
	foreach(cell, castNode(AlterTableStmt, statement->standard)->cmds)
		added = lappend(added, lfirst_node(AlterTableCmd, cell)->def);
	grammar_bind_columns(parser, added);
}

static void
table_action(Parser *parser)
{
	if (partition_action(parser))
		return;
	if (parser_claim(parser, "REBUILD"))
		parser->statement->kind = STATEMENT_REBUILD;
	else if (parser_at(parser, "ADD"))
		add_columns(parser);
	else if (parser_accept(parser, "MODIFY"))
	{
		parser->claimed |= parser_at_typo_of(parser, "DISTRIBUTION");
		parser_error(parser, "DISTRIBUTION");
	}
	else
		parser_error(parser, "ADD, MODIFY, DROP, SET, RESET or REBUILD");
}

static void
set_action(Parser *parser)
{
	if (parser_at(parser, "FRESHNESS"))
	{
		parser->statement->kind = STATEMENT_SET_FRESHNESS;
		grammar_freshness(parser);
	}
	else if (parser_at(parser, "REFRESH_MODE"))
	{
		parser->statement->kind = STATEMENT_SET_REFRESH_MODE;
		grammar_refresh_mode(parser);
	}
	else
		parser_error(parser, "FRESHNESS, REFRESH_MODE or a list of properties");
}

static void
materialized_action(Parser *parser)
{
	Statement *statement = parser->statement;

	if (parser_accept(parser, "SUSPEND"))
		statement->kind = STATEMENT_SUSPEND;
	else if (parser_accept(parser, "RESUME"))
	{
		statement->kind = STATEMENT_RESUME;
		if (parser_accept(parser, "WITH"))
			grammar_options(parser, true);
	}
	else if (parser_accept(parser, "REFRESH"))
	{
		statement->kind = STATEMENT_REFRESH;
		if (!parser_at_end(parser))
			grammar_labels(parser, false);
	}
	else if (parser_accept(parser, "SET"))
		set_action(parser);
	else if (parser_accept(parser, "RENAME"))
	{
		statement->kind = STATEMENT_RENAME;
		parser_expect(parser, "TO");
		statement->name = parser_name(parser, "the new name");
	}
	else if (parser_at(parser, "AS"))
	{
		statement->kind = STATEMENT_SET_QUERY;
		grammar_query(parser);
	}
	else if (parser_accept(parser, "ADD") || parser_accept(parser, "MODIFY") ||
			 parser_accept(parser, "DROP"))
		parser_error(parser, "DISTRIBUTION");
	else
		parser_error(parser,
					 "SUSPEND, RESUME, REFRESH, SET, RESET, ADD, MODIFY, DROP, AS or RENAME");
}

void
grammar_alter(Parser *parser)
{
	Statement *statement = parser->statement;
	bool only;

	if (parser_at(parser, "MATERIALIZED TABLE"))
		statement->materialized = parser_claim(parser, "MATERIALIZED");
	parser_expect(parser, "TABLE");
	statement->if_exists = parser_accept(parser, "IF EXISTS");
	only = parser_accept(parser, "ONLY");
	statement->table = parser_table_name(parser);
	statement->table->inh = !only;

	if ((!at_column_called_distribution(parser) && distribution_action(parser)) ||
		property_action(parser))
		return;
	if (statement->materialized)
		materialized_action(parser);
	else
		table_action(parser);
}
