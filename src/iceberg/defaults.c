/*
 * defaults.c
 *	  Default values, between Iceberg's JSON encoding and PostgreSQL's literals.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "regex/regex.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "distribution/scheme/iceberg_hash.h"
#include "iceberg/metadata.h"
#include "util/scope.h"
#include "util/sql.h"

/* A few bytes of JSON can stand for a whole struct, each field with a default of its own. */
#define MAX_LITERAL_MB 1

static char *nested_literal(const Field *field, Json *value, bool in_map);

static bool
fits_pattern(const Primitive *primitive, char *text)
{
	return primitive->pattern == NULL ||
		   RE_compile_and_execute(cstring_to_text(primitive->pattern), text, (int) strlen(text),
								  REG_ADVANCED, C_COLLATION_OID, 0, NULL);
}

static Datum
input(const char *literal, Oid type, int32 typmod)
{
	Oid function;
	Oid parameter;

	getTypeInputInfo(type, &function, &parameter);
	return OidInputFunctionCall(function, unconstify(char *, literal), parameter, typmod);
}

/* Reads the literal that stands for a JSON value. An error gets the value's path. */
static Datum
input_at(const Json *value, const char *literal, Oid type, int32 typmod)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile Datum datum = 0;

	PG_TRY();
	{
		datum = input(literal, type, typmod);
	}
	PG_CATCH();
	{
		json_rethrow_at(value, "", caller);
	}
	PG_END_TRY();
	return datum;
}

/* Checks the default of a primitive field, and returns it as a PostgreSQL literal. */
static char *
primitive_literal(const Field *field, Json *value)
{
	const Primitive *primitive = field->primitive;
	char *text = json_expect(value, primitive->encoding)->text;
	char *literal = primitive->type == BYTEAOID ? psprintf("\\x%s", text) : text;
	bool fits = true;
	Datum datum;

	if (!fits_pattern(primitive, text))
		json_invalid(value, "expected a default of type %s, such as %s,", primitive->name,
					 primitive->example);
	datum = input_at(value, literal, primitive->type, -1);
	if (primitive->type == NUMERICOID)
		fits = DatumGetBool(
			DirectFunctionCall2(numeric_eq, datum,
								input_at(value, literal, NUMERICOID,
										 iceberg_hash_decimal_typmod(field->size, field->scale))));
	else if (field->size > 0)
		fits = strlen(text) == 2 * (size_t) field->size;
	if (!fits)
		json_invalid(value, "the default does not fit type %s", metadata_type_name(field));
	return literal;
}

/* Returns the text of any value; NULL for a null. In a map, lists and structs are JSON too. */
static char *
literal_of(const Field *field, Json *value, bool in_map)
{
	CHECK_FOR_INTERRUPTS();
	if (value->kind == KIND_NULL && field->required)
		json_invalid(value, "the default of a required field cannot be null");
	if (value->kind == KIND_NULL)
		return NULL;
	return field->kind == TYPE_SCALAR ? primitive_literal(field, value)
									  : nested_literal(field, value, in_map);
}

static void
append_member(StringInfo out, const Field *member, Json *value, bool as_json, const char *null)
{
	const char *text = value != NULL ? literal_of(member, value, as_json) : NULL;

	if (text == NULL)
		appendStringInfoString(out, as_json ? "null" : null);
	else if (as_json && member->kind == TYPE_SCALAR && value->kind == KIND_STRING &&
			 member->primitive->type != NUMERICOID)
		escape_json(out, text);
	else if (as_json)
		appendStringInfoString(out, text);
	else
	{
		appendStringInfoChar(out, '"');
		for (const char *c = text; *c != '\0'; c++)
		{
			if (*c == '"' || *c == '\\')
				appendStringInfoChar(out, '\\');
			appendStringInfoChar(out, *c);
		}
		appendStringInfoChar(out, '"');
	}

	/* Each level of quoting doubles the backslashes of those inside it. */
	if (out->len > MAX_LITERAL_MB * 1024 * 1024)
		json_fail(ERRCODE_PROGRAM_LIMIT_EXCEEDED, value != NULL ? value : member->json,
				  "the default takes more than %d MB as an SQL literal", MAX_LITERAL_MB);
}

static void
append_list(StringInfo out, const Field *list, Json *value, bool in_map)
{
	ListCell *cell;

	appendStringInfoChar(out, in_map ? '[' : '{');
	foreach(cell, json_array(value))
	{
		if (foreach_current_index(cell) > 0)
			appendStringInfoChar(out, ',');
		append_member(out, linitial(list->members), lfirst(cell), in_map, "NULL");
	}
	appendStringInfoChar(out, in_map ? ']' : '}');
}

static void
append_map(StringInfo out, const Field *map, Json *value)
{
	List *keys = json_array(json_require(value, "keys"));
	List *values = json_array(json_require(value, "values"));

	if (list_length(keys) != list_length(values))
		json_invalid(value, "\"keys\" and \"values\" differ in length");
	appendStringInfoChar(out, '{');
	for (int i = 0; i < list_length(keys); i++)
	{
		if (i > 0)
			appendStringInfoChar(out, ',');
		escape_json(out, literal_of(linitial(map->members), list_nth(keys, i), true));
		appendStringInfoChar(out, ':');
		append_member(out, lsecond(map->members), list_nth(values, i), true, NULL);
	}
	appendStringInfoChar(out, '}');
}

