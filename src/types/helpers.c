/*
 * helpers.c
 *	  Keep a table's helper types in its schema and under its owner, and drop
 *	  them when nothing uses them any more.
 *
 * The list of helpers is the user's to write, so it gives no right to a type:
 * those that the table's owner does not own are left alone.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_trigger.h"
#include "commands/typecmds.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog/definition_io.h"
#include "catalog/definition_trigger.h"
#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "types/helpers.h"
#include "util/scope.h"

/* Adds the type, and those that it is made of. */
static List *
add_used_types(List *used, Oid type)
{
	if (type < FirstNormalObjectId || list_member_oid(used, type))
		return used;
	used = lappend_oid(used, type);
	if (get_typtype(type) == TYPTYPE_COMPOSITE)
	{
		TupleDesc fields = lookup_rowtype_tupdesc_copy(type, -1);

		for (int i = 0; i < fields->natts; i++)
			used = add_used_types(used, TupleDescAttr(fields, i)->atttypid);
	}
	return add_used_types(add_used_types(used, getBaseType(type)), get_element_type(type));
}

/* Adds the types to the table's helpers, and drops those that no column uses. */
void
helpers_adopt(Oid table, List *types)
{
	List *helpers = list_concat(definition_read_helper_types(table), types);
	List *unused;
	ListCell *cell;

	if (helpers == NIL)
		return;

	/* Another role than the owner may have added the column. */
	foreach(cell, types)
	{
		AlterTypeOwner_oid(lfirst_oid(cell), catalog_owner(table), true);
		CommandCounterIncrement();
	}
	unused = list_difference_oid(helpers, add_used_types(NIL, get_rel_type_id(table)));
	if (types != NIL || unused != NIL)
		definition_write_helper_types(table, list_difference_oid(helpers, unused));
	helpers_drop_unused(unused);
}

/* Gives the table's helper types its present schema and owner. */
void
helpers_follow(Oid table, Oid former_owner)
{
	ListCell *cell;

	foreach(cell, definition_owned_types(table, former_owner))
	{
		Oid type = lfirst_oid(cell);

		if (get_rel_persistence(table) != RELPERSISTENCE_TEMP)
			compat_move_type(type, get_rel_namespace(table));
		CommandCounterIncrement();
		AlterTypeOwner_oid(type, catalog_owner(table), true);
		CommandCounterIncrement();
	}
}

/* Returns the table whose helper the type is, or InvalidOid. */
Oid
helpers_table_of(Oid type)
{
	ListCell *cell;

	foreach(cell, catalog_dependents(TypeRelationId, type, TriggerRelationId))
	{
		const DefinitionTrigger *def_trigger = definition_trigger_by_oid(lfirst_oid(cell));

		if (def_trigger != NULL &&
			list_member_oid(definition_read_helper_types(def_trigger->table), type))
			return def_trigger->table;
	}
	return InvalidOid;
}

static void
drop_type(void *type)
{
	performDeletion(&(ObjectAddress){TypeRelationId, *(Oid *) type, 0}, DROP_RESTRICT,
					PERFORM_DELETION_INTERNAL);
}

/*
 * Drops helper types, newest first. A type stays if something else has come to use it.
 * The list is oldest first.
 */
void
helpers_drop_unused(List *types)
{
	for (int i = list_length(types) - 1; i >= 0; i--)
	{
		Oid type = list_nth_oid(types, i);
		ErrorData *error;

		if (!SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(type)) ||
			!compat_owns_type(type, GetUserId()))
			continue;
		error = scope_try(drop_type, &type);
		if (error != NULL && error->sqlerrcode != ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST)
			ReThrowError(error);
	}
}
