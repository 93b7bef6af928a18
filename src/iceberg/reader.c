/*
 * reader.c
 *	  Read a create-table request, a bare schema or a table-metadata file, and
 *	  hold it to Iceberg's rules. Nothing here touches a catalog.
 *
 * Keys are asked for in Iceberg's spelling; json_find also takes the camel case
 * of the cloud services. One that nothing has asked for draws a notice.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "parser/scansup.h"

#include "iceberg/metadata.h"

#define MAX_FORMAT_VERSION 3
#define MAX_KEY_NOTICES 20
#define MAX_LIST_ITEMS 1000 /* properties, partition fields or sort fields */

/* What a table-metadata file has besides the table's definition. */
static const char *const other_file_keys[] = {
	"current-snapshot-id",
	"encryption-keys",
	"last-sequence-number",
	"last-updated-ms",
	"location",
	"metadata-log",
	"next-row-id",
	"partition-spec",
	"partition-statistics",
	"refs",
	"schema",
	"snapshot-log",
	"snapshots",
	"statistics",
	"table-uuid",
};

void
reader_note_unknown_keys(Reader *reader, const Json *object)
{
	ListCell *cell;

	foreach(cell, json_unasked(object))
	{
		const Json *member = lfirst(cell);

		if (++reader->unknown_keys <= MAX_KEY_NOTICES)
			ereport(NOTICE,
					errmsg("ignoring unknown key \"%s\" at %s", member->key, json_path(member)));
	}
}

static const char *
skip_spaces(const char *text)
{
	while (scanner_isspace(*text))
		text++;
	return text;
}

/*
 * Takes apart the likes of "DECIMAL(9, 2)" and "bucket[16]", and returns the
 * name in lower case. Sets *count to -1 unless the name is followed by nothing,
 * or by one or two numbers in the given pair of brackets.
 */
char *
reader_split_name(Json *json, const char *brackets, int *numbers, int *count)
{
	const char *start = skip_spaces(json_string(json));
	size_t length = strcspn(start, "([ \t\r\n");
	const char *next = skip_spaces(start + length);
	char *name = pnstrdup(start, length);
	int found = 0;

	for (char *c = name; *c != '\0'; c++)
		*c = (char) pg_ascii_tolower(*c);
	while (found < 2 && *next == (found == 0 ? brackets[0] : ','))
	{
		char *end;
		long long number = strtoll(next + 1, &end, 10);

		if (end == next + 1 || number < 0 || number > PG_INT32_MAX)
			break;
		numbers[found++] = (int) number;
		next = skip_spaces(end);
	}
	if (found > 0)
		*count = *next == brackets[1] && *skip_spaces(next + 1) == '\0' ? found : -1;
	else
		*count = *next == '\0' ? 0 : -1;
	return name;
}

static List *
limited_members(const Json *json)
{
	if (list_length(json->members) > MAX_LIST_ITEMS)
		json_fail(ERRCODE_PROGRAM_LIMIT_EXCEEDED, json, "there are more than %d items",
				  MAX_LIST_ITEMS);
	return json->members;
}

static void
read_transform(IcebergTerm *term, Json *json)
{
	int numbers[2] = {0};
	int count;
	const char *name = reader_split_name(json, "[]", numbers, &count);

	for (term->kind = TERM_IDENTITY; term->kind <= TERM_VOID; term->kind++)
	{
		bool has_width = term->kind == TERM_BUCKET || term->kind == TERM_TRUNCATE;

		term->width = numbers[0];
		if (strcmp(name, metadata_term_name(term->kind)) == 0 &&
			(has_width ? count == 1 && term->width > 0 : count == 0))
			return;
	}
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("unrecognized transform \"%s\" at %s", json->text, json_path(json)),
		errhint(
			"The transforms are identity, bucket[N], truncate[W], year, month, day, hour and void, with N and W above 0."));
}

/*
 * Returns the id of a term's source. Version 3 may give the source as a list, but has
 * no transform of several.
 */
static Json *
source_id(Json *json, const char *subject)
{
	Json *several = json_find(json, "source-ids");

	if (several == NULL)
		return json_require(json, "source-id");
	if (list_length(json_array(several)) != 1)
		json_fail(ERRCODE_FEATURE_NOT_SUPPORTED, several, "%s must have exactly one source",
				  subject);
	return linitial(several->members);
}

/*
 * Returns a placeholder, which is in no schema, for the dropped source of a void
 * transform. Such a transform outlives its column.
 */
static Field *
dropped_field(Metadata *metadata, Json *id)
{
	Field *field = metadata_add_field(NULL, "");

	field->kind = TYPE_STRUCT;
	field->id = json_integer(id, 0, MAX_FIELD_ID);
	metadata->last_field_id = Max(metadata->last_field_id, field->id);
	return field;
}