/*
 * Appends a struct's default. The value is keyed by id. A member that it leaves out has
 * its own default.
 */
static void
append_struct(StringInfo out, const Field *field, Json *value, bool in_map)
{
	ListCell *cell;

	if (list_length(json_expect(value, KIND_OBJECT)->members) > MaxHeapAttributeNumber)
		json_fail(ERRCODE_TOO_MANY_COLUMNS, value, "the default has more than %d fields",
				  MaxHeapAttributeNumber);
	appendStringInfoChar(out, in_map ? '{' : '(');
	foreach(cell, field->members)
	{
		const Field *member = lfirst(cell);
		Json *given = json_find(value, psprintf("%d", member->id));

		if (given == NULL)
			given = member->write_default;
		if (given == NULL && member->required)
			json_invalid(value, "the default lacks required field \"%s\"", member->name);
		if (foreach_current_index(cell) > 0)
			appendStringInfoChar(out, ',');
		if (in_map)
		{
			escape_json(out, member->name);
			appendStringInfoChar(out, ':');
		}
		append_member(out, member, given, in_map, "");
	}
	appendStringInfoChar(out, in_map ? '}' : ')');
	if (json_unasked(value) != NIL)
		json_invalid(linitial(json_unasked(value)), "the struct has no field of this id");
}

static char *
nested_literal(const Field *field, Json *value, bool in_map)
{
	StringInfoData out;

	initStringInfo(&out);
	if (field->kind == TYPE_LIST)
		append_list(&out, field, value, in_map);
	else if (field->kind == TYPE_MAP)
		append_map(&out, field, value);
	else
		append_struct(&out, field, value, in_map);
	return out.data;
}

/* Checks a default, and returns it as input for the field's PostgreSQL type. */
char *
defaults_literal(const Field *field, Json *value)
{
	return literal_of(field, value, false);
}

/*
 * Returns a constant in Iceberg's JSON encoding, or NULL if Iceberg has no such value.
 * Call under scope_enter_portable().
 */
static Json *
encode_primitive(const Primitive *primitive, const Const *constant)
{
	Json *json = palloc0(sizeof(Json));
	char *text = sql_value_text(constant->constvalue, constant->consttype);

	if (primitive->type == BOOLOID)
		text = DatumGetBool(constant->constvalue) ? "true" : "false";
	else if (primitive->type == BYTEAOID)
		text += strlen("\\x");
	else if (primitive->type == TIMESTAMPOID || primitive->type == TIMESTAMPTZOID)
	{
		if (strchr(text, ' ') != NULL)
			*strchr(text, ' ') = 'T';
		if (primitive->type == TIMESTAMPTZOID)
			text = psprintf("%s:00", text);
	}
	json->kind = primitive->encoding;
	json->text = text;
	return json->kind != KIND_NULL && fits_pattern(primitive, text) ? json : NULL;
}

typedef struct ColumnDefault
{
	Relation table;
	const Field *column;
	AttrNumber attnum;
	Json *result;
} ColumnDefault;

/* Is the constant still the default that the column was made with? */
static bool
is_unchanged(const Field *column, const Const *constant)
{
	const Field *before = column->predecessor;
	Oid type = constant->consttype;

	if (before == NULL || before->write_default == NULL || before->kind != column->kind ||
		strcmp(metadata_type_name(before), metadata_type_name(column)) != 0)
		return false;
	return strcmp(sql_value_text(input(defaults_literal(before, before->write_default), type,
									   constant->consttypmod),
								 type),
				  sql_value_text(constant->constvalue, type)) == 0;
}

/*
 * Folds a column's default to a constant, and encodes it. Folding may call the owner's
 * functions, so it is done as the owner.
 */
static void
find_default(void *argument)
{
	ColumnDefault *task = argument;
	const Field *column = task->column;
	Scope owner = scope_enter_as(task->table->rd_rel->relowner);
	Scope portable = scope_enter_portable();
	Const *constant;

	scope_set("bytea_output", "hex");
	constant =
		(Const *) eval_const_expressions(NULL, build_column_default(task->table, task->attnum));
	if (constant != NULL && IsA(constant, Const) && !constant->constisnull)
	{
		if (is_unchanged(column, constant))
			task->result = column->predecessor->write_default;
		else if (column->kind == TYPE_SCALAR)
			task->result = encode_primitive(column->primitive, constant);
	}
	scope_leave(portable);
	scope_leave(owner);
}

/*
 * Is the error a cancel, a lock failure or a lack of resources? Such an error says
 * nothing about the default.
 */
static bool
is_interruption(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_OPERATOR_INTERVENTION ||
		   category == ERRCODE_INSUFFICIENT_RESOURCES || category == ERRCODE_TRANSACTION_ROLLBACK ||
		   error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}

/*
 * Returns a column's write-default: the one that came in, if the column still has it,
 * or else a constant of a primitive type. NULL for any other default, and for one that
 * fails to give a value.
 */
Json *
defaults_of_column(Relation table, const Field *column)
{
	ColumnDefault task = {table, column, get_attnum(RelationGetRelid(table), column->name), NULL};
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), task.attnum - 1);
	ErrorData *error;

	if (!attribute->atthasdef || attribute->attgenerated != '\0')
		return NULL;
	error = scope_try(find_default, &task);
	if (error != NULL && is_interruption(error))
		ReThrowError(error);
	return task.result;
}
