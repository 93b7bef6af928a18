/*
 * writer.c
 *	  Write a table's metadata as a create-table request. Inside its parts, the
 *	  keys are spelt as in Iceberg's specification.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "utils/json.h"

#include "iceberg/metadata.h"

static void write_type(StringInfo out, const Field *field);

/* Writes the comma that is due, unless an array or an object has just been opened. */
static void
separate(StringInfo out)
{
	if (out->data[out->len - 1] != '[' && out->data[out->len - 1] != '{')
		appendStringInfoChar(out, ',');
}

static void
write_key(StringInfo out, const char *key)
{
	separate(out);
	escape_json(out, key);
	appendStringInfoChar(out, ':');
}

/* Writes a key and a string, or nothing if the string is NULL. */
static void
write_string(StringInfo out, const char *key, const char *value)
{
	if (value == NULL)
		return;
	write_key(out, key);
	escape_json(out, value);
}

/* Writes a key and an id, or nothing for NO_ID. */
static void
write_id(StringInfo out, const char *key, int id)
{
	if (id == NO_ID)
		return;
	write_key(out, key);
	appendStringInfo(out, "%d", id);
}

/* Writes a key and a JSON value, or nothing if the value is NULL. */
static void
write_json(StringInfo out, const char *key, const Json *value)
{
	if (value == NULL)
		return;
	write_key(out, key);
	json_append(out, value);
}

static void
write_flag(StringInfo out, const char *key, bool value)
{
	write_key(out, key);
	appendStringInfoString(out, value ? "true" : "false");
}

/* Opens an array or an object: under a key, or as an item if that is NULL. */
static void
open_with(StringInfo out, const char *key, char bracket)
{
	if (key != NULL)
		write_key(out, key);
	else
		separate(out);
	appendStringInfoChar(out, bracket);
}

static void
write_fields(StringInfo out, List *fields)
{
	ListCell *cell;

	open_with(out, "fields", '[');
	foreach(cell, fields)
	{
		const Field *field = lfirst(cell);

		open_with(out, NULL, '{');
		write_id(out, "id", field->id);
		write_string(out, "name", field->name);
		write_flag(out, "required", field->required);
		write_key(out, "type");
		write_type(out, field);
		write_string(out, "doc", field->doc);
		write_json(out, "initial-default", field->initial_default);
		write_json(out, "write-default", field->write_default);
		appendStringInfoChar(out, '}');
	}
	appendStringInfoChar(out, ']');
}

static void
write_member(StringInfo out, const char *role, const Field *member)
{
	write_id(out, psprintf("%s-id", role), member->id);
	if (strcmp(role, "key") != 0)
		write_flag(out, psprintf("%s-required", role), member->required);
	write_key(out, role);
	write_type(out, member);
}

static void
write_type(StringInfo out, const Field *field)
{
	if (field->kind == TYPE_SCALAR)
	{
		escape_json(out, metadata_type_name(field));
		return;
	}
	appendStringInfoChar(out, '{');
	write_string(out, "type", metadata_type_name(field));
	if (field->kind == TYPE_STRUCT)
		write_fields(out, field->members);
	else
		write_member(out, field->kind == TYPE_LIST ? "element" : "key", linitial(field->members));
	if (field->kind == TYPE_MAP)
		write_member(out, "value", lsecond(field->members));
	appendStringInfoChar(out, '}');
}

static void
write_schema(StringInfo out, const Metadata *metadata)
{
	ListCell *cell;

	open_with(out, "schemaV2", '{');
	write_string(out, "type", "struct");
	write_id(out, "schema-id", metadata->schema_id);
	write_fields(out, metadata->schema->members);
	if (metadata->lists_identifiers || metadata->identifiers != NIL)
	{
		open_with(out, "identifier-field-ids", '[');
		foreach(cell, metadata->identifiers)
		{
			separate(out);
			appendStringInfo(out, "%d", ((Field *) lfirst(cell))->id);
		}
		appendStringInfoChar(out, ']');
	}
	appendStringInfoChar(out, '}');
}

/* Writes a partition spec or a sort order. */
static void
write_terms(StringInfo out, const char *key, const char *id_key, int id, List *terms)
{
	ListCell *cell;

	if (id == NO_ID)
		return;
	open_with(out, key, '{');
	write_id(out, id_key, id);
	open_with(out, "fields", '[');
	foreach(cell, terms)
	{
		const IcebergTerm *term = lfirst(cell);

		open_with(out, NULL, '{');
		write_id(out, "source-id", term->source->id);
		write_string(out, "transform", metadata_transform_text(term));
		if (term->name != NULL)
		{
			write_id(out, "field-id", term->id);
			write_string(out, "name", term->name);
		}
		else
		{
			write_string(out, "direction", term->descending ? "desc" : "asc");
			write_string(out, "null-order", term->nulls_first ? "nulls-first" : "nulls-last");
		}
		appendStringInfoChar(out, '}');
	}
	appendStringInfoString(out, "]}");
}

/* Returns the metadata as the JSON of a create-table request. */
char *
writer_write(const Metadata *metadata)
{
	StringInfoData out;
	ListCell *cell;

	initStringInfo(&out);
	appendStringInfoString(&out, "{\"iceberg\":{");
	write_schema(&out, metadata);
	write_terms(&out, "partitionSpec", "spec-id", metadata->spec_id, metadata->spec);
	write_terms(&out, "writeOrder", "order-id", metadata->order_id, metadata->order);
	if (metadata->lists_properties || metadata->properties != NIL)
	{
		open_with(&out, "properties", '{');
		foreach(cell, metadata->properties)
			write_string(&out, lfirst_node(DefElem, cell)->defname, defGetString(lfirst(cell)));
		appendStringInfoChar(&out, '}');
	}
	appendStringInfoString(&out, "}}");
	return out.data;
}
