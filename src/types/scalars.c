/*
 * scalars.c
 *	  U-SQL's and Flink's names for scalar types. They apply only where no type
 *	  of that name exists.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "nodes/makefuncs.h"

#include "syntax/lexer.h"
#include "types/scalars.h"
#include "util/sql.h"

#define ULONG_DIGITS 20

static const TypeAlias aliases[] = {
	{"string", "text", NULL, NULL},
	{"bytes", "bytea", NULL, NULL},
	{"binary", "bytea", NULL, NULL},
	{"sbyte", "int2", "-128", "127"},
	{"tinyint", "int2", "-128", "127"},
	{"byte", "int2", "0", "255"},
	{"short", "int2", NULL, NULL},
	{"ushort", "int4", "0", "65535"},
	{"uint", "int8", "0", "4294967295"},
	{"long", "int8", NULL, NULL},
	{"ulong", "numeric", "0", "18446744073709551615"},
	{"double", "float8", NULL, NULL},
	{"datetime", "timestamp", NULL, NULL},
	{"timestamp_ltz", "timestamptz", NULL, NULL},
	{"guid", "uuid", NULL, NULL},
};

/* Returns the alias that is spelt like the type, whether or not such a type exists. */
const TypeAlias *
scalars_spelling(const TypeName *type)
{
	for (size_t i = 0; list_length(type->names) == 1 && i < lengthof(aliases); i++)
	{
		if (strcmp(strVal(linitial(type->names)), aliases[i].name) == 0)
			return &aliases[i];
	}
	return NULL;
}

/*
 * Returns the alias that the name stands for; NULL if there is none, or a real type has
 * the name.
 */
const TypeAlias *
scalars_alias(const TypeName *type)
{
	const TypeAlias *alias = scalars_spelling(type);

	return alias != NULL && !OidIsValid(TypenameGetTypid(alias->name)) ? alias : NULL;
}

/* Returns the n of Flink's BINARY(n), which is Iceberg's fixed[n]; 0 for any other type. */
int
scalars_fixed_length(const TypeName *type)
{
	const TypeAlias *alias = list_length(type->typmods) == 1 ? scalars_spelling(type) : NULL;
	const A_Const *length = alias != NULL ? linitial(type->typmods) : NULL;

	if (length == NULL || strcmp(alias->name, "binary") != 0 || !IsA(length, A_Const) ||
		!IsA(&length->val, Integer))
		return 0;
	return Max(length->val.ival.ival, 0);
}

static List *
modifier(int value)
{
	A_Const *constant = makeNode(A_Const);

	constant->val.ival = *makeInteger(value);
	constant->location = -1;
	return list_make1(constant);
}

TypeName *
scalars_fixed_binary(int length)
{
	TypeName *type = makeTypeName("binary");

	type->typmods = modifier(length);
	return type;
}

static List *
built_in(const char *name)
{
	return list_make2(makeString("pg_catalog"), makeString(pstrdup(name)));
}

/*
 * Was the type written as "float", without a precision? The parser has turned a bare
 * "float" into float8, so look at the text.
 */
static bool
is_bare_float(const TypeName *type)
{
	Token word;

	if (type->location < 0 || sql_source == NULL)
		return false;
	word = lexer_next(sql_source, type->location);
	return word.end - word.start == 5 && pg_strncasecmp(sql_source + word.start, "float", 5) == 0 &&
		   sql_source[lexer_next(sql_source, word.end).start] != '(';
}

/* Returns PostgreSQL's type, and sets *alias if its range or its length needs a check. */
TypeName *
scalars_translate(const TypeName *type, const TypeAlias **alias, bool usql)
{
	const TypeAlias *found = scalars_alias(type);
	TypeName *result = copyObjectImpl(type);

	*alias = NULL;
	if (found == NULL)
	{
		if (usql && is_bare_float(type))
			result->names = built_in("float4");
	}
	else if (strcmp(found->name, "byte") == 0 && type->arrayBounds != NIL)
	{
		result->names = built_in("bytea");
		result->arrayBounds = list_delete_last(result->arrayBounds);
	}
	else if (scalars_fixed_length(type) > 0)
	{
		result->names = built_in(found->type);
		result->typmods = NIL;
		*alias = found;
	}
	else
	{
		result->names = built_in(found->type);
		if (strcmp(found->type, "numeric") == 0 && result->typmods == NIL)
			result->typmods = modifier(ULONG_DIGITS);
		*alias = found->minimum != NULL ? found : NULL;
	}
	return result;
}
