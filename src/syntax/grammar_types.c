/*
 * grammar_types.c
 *	  Nested types: ARRAY<T>, MAP<K, V>, ROW<name T, ...> and U-SQL's
 *	  spellings of the first two. PostgreSQL reads the scalar types inside.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "syntax/core_parser.h"
#include "syntax/parser.h"

static const struct
{
	const char *opening;
	TypeKind kind;
} spellings[] = {
	{"ARRAY <", TYPE_LIST}, {"SQL . ARRAY <", TYPE_LIST}, {"SqlArray <", TYPE_LIST},
	{"MAP <", TYPE_MAP},	{"SQL . MAP <", TYPE_MAP},	  {"SqlMap <", TYPE_MAP},
	{"ROW <", TYPE_STRUCT},
};

static NestedType *any_type(Parser *parser, int depth);

bool
grammar_at_nested_type(const Parser *parser)
{
	for (size_t i = 0; i < lengthof(spellings); i++)
	{
		if (parser_at(parser, spellings[i].opening))
			return true;
	}
	return false;
}

static bool
at_end_of_scalar(const Parser *parser)
{
	return parser_at_end(parser) || parser->token.kind == TOKEN_STRING || parser_at(parser, ",") ||
		   parser_at(parser, ">") || parser_at(parser, ")") || parser_at(parser, "?") ||
		   parser_at(parser, "NOT") || parser_at(parser, "NULL");
}

static TypeName *
scalar_type(Parser *parser)
{
	int start = parser->token.start;
	TypeName *type;

	if (at_end_of_scalar(parser))
		parser_error(parser, "a type");
	while (!at_end_of_scalar(parser))
		parser_skip_group(parser);

	type =
		linitial(core_parser_parse_quietly(pnstrdup(parser->text + start, parser->consumed - start),
										   RAW_PARSE_TYPE_NAME, parser->text, start));
	type->location = start;
	return type;
}

/* Parses type [? | NULL | NOT NULL] */
static NestedType *
member(Parser *parser, int depth)
{
	NestedType *type = any_type(parser, depth + 1);

	if (parser_accept(parser, "?"))
	{
		type->nullability = NULLABILITY_NULLABLE;
		parser->statement->usql = true;
	}
	else if (parser_accept(parser, "NULL"))
		type->nullability = NULLABILITY_NULLABLE;
	else if (parser_accept(parser, "NOT NULL"))
		type->nullability = NULLABILITY_REQUIRED;
	return type;
}

/* Parses [name type ['description'], ...] */
static List *
fields(Parser *parser, int depth)
{
	List *members = NIL;

	if (parser_at(parser, ">"))
		return NIL;
	do
	{
		char *name = parser_name(parser, "a field name");
		NestedType *field = member(parser, depth);

		field->name = name;
		if (parser->token.kind == TOKEN_STRING)
			field->comment = parser_string(parser, "a description");
		if (list_length(members) == MaxHeapAttributeNumber)
			ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
					errmsg("a ROW can have at most %d fields", MaxHeapAttributeNumber),
					parser_cursor(parser, field->location));
		members = lappend(members, field);
	} while (parser_accept(parser, ","));
	return members;
}

static NestedType *
any_type(Parser *parser, int depth)
{
	NestedType *type = palloc0(sizeof(NestedType));

	type->location = parser->token.start;
	for (size_t i = 0; i < lengthof(spellings) && type->kind == TYPE_SCALAR; i++)
	{
		if (parser_claim(parser, spellings[i].opening))
			type->kind = spellings[i].kind;
	}
	if (type->kind == TYPE_SCALAR)
	{
		type->scalar = scalar_type(parser);
		type->spelling = pnstrdup(parser->text + type->location, parser->consumed - type->location);
		return type;
	}

	if (depth >= MAX_TYPE_DEPTH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("types can be nested at most %d deep", MAX_TYPE_DEPTH),
				parser_cursor(parser, type->location));
	if (type->kind == TYPE_STRUCT)
		type->members = fields(parser, depth);
	else
		type->members = list_make1(member(parser, depth));
	if (type->kind == TYPE_MAP)
	{
		parser_expect(parser, ",");
		type->members = lappend(type->members, member(parser, depth));
	}
	parser_expect(parser, ">");
	return type;
}

NestedType *
grammar_type(Parser *parser)
{
	return any_type(parser, 0);
}