static IcebergTerm *
read_term(const Reader *reader, Json *json, const char *subject)
{
	IcebergTerm *term = palloc0(sizeof(IcebergTerm));
	Json *id = source_id(json, subject);
	Json *transform = json_require(json, "transform");

	term->json = json;
	term->source = reader_find_field(reader, id);
	read_transform(term, transform);
	if (term->source == NULL && term->kind == TERM_VOID)
		term->source = dropped_field(reader->metadata, id);
	if (term->source == NULL)
		json_invalid(id, "%s has source id %s, which no field has", subject, id->text);
	for (const Field *outer = term->source->parent; outer != NULL; outer = outer->parent)
	{
		if (outer->kind != TYPE_STRUCT)
			json_invalid(id, "%s has its source inside a %s", subject, metadata_type_name(outer));
	}
	if (!metadata_term_applies(term))
		json_fail(ERRCODE_DATATYPE_MISMATCH, transform, "%s cannot apply %s to type %s", subject,
				  metadata_transform_text(term), metadata_type_name(term->source));
	return term;
}

static void
read_partition_field(Reader *reader, Json *json)
{
	Metadata *metadata = reader->metadata;
	Json *name = json_require(json, "name");
	Json *id = json_find(json, "field-id");
	IcebergTerm *term =
		read_term(reader, json, psprintf("partition field \"%s\"", json_string(name)));
	ListCell *cell;

	reader_note_unknown_keys(reader, json);
	term->name = name->text;
	term->id = id != NULL ? json_integer(id, 0, MAX_FIELD_ID) : NO_ID;
	if (term->name[0] == '\0')
		json_invalid(name, "the partition field's name is empty");
	foreach(cell, metadata->spec)
	{
		const IcebergTerm *other = lfirst(cell);

		if (strcmp(other->name, term->name) == 0)
			json_invalid(name, "partition field name \"%s\" is used again", term->name);
		if (id != NULL && other->id == term->id)
			json_invalid(id, "partition field id %d is used again", term->id);
	}
	metadata->last_partition_id = Max(metadata->last_partition_id, term->id);
	metadata->spec = lappend(metadata->spec, term);
}

/* Reads a partition spec. Version 1 has a spec as the bare array of its fields. */
static void
read_spec(Reader *reader, Json *json)
{
	Metadata *metadata = reader->metadata;
	Json *id = json->kind != KIND_ARRAY ? json_find(json, "spec-id") : NULL;
	Json *fields = json->kind != KIND_ARRAY ? json_require(json, "fields") : json;
	ListCell *cell;

	if (fields != json)
		reader_note_unknown_keys(reader, json);
	metadata->spec_id = id != NULL ? json_integer(id, 0, MAX_FIELD_ID) : 0;
	foreach(cell, limited_members(json_expect(fields, KIND_ARRAY)))
		read_partition_field(reader, lfirst(cell));
	foreach(cell, metadata->spec)
	{
		IcebergTerm *term = lfirst(cell);

		if (term->id == NO_ID)
			term->id = metadata_next_id(&metadata->last_partition_id);
	}
}

/* Returns true for the word "yes" and false for the word "no", and refuses any other. */
static bool
read_choice(Json *json, const char *no, const char *yes)
{
	if (pg_strcasecmp(json_string(json), no) != 0 && pg_strcasecmp(json->text, yes) != 0)
		json_invalid(json, "expected \"%s\" or \"%s\" but found \"%s\"", no, yes, json->text);
	return pg_strcasecmp(json->text, yes) == 0;
}

static void
read_order(Reader *reader, Json *json)
{
	Metadata *metadata = reader->metadata;
	Json *id = json_find(json, "order-id");
	ListCell *cell;

	foreach(cell, limited_members(json_expect(json_require(json, "fields"), KIND_ARRAY)))
	{
		Json *field = lfirst(cell);
		IcebergTerm *term = read_term(reader, field, "the sort field");

		term->descending = read_choice(json_require(field, "direction"), "asc", "desc");
		term->nulls_first =
			read_choice(json_require(field, "null-order"), "nulls-last", "nulls-first");
		reader_note_unknown_keys(reader, field);
		metadata->order = lappend(metadata->order, term);
	}
	reader_note_unknown_keys(reader, json);

	/* 0 is reserved for a table that is not sorted. */
	metadata->order_id = metadata->order != NIL ? 1 : 0;
	if (id != NULL)
		metadata->order_id = json_integer(id, metadata->order_id, MAX_FIELD_ID);
}

