/*
 * import.c
 *	  Turn Iceberg metadata into the Statement that CREATE TABLE would be, and
 *	  say what PostgreSQL will not keep.
 */
#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"

#include "catalog/lock_estimate.h"
#include "compat.h"
#include "distribution/scheme/iceberg_hash.h"
#include "iceberg/metadata.h"
#include "types/scalars.h"
#include "util/sql.h"

#define MAX_DOCUMENT_MB 16

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define ORDER_INDEX_NAME "write_order"

/* What is counted on the way through the schema, and the first of each. */
typedef struct SchemaCounts
{
	int helper_types;
	int nanosecond_fields;
	const Field *first_nanosecond_field;
	int inner_defaults;
	const Field *first_inner_default;
} SchemaCounts;

/* Parses and checks a metadata document. */
Metadata *
import_read(const text *document)
{
	const char *json;

	if (VARSIZE_ANY_EXHDR(document) > (size_t) MAX_DOCUMENT_MB * 1024 * 1024)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the metadata is larger than %d MB", MAX_DOCUMENT_MB));
	json = text_to_cstring(document);
	if (strncmp(json, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		json += strlen(BYTE_ORDER_MARK);
	if (strncmp(json, "file://", strlen("file://")) == 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the metadata must be JSON, not the name of a file"),
				errhint("In psql, run \\set metadata `cat table.json` and pass :'metadata'."));
	return reader_read(json);
}

static TypeName *
primitive_type(const Field *field)
{
	if (field->primitive->type == NUMERICOID)
		return makeTypeNameFromOid(NUMERICOID,
								   iceberg_hash_decimal_typmod(field->size, field->scale));
	if (field->size > 0)
		return scalars_fixed_binary(field->size);
	return makeTypeNameFromOid(field->primitive->type, -1);
}

static void
count_field(SchemaCounts *counts, const Field *field, bool in_map)
{
	if (field->kind == TYPE_SCALAR && field->primitive->nanoseconds &&
		counts->nanosecond_fields++ == 0)
		counts->first_nanosecond_field = field;
	if (field->write_default != NULL && !metadata_is_column(field) && counts->inner_defaults++ == 0)
		counts->first_inner_default = field;
	counts->helper_types +=
		!in_map && (field->kind == TYPE_STRUCT ||
					(field->kind == TYPE_LIST && field->parent->kind == TYPE_LIST));
}

/* Returns the NestedType for a field, and checks the defaults inside it. */
static NestedType *
nested_type(SchemaCounts *counts, const Field *field, bool in_map)
{
	NestedType *type = palloc0(sizeof(NestedType));
	ListCell *cell;

	count_field(counts, field, in_map);
	if (field->initial_default != NULL)
		defaults_literal(field, field->initial_default);
	if (field->write_default != NULL && !metadata_is_column(field))
		defaults_literal(field, field->write_default);

	type->kind = field->kind;
	type->location = -1;
	if (field->kind == TYPE_SCALAR)
		type->scalar = primitive_type(field);
	foreach(cell, field->members)
	{
		const Field *member = lfirst(cell);
		NestedType *member_type = nested_type(counts, member, in_map || field->kind == TYPE_MAP);
		bool is_key = field->kind == TYPE_MAP && foreach_current_index(cell) == 0;

		member_type->name = member->name;
		member_type->comment = member->doc;
		if (member->required && !is_key)
			member_type->nullability = NULLABILITY_REQUIRED;
		type->members = lappend(type->members, member_type);
	}
	return type;
}

static Column *
column_of(SchemaCounts *counts, const Field *field)
{
	Column *column = palloc0(sizeof(Column));
	NestedType *type = nested_type(counts, field, false);

	if (SystemAttributeByName(field->name) != NULL)
		json_fail(ERRCODE_DUPLICATE_COLUMN, json_find(field->json, "name"),
				  "field name \"%s\" is that of a PostgreSQL system column", field->name);
	column->name = field->name;
	column->comment = field->doc;
	column->location = -1;
	column->standard = makeColumnDef(field->name, InvalidOid, -1, InvalidOid);
	if (type->kind == TYPE_SCALAR)
		column->standard->typeName = type->scalar;
	else
		column->nested = type;

	if (field->required)
		sql_add_constraint(column->standard, "NOT NULL");
	if (field->write_default != NULL)
		sql_add_constraint(column->standard,
						   psprintf("DEFAULT %s", quote_literal_cstr(defaults_literal(
													  field, field->write_default))));
	return column;
}

/* Tells the user what PostgreSQL will not keep of the schema. */
static void
report(const SchemaCounts *counts)
{
	const Field *nanoseconds = counts->first_nanosecond_field;

	if (nanoseconds != NULL)
		ereport(NOTICE,
				errmsg("type %s at %s loses its nanoseconds", nanoseconds->primitive->name,
					   json_path(nanoseconds->json)),
				errdetail_plural("PostgreSQL rounds to microseconds. %d field has such a type.",
								 "PostgreSQL rounds to microseconds. %d fields have such a type.",
								 counts->nanosecond_fields, counts->nanosecond_fields));
	if (counts->first_inner_default != NULL)
		ereport(NOTICE,
				errmsg("the default at %s applies only as a part of its column's default",
					   json_path(counts->first_inner_default->write_default)),
				errdetail_plural(
					"PostgreSQL has no defaults inside a struct. %d field has such a default.",
					"PostgreSQL has no defaults inside a struct. %d fields have such a default.",
					counts->inner_defaults, counts->inner_defaults));
}

/* Turns the sort order into a clustered index, and the identifier fields into an unenforced key. */
static void
define_indexes(const Metadata *metadata, TableDefinition *definition)
{
	const IcebergTerm *left_out;

	definition->clustered.keys = keys_of_order(metadata->order, metadata->spec, &left_out);
	if (definition->clustered.keys != NIL)
		definition->clustered.name = ORDER_INDEX_NAME;
	if (left_out != NULL)
		ereport(
			NOTICE,
			errmsg("the clustered index leaves out the sort order from %s on",
				   json_path(left_out->json)),
			errdetail(
				"It sorts by whole columns, so not by a bucket, by a field of a struct, or by what follows a transform."));

	definition->unenforced_key.keys = keys_of_identifiers(metadata->identifiers);
	if (metadata->identifiers != NIL && definition->unenforced_key.keys == NIL)
		ereport(NOTICE,
				errmsg("the identifier fields of %s get no primary key",
					   json_path(metadata->schema->json)),
				errdetail("A key can have only whole columns, and at most %d.", INDEX_MAX_KEYS));
}

/* Returns the CREATE TABLE that the metadata stands for. */
Statement *
import_statement(const Metadata *metadata, RangeVar *table)
{
	Statement *statement = palloc0(sizeof(Statement));
	TableDefinition *definition = &statement->definition;
	DefElem *function = definition_find_option(metadata->properties, PROPERTY_BUCKET_FUNCTION);
	SchemaCounts counts = {0};
	ListCell *cell;

	statement->kind = STATEMENT_CREATE;
	statement->text = "";
	statement->table = table;
	statement->create = makeNode(CreateStmt);
	statement->create->relation = table;
	foreach(cell, metadata->schema->members)
	{
		Column *column = column_of(&counts, lfirst(cell));

		statement->columns = lappend(statement->columns, column);
		statement->create->tableElts = lappend(statement->create->tableElts, column->standard);
	}
	lock_estimate_check_helper_types(counts.helper_types, list_length(statement->columns));

	if (function != NULL && strcmp(defGetString(function), "iceberg") != 0)
		json_invalid(json_find(metadata->properties_json, function->defname),
					 "expected \"iceberg\" but found \"%s\"", defGetString(function));
	definition->properties = metadata->properties;
	keys_lay_out(metadata->spec, definition);
	define_indexes(metadata, definition);
	report(&counts);
	return statement;
}

/*
 * Rethrows the current error, with a JSON path where one applies. For PG_CATCH around
 * the statement, which can still refuse a property or the buckets.
 */
void
import_rethrow(const Metadata *metadata, MemoryContext caller)
{
	ListCell *cell;

	MemoryContextSwitchTo(caller);
	if (geterrcode() == ERRCODE_INVALID_PARAMETER_VALUE && metadata->properties_json != NULL)
		json_rethrow_at(metadata->properties_json, "", caller);
	if (geterrcode() == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED)
	{
		foreach(cell, metadata->spec)
		{
			const IcebergTerm *term = lfirst(cell);

			if (term->kind == TERM_BUCKET)
				json_rethrow_at(term->json, psprintf(" for partition field \"%s\"", term->name),
								caller);
		}
	}
	PG_RE_THROW();
}
