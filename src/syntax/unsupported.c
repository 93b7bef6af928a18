/*
 * unsupported.c
 *	  The statements of U-SQL and Flink that can mean nothing here.
 *
 * PostgreSQL accepts no statement that opens in one of these ways.
 */
#include "postgres.h"

#include "syntax/parser.h"

#define REPLACE_HINT "Run DROP TABLE IF EXISTS and CREATE TABLE in one transaction."
#define CATALOG_HINT                                                                               \
	"A database stands for a catalog, and a schema for one of its databases. Use CREATE SCHEMA."
#define ASSEMBLY_HINT "Write the code as a function, with CREATE FUNCTION."
#define FOREIGN_HINT "Use CREATE SERVER and CREATE FOREIGN TABLE."
#define TEMPORARY_HINT "Leave out TEMPORARY. A worker cannot refresh a session's own table."
#define DATABASE_HINT                                                                              \
	"A schema stands for one of Flink's databases, and has no properties. Use CREATE SCHEMA and "  \
	"COMMENT ON SCHEMA."
#define DROP_DATABASE_HINT "A schema stands for one of Flink's databases. Use DROP SCHEMA."
#define VIEW_COMMENT_HINT "Leave it out, and use COMMENT ON VIEW."

static const struct
{
	const char *opening;
	const char *hint;
} unsupported[] = {
	{"CREATE EXTERNAL TABLE", FOREIGN_HINT},
	{"DROP EXTERNAL TABLE", "Use DROP FOREIGN TABLE."},
	{"CREATE DATA SOURCE", FOREIGN_HINT},
	{"DROP DATA SOURCE", "Use DROP SERVER."},
	{"CREATE OR REPLACE TABLE", REPLACE_HINT},
	{"CREATE OR REPLACE TEMPORARY TABLE", REPLACE_HINT},
	{"REPLACE TABLE", REPLACE_HINT},
	{"CREATE OR REPLACE MATERIALIZED TABLE", "Write CREATE OR ALTER MATERIALIZED TABLE."},
	{"CREATE OR ALTER TABLE", "Use CREATE TABLE IF NOT EXISTS, and ALTER TABLE."},
	{"CREATE TEMPORARY MATERIALIZED TABLE", TEMPORARY_HINT},
	{"DROP TEMPORARY MATERIALIZED TABLE", TEMPORARY_HINT},
	{"INSERT OVERWRITE", "Run TRUNCATE and INSERT in one transaction."},
	{"CREATE VIEW IF NOT EXISTS", "Write CREATE OR REPLACE VIEW."},
	{"CREATE TEMPORARY VIEW IF NOT EXISTS", "Write CREATE OR REPLACE TEMPORARY VIEW."},
	{"DROP TEMPORARY VIEW", "Write DROP VIEW, with pg_temp as the view's schema."},
	{"SHOW CURRENT CATALOG", "Use SELECT current_database()."},
	{"SHOW CURRENT DATABASE", "Use SELECT current_schema(), or current_database()."},
	{"SHOW CREATE VIEW", "Use pg_get_viewdef()."},
	{"CREATE CATALOG", CATALOG_HINT},
	{"ALTER CATALOG", CATALOG_HINT},
	{"DROP CATALOG", CATALOG_HINT},
	{"CREATE ASSEMBLY", ASSEMBLY_HINT},
	{"DROP ASSEMBLY", ASSEMBLY_HINT},
	{"REFERENCE ASSEMBLY", ASSEMBLY_HINT},
};

/* These are known by the clause that follows the object's name. */
static const struct
{
	const char *opening;
	const char *clause;
	const char *hint;
} unsupported_clauses[] = {
	{"CREATE DATABASE", "COMMENT", DATABASE_HINT},
	{"CREATE DATABASE", "WITH (", DATABASE_HINT},
	{"ALTER DATABASE", "SET (", DATABASE_HINT},
	{"DROP DATABASE", "CASCADE", DROP_DATABASE_HINT},
	{"DROP DATABASE", "RESTRICT", DROP_DATABASE_HINT},
	{"CREATE VIEW", "COMMENT", VIEW_COMMENT_HINT},
	{"CREATE TEMPORARY VIEW", "COMMENT", VIEW_COMMENT_HINT},
	{"ALTER VIEW", "AS", "Write CREATE OR REPLACE VIEW."},
};

/* Does the clause follow the opening and a name? Takes a copy of the parser, to look ahead. */
static bool
has_clause(Parser ahead, const char *opening, const char *clause)
{
	ahead.quiet_until = PG_INT32_MAX;
	if (!parser_accept(&ahead, opening))
		return false;
	if (!parser_accept(&ahead, "IF EXISTS"))
		parser_accept(&ahead, "IF NOT EXISTS");
	if (!parser_at_name(&ahead))
		return false;
	parser_table_name(&ahead);
	if (parser_at(&ahead, "("))
		parser_skip_group(&ahead);
	return parser_at(&ahead, clause);
}

/* Refuses the statement that begins at the current token, if it is one of them. */
void
unsupported_statement(Parser *parser)
{
	for (size_t i = 0; i < lengthof(unsupported); i++)
	{
		if (parser_at(parser, unsupported[i].opening))
			parser_refuse(parser, unsupported[i].opening, unsupported[i].hint);
	}
	for (size_t i = 0; i < lengthof(unsupported_clauses); i++)
	{
		const char *opening = unsupported_clauses[i].opening;
		const char *clause = unsupported_clauses[i].clause;
		const char *closing = strchr(clause, '(') != NULL ? "...)" : "";

		if (has_clause(*parser, opening, clause))
			parser_refuse(parser, psprintf("%s ... %s%s", opening, clause, closing),
						  unsupported_clauses[i].hint);
	}
}

/* Parses what follows INSERT as far as it takes to refuse a PARTITION clause. */
void
unsupported_insert(Parser *parser)
{
	parser_accept(parser, "INTO");
	parser_table_name(parser);
	if (parser_at(parser, "("))
		parser_skip_group(parser);
	if (parser_at(parser, "PARTITION ("))
		parser_refuse(parser, "INSERT ... PARTITION",
					  "Insert the partition keys as columns. Each row finds its partition.");
	parser_error(parser, "PARTITION");
}
