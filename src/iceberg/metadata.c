/*
 * metadata.c
 *	  Iceberg's types and transforms, and the rules about them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "iceberg/metadata.h"

#define WHOLE "^-?[0-9]+$"
#define HEX "^([0-9a-fA-F]{2})*$"
#define DATE "[0-9]{4}-[0-9]{2}-[0-9]{2}"
#define TIME "[0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]{1,9})?)?"
#define UNZONED "^" DATE "T" TIME "$"
#define ZONED "^" DATE "T" TIME "(Z|[+-][0-9]{2}:[0-9]{2})$"

/* Where several share a PostgreSQL type, a column of that type is the first. */
static const Primitive primitives[] = {
	{"boolean", BOOLOID, KIND_BOOLEAN, NULL, NULL, false},
	{"int", INT4OID, KIND_NUMBER, WHOLE, "34", false},
	{"long", INT8OID, KIND_NUMBER, WHOLE, "34", false},
	{"float", FLOAT4OID, KIND_NUMBER, "^-?[0-9]", "1.5", false},
	{"double", FLOAT8OID, KIND_NUMBER, "^-?[0-9]", "1.5", false},
	{"decimal", NUMERICOID, KIND_STRING, "^-?[0-9]+([.][0-9]+)?([eE][+-]?[0-9]+)?$", "14.20",
	 false},
	{"date", DATEOID, KIND_STRING, "^" DATE "$", "2017-11-16", false},
	{"time", TIMEOID, KIND_STRING, "^" TIME "$", "22:31:08", false},
	{"timestamp", TIMESTAMPOID, KIND_STRING, UNZONED, "2017-11-16T22:31:08", false},
	{"timestamptz", TIMESTAMPTZOID, KIND_STRING, ZONED, "2017-11-16T22:31:08+00:00", false},
	{"timestamp_ns", TIMESTAMPOID, KIND_STRING, UNZONED, "2017-11-16T22:31:08", true},
	{"timestamptz_ns", TIMESTAMPTZOID, KIND_STRING, ZONED, "2017-11-16T22:31:08+00:00", true},
	{"string", TEXTOID, KIND_STRING, NULL, NULL, false},
	{"uuid", UUIDOID, KIND_STRING, NULL, NULL, false},
	{"binary", BYTEAOID, KIND_STRING, HEX, "00ff", false},
	{"fixed", BYTEAOID, KIND_STRING, HEX, "00ff", false},
	{"variant", JSONBOID, KIND_NULL, NULL, NULL, false},
};

Metadata *
metadata_make(void)
{
	Metadata *metadata = palloc0(sizeof(Metadata));

	metadata->schema_id = metadata->spec_id = metadata->order_id = NO_ID;
	metadata->last_partition_id = FIRST_PARTITION_ID - 1;
	return metadata;
}

/* Appends a new field to the parent. Without a parent, this makes the schema. */
Field *
metadata_add_field(Field *parent, char *name)
{
	Field *field = palloc0(sizeof(Field));

	field->id = NO_ID;
	field->name = name;
	field->parent = parent;
	if (parent != NULL)
		parent->members = lappend(parent->members, field);
	return field;
}

/*
 * Returns the Iceberg primitive of this name; NULL if there is none, or PostgreSQL
 * cannot hold it.
 */
const Primitive *
metadata_primitive_named(const char *name)
{
	for (size_t i = 0; i < lengthof(primitives); i++)
	{
		if (strcmp(primitives[i].name, name) == 0)
			return &primitives[i];
	}
	return NULL;
}

const Primitive *
metadata_primitive_for(Oid type)
{
	for (size_t i = 0; i < lengthof(primitives); i++)
	{
		if (primitives[i].type == type)
			return &primitives[i];
	}
	return NULL;
}

char *
metadata_type_name(const Field *field)
{
	static char *const nested[] = {
		[TYPE_LIST] = "list", [TYPE_MAP] = "map", [TYPE_STRUCT] = "struct"};

	if (field->kind != TYPE_SCALAR)
		return nested[field->kind];
	if (field->primitive->type == NUMERICOID)
		return psprintf("decimal(%d, %d)", field->size, field->scale);
	if (field->size > 0)
		return psprintf("fixed[%d]", field->size);
	return pstrdup(field->primitive->name);
}

const char *
metadata_term_name(TermKind kind)
{
	return kind == TERM_BUCKET ? "bucket"
		   : kind == TERM_VOID ? "void"
							   : definition_transform_name((Transform) kind);
}

char *
metadata_transform_text(const IcebergTerm *term)
{
	const char *name = metadata_term_name(term->kind);

	return term->width > 0 ? psprintf("%s[%d]", name, term->width) : pstrdup(name);
}

/* Does Iceberg define the transform for its source's type? */
bool
metadata_term_applies(const IcebergTerm *term)
{
	const Field *source = term->source;
	Oid type = source->kind == TYPE_SCALAR ? source->primitive->type : InvalidOid;
	bool is_timestamp = type == TIMESTAMPOID || type == TIMESTAMPTZOID;

	if (term->kind == TERM_VOID)
		return true;
	if (!OidIsValid(type) || type == JSONBOID)
		return false;
	switch (term->kind)
	{
		case TERM_IDENTITY:
			return true;
		case TERM_BUCKET:
			return type != BOOLOID && type != FLOAT4OID && type != FLOAT8OID;
		case TERM_TRUNCATE:
			return !source->approximate &&
				   (type == INT4OID || type == INT8OID || type == NUMERICOID || type == TEXTOID ||
					(type == BYTEAOID && source->size == 0));
		case TERM_HOUR:
			return is_timestamp;
		default:
			return is_timestamp || type == DATEOID;
	}
}

bool
metadata_same_term(const IcebergTerm *a, const IcebergTerm *b)
{
	return a->source == b->source && a->kind == b->kind && a->width == b->width;
}

bool
metadata_is_column(const Field *field)
{
	return field->parent != NULL && field->parent->parent == NULL;
}

/* Returns the top-level field of this name, or NULL. */
Field *
metadata_column(const Metadata *metadata, const char *name)
{
	ListCell *cell;

	foreach(cell, metadata->schema->members)
	{
		if (strcmp(((Field *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	}
	return NULL;
}

/* Returns why the field cannot be an identifier field, or NULL. */
const char *
metadata_unfit_identifier(const Field *field)
{
	if (field->kind != TYPE_SCALAR || field->primitive->type == JSONBOID ||
		field->primitive->type == FLOAT4OID || field->primitive->type == FLOAT8OID)
		return psprintf("has type %s", metadata_type_name(field));
	if (!field->required)
		return "is not required";
	for (const Field *outer = field->parent; outer->parent != NULL; outer = outer->parent)
	{
		if (outer->kind != TYPE_STRUCT || !outer->required)
			return "is inside a list, a map or an optional struct";
	}
	return NULL;
}

int
metadata_next_id(int *last_id)
{
	if (*last_id >= MAX_FIELD_ID)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("no Iceberg id above %d is left to give out", *last_id));
	return ++*last_id;
}