static void
read_properties(Metadata *metadata, Json *json)
{
	ListCell *cell;

	metadata->lists_properties = true;
	metadata->properties_json = json;
	foreach(cell, limited_members(json_expect(json, KIND_OBJECT)))
	{
		Json *member = lfirst(cell);

		if (definition_find_option(metadata->properties, member->key) != NULL)
			json_invalid(member, "key \"%s\" is given more than once", member->key);
		metadata->properties =
			lappend(metadata->properties,
					makeDefElem(member->key, (Node *) makeString(json_string(member)), -1));
	}
}

/* Reads the parts beside the schema; each may be NULL. */
static void
read_parts(Reader *reader, Json *spec, Json *order, Json *properties)
{
	if (spec != NULL)
		read_spec(reader, spec);
	if (order != NULL)
		read_order(reader, order);
	if (properties != NULL)
		read_properties(reader->metadata, properties);
}

static void
read_request(Reader *reader, Json *json)
{
	Json *flat = json_find(json, "schema");
	Json *nested = json_find(json, "schema-v2");
	Json *spec = json_find(json, "partition-spec");
	Json *order = json_find(json, "write-order");
	Json *properties = json_find(json, "properties");

	reader_note_unknown_keys(reader, json);
	if ((flat == NULL) == (nested == NULL))
		json_invalid(json, "expected exactly one of \"schema\" and \"schemaV2\"");
	reader_schema(reader, flat != NULL ? flat : nested, flat != NULL);
	read_parts(reader, spec, order, properties);
}

/* Returns the item of a file's list that is in force; NULL if the file has no such list. */
static Json *
current_item(Json *file, const char *list_key, const char *choice_key, const char *id_key)
{
	Json *list = json_find(file, list_key);
	Json *choice = list != NULL ? json_require(file, choice_key) : json_find(file, choice_key);
	ListCell *cell;

	if (list == NULL)
		return NULL;
	foreach(cell, json_array(list))
	{
		if (json_integer(json_require(lfirst(cell), id_key), 0, MAX_FIELD_ID) ==
			json_integer(choice, 0, MAX_FIELD_ID))
			return lfirst(cell);
	}
	json_invalid(choice, "nothing in \"%s\" has id %d", list_key,
				 json_integer(choice, 0, MAX_FIELD_ID));
}

static void
read_file(Reader *reader, Json *file)
{
	Metadata *metadata = reader->metadata;
	int version = json_integer(json_require(file, "format-version"), 1, MAX_FORMAT_VERSION);
	Json *schema = current_item(file, "schemas", "current-schema-id", "schema-id");
	Json *spec = current_item(file, "partition-specs", "default-spec-id", "spec-id");
	Json *order = current_item(file, "sort-orders", "default-sort-order-id", "order-id");
	Json *last_field_id = json_find(file, "last-column-id");
	Json *last_partition_id = json_find(file, "last-partition-id");
	Json *properties = json_find(file, "properties");

	for (size_t i = 0; i < lengthof(other_file_keys); i++)
		json_find(file, other_file_keys[i]);
	reader_note_unknown_keys(reader, file);

	/* Ids up to these belong to fields that the table has had. */
	if (last_field_id != NULL)
		metadata->last_field_id = json_integer(last_field_id, 0, MAX_FIELD_ID);
	if (last_partition_id != NULL)
		metadata->last_partition_id =
			Max(metadata->last_partition_id, json_integer(last_partition_id, 0, MAX_FIELD_ID));

	if (schema == NULL)
		schema = json_require(file, version == 1 ? "schema" : "schemas");
	reader_schema(reader, schema, false);
	read_parts(reader, spec != NULL ? spec : json_find(file, "partition-spec"), order, properties);
}

/* Reads a document in any of the three forms. */
Metadata *
reader_read(const char *text)
{
	Reader reader = {.metadata = metadata_make()};
	Json *root = json_parse(text);
	Json *request = json_find(root, "iceberg");

	if (request != NULL)
	{
		reader_note_unknown_keys(&reader, root);
		read_request(&reader, request);
	}
	else if (json_find(root, "format-version") != NULL)
		read_file(&reader, root);
	else if (json_find(root, "fields") != NULL)
		reader_schema(&reader, root, false);
	else
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("expected key \"iceberg\", \"fields\" or \"format-version\" at %s",
				   json_path(root)),
			errhint(
				"Give a request such as {\"iceberg\": {\"schemaV2\": ...}}, a schema, or a table-metadata file."));

	if (reader.unknown_keys > MAX_KEY_NOTICES)
		ereport(NOTICE, errmsg("ignoring %d unknown keys in all", reader.unknown_keys));
	return reader.metadata;
}
