/*
 * key_types.c
 *	  Find the types inside a key, and those that would send a row to another
 *	  bucket after a restore.
 *
 * A value of an enum, of regclass and its kin, or of aclitem is an OID that is
 * dumped as a name. A restore gives it another OID, and so another hash. An enum
 * keeps its sort order, but the others do not.
 *
 * pg_dump loads each row into the bucket that it came from, which then rejects
 * it. The exception is a hash key with a column that is itself an enum: pg_dump
 * loads those rows through the table.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "distribution/scheme/key_types.h"

static List *add_held_types(List *types, Oid type);

static List *
add_field_types(List *types, Oid row_type)
{
	TupleDesc fields = lookup_rowtype_tupdesc_copy(row_type, -1);

	for (int i = 0; i < fields->natts; i++)
		types = add_held_types(types, TupleDescAttr(fields, i)->atttypid);
	return types;
}

/* Adds the type and those that it is made of. InvalidOid, as of a dropped field, adds nothing. */
static List *
add_held_types(List *types, Oid type)
{
	check_stack_depth();
	if (!OidIsValid(type) || list_member_oid(types, type))
		return types;
	types = lappend_oid(types, type);
	switch (get_typtype(type))
	{
		case TYPTYPE_COMPOSITE:
			return add_field_types(types, type);
		case TYPTYPE_DOMAIN:
			return add_held_types(types, getBaseType(type));
		case TYPTYPE_MULTIRANGE:
			return add_held_types(types, get_multirange_range(type));
		case TYPTYPE_RANGE:
			return add_held_types(types, get_range_subtype(type));
		default:
			return add_held_types(types, get_element_type(type));
	}
}

/* Returns the type, and all the types that it is made of. */
List *
key_types_within(Oid type)
{
	return add_held_types(NIL, type);
}

static Oid
column_type(Oid table, const Key *key)
{
	return get_atttype(table, get_attnum(table, key->column));
}

/* Returns the type of the key's column, and all the types that it is made of. */
List *
key_types_held(Oid table, const Key *key)
{
	return key_types_within(column_type(table, key));
}

/* Does the scheme place a value of this very type by an OID that a restore changes? */
static bool
is_placed_by_oid(Oid type, Scheme scheme)
{
	switch (type)
	{
		case ACLITEMOID:
		case REGCLASSOID:
		case REGCOLLATIONOID:
		case REGCONFIGOID:
		case REGDICTIONARYOID:
		case REGNAMESPACEOID:
		case REGOPERATOROID:
		case REGOPEROID:
		case REGPROCEDUREOID:
		case REGPROCOID:
		case REGROLEOID:
		case REGTYPEOID:
			return true;
		default:
			return scheme == SCHEME_HASH && type_is_enum(type);
	}
}

/* Does pg_dump see for itself that the rows must be loaded through the table? */
static bool
is_loaded_via_root(Oid table, const Distribution *distribution)
{
	ListCell *cell;

	if (distribution->scheme != SCHEME_HASH)
		return false;
	foreach(cell, distribution->keys)
	{
		if (type_is_enum(getBaseType(column_type(table, lfirst(cell)))))
			return true;
	}
	return false;
}

/*
 * Returns a type inside the bucket key by which restored rows would be loaded into the
 * wrong bucket, and sets *key to the column that holds it. Returns InvalidOid if none.
 */
Oid
key_types_find_oid_based(Oid table, const Distribution *distribution, const Key **key)
{
	ListCell *column;
	ListCell *type;

	if (is_loaded_via_root(table, distribution))
		return InvalidOid;
	foreach(column, definition_routing_keys(distribution))
	{
		*key = lfirst(column);
		foreach(type, key_types_held(table, *key))
		{
			if (is_placed_by_oid(lfirst_oid(type), distribution->scheme))
				return lfirst_oid(type);
		}
	}
	return InvalidOid;
}
