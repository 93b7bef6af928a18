/*
 * json.c
 *	  Build a tree from the events of PostgreSQL's JSON parser, and take values
 *	  from it with errors that say where.
 *
 * jsonb would not do: it drops a repeated key without a word, and its values do not
 * know their path.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/json.h"
#include "utils/jsonfuncs.h"

#include "compat.h"
#include "iceberg/json.h"

/* A type takes up to three levels, so this leaves the limit on types to speak first. */
#define MAX_JSON_DEPTH 200

typedef struct JsonBuilder
{
	Json *root;
	Json *open; /* the array or object that is being filled */
	char *key;
	int depth;
} JsonBuilder;

static Json *
add_value(JsonBuilder *builder, JsonKind kind)
{
	Json *json = palloc0(sizeof(Json));

	CHECK_FOR_INTERRUPTS();
	json->kind = kind;
	json->parent = builder->open;
	json->key = builder->key;
	builder->key = NULL;
	if (json->parent == NULL)
		builder->root = json;
	else
	{
		json->position = list_length(json->parent->members);
		json->parent->members = lappend(json->parent->members, json);
	}
	return json;
}

static void
open_container(JsonBuilder *builder, JsonKind kind)
{
	builder->open = add_value(builder, kind);
	if (++builder->depth > MAX_JSON_DEPTH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the JSON is nested more than %d deep", MAX_JSON_DEPTH));
}

static CompatJsonResult
on_object(void *builder)
{
	open_container(builder, KIND_OBJECT);
	compat_json_continue();
}

static CompatJsonResult
on_array(void *builder)
{
	open_container(builder, KIND_ARRAY);
	compat_json_continue();
}

static CompatJsonResult
on_end(void *state)
{
	JsonBuilder *builder = state;

	builder->open = builder->open->parent;
	builder->depth--;
	compat_json_continue();
}

static CompatJsonResult
on_key(void *builder, char *key, bool isnull)
{
	((JsonBuilder *) builder)->key = key;
	compat_json_continue();
}

static CompatJsonResult
on_scalar(void *builder, char *token, JsonTokenType type)
{
	JsonKind kind = type == JSON_TOKEN_STRING	? KIND_STRING
					: type == JSON_TOKEN_NUMBER ? KIND_NUMBER
					: type == JSON_TOKEN_NULL	? KIND_NULL
												: KIND_BOOLEAN;

	add_value(builder, kind)->text = token;
	compat_json_continue();
}

/*
 * For PG_CATCH: adds the value's path to the message of an error that PostgreSQL
 * raised about it.
 */
void
json_rethrow_at(const Json *json, const char *subject, MemoryContext caller)
{
	ErrorData *error;

	MemoryContextSwitchTo(caller);
	error = CopyErrorData();
	FlushErrorState();
	if (error->sqlerrcode != ERRCODE_QUERY_CANCELED)
		error->message = psprintf("%s%s at %s", error->message, subject, json_path(json));
	ReThrowError(error);
}

Json *
json_parse(const char *text)
{
	MemoryContext caller = CurrentMemoryContext;
	JsonBuilder *builder = palloc0(sizeof(JsonBuilder));
	JsonSemAction actions = {
		.semstate = builder,
		.object_start = on_object,
		.object_end = on_end,
		.array_start = on_array,
		.array_end = on_end,
		.object_field_start = on_key,
		.scalar = on_scalar,
	};

	PG_TRY();
	{
		pg_parse_json_or_ereport(compat_json_lexer(unconstify(char *, text)), &actions);
	}
	PG_CATCH();
	{
		json_rethrow_at(builder->open != NULL ? builder->open : &(Json){0}, "", caller);
	}
	PG_END_TRY();
	return builder->root;
}

static bool
is_plain_key(const char *key)
{
	for (const char *c = key; *c != '\0'; c++)
	{
		if (IS_HIGHBIT_SET(*c) || (!isalnum((unsigned char) *c) && *c != '-' && *c != '_'))
			return false;
	}
	return key[0] != '\0';
}

static void
append_path(StringInfo path, const Json *json)
{
	if (json->parent == NULL)
	{
		appendStringInfoChar(path, '$');
		return;
	}
	append_path(path, json->parent);
	if (json->key == NULL)
		appendStringInfo(path, "[%d]", json->position);
	else if (is_plain_key(json->key))
		appendStringInfo(path, ".%s", json->key);
	else
	{
		appendStringInfoChar(path, '.');
		escape_json(path, json->key);
	}
}

/* Returns a value's path, as in $.iceberg.schema.fields[0].id */
char *
json_path(const Json *json)
{
	StringInfoData path;

	initStringInfo(&path);
	append_path(&path, json);
	return path.data;
}

void
json_append(StringInfo out, const Json *json)
{
	ListCell *cell;

	if (json->kind == KIND_STRING)
		escape_json(out, json->text);
	else if (json->text != NULL)
		appendStringInfoString(out, json->text);
	else
	{
		appendStringInfoChar(out, json->kind == KIND_ARRAY ? '[' : '{');
		foreach(cell, json->members)
		{
			const Json *member = lfirst(cell);

			if (member->position > 0)
				appendStringInfoChar(out, ',');
			if (member->key != NULL)
			{
				escape_json(out, member->key);
				appendStringInfoChar(out, ':');
			}
			json_append(out, member);
		}
		appendStringInfoChar(out, json->kind == KIND_ARRAY ? ']' : '}');
	}
}

Json *
json_expect(Json *json, JsonKind kind)
{
	static const char *const names[] = {
		[KIND_NULL] = "null",		[KIND_BOOLEAN] = "a boolean", [KIND_NUMBER] = "a number",
		[KIND_STRING] = "a string", [KIND_ARRAY] = "an array",	  [KIND_OBJECT] = "an object",
	};

	if (json->kind != kind)
		json_invalid(json, "expected %s but found %s", names[kind], names[json->kind]);
	return json;
}

/* Is "given" the key in camel case, as "sourceId" is for "source-id"? */
static bool
is_camel_case_of(const char *given, const char *key)
{
	for (; *key != '\0'; key++, given++)
	{
		if (*given != (*key == '-' ? (char) pg_ascii_toupper(*++key) : *key))
			return false;
	}
	return *given == '\0';
}

/* Returns the value under a key, in either of its spellings. NULL if it is missing or null. */
Json *
json_find(Json *object, const char *key)
{
	Json *found = NULL;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach(cell, json_expect(object, KIND_OBJECT)->members)
	{
		Json *member = lfirst(cell);

		if (strcmp(member->key, key) != 0 && !is_camel_case_of(member->key, key))
			continue;
		if (found != NULL)
			json_invalid(member, "key \"%s\" is given more than once", found->key);
		found = member;
		found->asked_for = true;
	}
	return found != NULL && found->kind != KIND_NULL ? found : NULL;
}

Json *
json_require(Json *object, const char *key)
{
	Json *found = json_find(object, key);

	if (found == NULL)
		json_invalid(object, "key \"%s\" is missing", key);
	return found;
}

/* Returns the members that json_find has not been asked for. */
List *
json_unasked(const Json *object)
{
	List *members = NIL;
	ListCell *cell;

	foreach(cell, object->members)
	{
		if (!((Json *) lfirst(cell))->asked_for)
			members = lappend(members, lfirst(cell));
	}
	return members;
}

char *
json_string(Json *json)
{
	return json_expect(json, KIND_STRING)->text;
}

List *
json_array(Json *json)
{
	return json_expect(json, KIND_ARRAY)->members;
}

/* Returns the boolean under a key. A missing flag is false. */
bool
json_flag(Json *object, const char *key)
{
	Json *flag = json_find(object, key);

	return flag != NULL && strcmp(json_expect(flag, KIND_BOOLEAN)->text, "true") == 0;
}

int
json_integer(Json *json, int minimum, int maximum)
{
	char *rest;
	long long value = strtoll(json_expect(json, KIND_NUMBER)->text, &rest, 10);

	if (*rest != '\0' || value < minimum || value > maximum)
		json_invalid(json, "expected a whole number from %d to %d", minimum, maximum);
	return (int) value;
}
