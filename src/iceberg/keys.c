/*
 * keys.c
 *	  The partition, bucket and index keys that stand for a partition spec, a
 *	  sort order and identifier fields. Only whole columns can be keys.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"

#include "iceberg/metadata.h"

static Key *
key_of(const IcebergTerm *term)
{
	Key *key = definition_make_key(term->source->name);

	key->transform = (Transform) term->kind;
	key->width = term->width;
	return key;
}

/* Do rows that agree on one transform of a column always agree on another? */
static bool
is_as_fine(const Key *fine, const Key *coarse, const Field *column)
{
	Oid type = column->primitive->type;

	if (fine->transform == TRANSFORM_IDENTITY || coarse->transform == TRANSFORM_IDENTITY)
		return fine->transform == TRANSFORM_IDENTITY;
	if (fine->transform != TRANSFORM_TRUNCATE || coarse->transform != TRANSFORM_TRUNCATE)
		return fine->transform >= coarse->transform;
	return type == TEXTOID || type == BYTEAOID ? fine->width >= coarse->width
											   : coarse->width % fine->width == 0;
}

/* Does each of our partitions lie within one partition of the term, which is no bucket? */
bool
keys_imply(List *partition_keys, const IcebergTerm *term)
{
	const Key *key = definition_find_key(partition_keys, term->source->name);

	return key != NULL && is_as_fine(key, key_of(term), term->source);
}

static void
refuse(const IcebergTerm *term, const char *reason)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot lay out partition field \"%s\" at %s", term->name, json_path(term->json)),
		errdetail("%s", reason));
}

static void
add_buckets(TableDefinition *definition, const IcebergTerm *term)
{
	if (definition->distribution.scheme != SCHEME_NONE)
		refuse(term, "A table can have only one bucket transform.");
	if (term->width > MAX_BUCKETS)
		refuse(term, psprintf("A table can have at most %d buckets.", MAX_BUCKETS));
	definition->distribution = (Distribution){
		.scheme = SCHEME_HASH,
		.keys = list_make1(definition_make_key(term->source->name)),
		.declared_buckets = term->width,
		.location = -1,
	};
	definition->properties = definition_merge_options(
		definition->properties,
		list_make1(makeDefElem(PROPERTY_BUCKET_FUNCTION, (Node *) makeString("iceberg"), -1)));
}

/*
 * Adds a partition key for the term. Several transforms of one column cut it where the
 * finest of them does.
 */
static void
add_partitions(TableDefinition *definition, const IcebergTerm *term)
{
	Key *present = definition_find_key(definition->partition_keys, term->source->name);
	Key *key = key_of(term);

	if (present == NULL && list_length(definition->partition_keys) == PARTITION_MAX_KEYS)
		refuse(term, psprintf("A table can have at most %d partition keys.", PARTITION_MAX_KEYS));
	if (present == NULL)
		definition->partition_keys = lappend(definition->partition_keys, key);
	else if (is_as_fine(key, present, term->source))
		*present = *key;
	else if (!is_as_fine(present, key, term->source))
		refuse(
			term,
			"The column is also truncated to a width that neither divides this one nor is a multiple of it.");
}

/* Gives the definition the spec's partitioning and distribution, or refuses the spec. */
void
keys_lay_out(List *spec, TableDefinition *definition)
{
	ListCell *cell;

	foreach(cell, spec)
	{
		const IcebergTerm *term = lfirst(cell);

		if (term->kind == TERM_VOID)
			continue;
		if (!metadata_is_column(term->source))
			refuse(term,
				   psprintf("Its source \"%s\" is inside a struct, and only a column can be a key.",
							term->source->name));
		if (term->kind != TERM_IDENTITY && term->source->primitive->nanoseconds)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot lay out partition field \"%s\" at %s", term->name,
					   json_path(term->json)),
				errdetail(NANOSECONDS_DETAIL, term->source->name),
				errhint("Give the field a type without \"_ns\", and load it with microseconds."));
		if (term->kind == TERM_BUCKET)
			add_buckets(definition, term);
		else
			add_partitions(definition, term);
	}
}

/* Do all rows of one leaf agree in the term, so that sorting by it is pointless? */
static bool
is_constant_in_a_bucket(const IcebergTerm *term, List *spec)
{
	ListCell *cell;

	if (term->kind == TERM_IDENTITY)
		return false;
	foreach(cell, spec)
	{
		if (metadata_same_term(term, lfirst(cell)))
			return true;
	}
	return term->kind == TERM_VOID;
}

/*
 * Returns the columns of an index that sorts each bucket by as much of the order as an
 * index of columns can. Rows in the order of a column are in that of its day or its
 * truncation too, but then not in that of the terms that follow. *first_left_out is
 * NULL if the index gives the whole order.
 */
List *
keys_of_order(List *order, List *spec, const IcebergTerm **first_left_out)
{
	bool ties_are_kept = true;
	List *keys = NIL;
	ListCell *cell;

	*first_left_out = NULL;
	foreach(cell, order)
	{
		const IcebergTerm *term = lfirst(cell);
		bool is_column = metadata_is_column(term->source);
		Key *key = definition_make_key(term->source->name);

		if (is_constant_in_a_bucket(term, spec) ||
			(ties_are_kept && is_column && definition_find_key(keys, key->column) != NULL))
			continue;
		if (!ties_are_kept || !is_column || term->kind == TERM_BUCKET ||
			list_length(keys) == INDEX_MAX_KEYS)
		{
			*first_left_out = term;
			break;
		}
		key->descending = term->descending;
		key->nulls_reversed = term->nulls_first != term->descending;
		keys = lappend(keys, key);
		ties_are_kept = term->kind == TERM_IDENTITY;
	}
	return keys;
}

/* Returns the identifier fields as Keys, or NIL if no index can have them all. */
List *
keys_of_identifiers(List *identifiers)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, identifiers)
	{
		const Field *field = lfirst(cell);

		if (!metadata_is_column(field) || list_length(keys) == INDEX_MAX_KEYS)
			return NIL;
		keys = lappend(keys, definition_make_key(field->name));
	}
	return keys;
}
