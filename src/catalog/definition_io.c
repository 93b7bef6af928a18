/*
 * definition_io.c
 *	  The stored form of a table's definition, its materialization and its
 *	  helper types. See definition_trigger.c for where they are kept.
 *
 * This form is in users' dumps: add arguments, but never change the meaning of
 * one. It holds no OIDs and no column numbers. A key names its column by
 * position in the anchor's own list of columns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/comment.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/definition_io.h"
#include "catalog/definition_trigger.h"
#include "catalog/pg_catalog_access.h"
#include "util/sql.h"

/* Followed by microseconds since 2000, as a timestamp counts them. */
#define LAST_TICK_PREFIX "last_tick="

/* A key is "position transform width", or just "position", then " desc" if so. */
static List *
encode_keys(List *arguments, const char *name, List *keys, List **columns)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		const Key *key = lfirst(cell);
		int position = 0;

		while (position < list_length(*columns) &&
			   strcmp(((Key *) list_nth(*columns, position))->column, key->column) != 0)
			position++;
		if (position == list_length(*columns))
			*columns = lappend(*columns, definition_make_key(key->column));

		arguments =
			anchor_add(arguments, name,
					   key->transform == TRANSFORM_IDENTITY
						   ? psprintf("%d%s", position + 1, key->descending ? " desc" : "")
						   : psprintf("%d %s %d", position + 1,
									  definition_transform_name(key->transform), key->width));
	}
	return arguments;
}

static bool
decode_keys(const Anchor *anchor, const char *name, List **keys)
{
	ListCell *cell;

	foreach(cell, anchor_get_options(anchor, name))
	{
		char *rest;
		long position = strtol(lfirst_node(DefElem, cell)->defname, &rest, 10);
		Key *key;

		if (position < 1 || position > list_length(anchor->columns))
			return false;
		key = definition_make_key(list_nth(anchor->columns, (int) position - 1));
		key->descending = strcmp(rest, " desc") == 0;
		for (Transform transform = TRANSFORM_YEAR; transform <= TRANSFORM_TRUNCATE; transform++)
		{
			char *prefix = psprintf(" %s ", definition_transform_name(transform));

			if (strncmp(rest, prefix, strlen(prefix)) != 0)
				continue;
			key->transform = transform;
			key->width = (int) strtol(rest + strlen(prefix), NULL, 10);
		}
		if (key->transform == TRANSFORM_TRUNCATE && key->width < 1)
			return false;
		*keys = lappend(*keys, key);
	}
	return list_length(*keys) <= PARTITION_MAX_KEYS;
}

static bool
decode_distribution(const Anchor *anchor, Distribution *distribution)
{
	const char *scheme = anchor_get(anchor, "scheme");
	int64 buckets = anchor_get_number(anchor, "buckets");

	distribution->location = -1;
	if (scheme == NULL)
		return true;
	for (Scheme known = SCHEME_HASH; known <= SCHEME_ROUND_ROBIN; known++)
	{
		if (strcmp(scheme, definition_scheme_name(known)) == 0)
			distribution->scheme = known;
	}
	distribution->buckets = (int) buckets;
	distribution->declared_buckets =
		anchor_get_number(anchor, "automatic_count") ? 0 : (int) buckets;
	distribution->awaits_load = anchor_get_number(anchor, "awaits_load") != 0;

	return distribution->scheme != SCHEME_NONE && buckets >= 1 && buckets <= MAX_BUCKETS &&
		   decode_keys(anchor, "bucket_key", &distribution->keys) &&
		   (distribution->keys == NIL) == (distribution->scheme == SCHEME_ROUND_ROBIN);
}

/* An index that was dropped behind our back is forgotten. */
static TableIndex
decode_index(const Anchor *anchor, const char *name)
{
	TableIndex index = {0};
	char *relation = anchor_get(anchor, psprintf("%s_index", name));

	if (OidIsValid(system_index_named(anchor->table, relation)))
		index = (TableIndex){anchor_get(anchor, name), relation, NIL};
	return index;
}

/* Never NULL: a table that we know nothing about has an empty definition. */
TableDefinition *
tables_read(Oid table)
{
	const Anchor *anchor = anchor_read(table, ANCHOR_LAYOUT);
	TableDefinition *definition = palloc0(sizeof(TableDefinition));

	if (anchor == NULL)
		return definition;
	if (!decode_distribution(anchor, &definition->distribution) ||
		!decode_keys(anchor, "partition_key", &definition->partition_keys) ||
		(definition_has_layout(definition) && get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE))
		return palloc0(sizeof(TableDefinition));

	definition->properties = anchor_get_options(anchor, "property");
	definition->storage_options = anchor_get_options(anchor, "storage");
	definition->access_method = anchor_get(anchor, "access_method");
	definition->clustered = decode_index(anchor, "clustered");
	definition->unenforced_key = decode_index(anchor, "primary_key");
	return definition;
}

/* NULL unless the table is distributed or partitioned by us. */
TableDefinition *
tables_read_layout(Oid table)
{
	TableDefinition *definition;

	if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE)
		return NULL;
	definition = tables_read(table);
	return definition_has_layout(definition) ? definition : NULL;
}

static List *
encode_index(List *arguments, const char *name, const TableIndex *index)
{
	if (index->relation == NULL)
		return arguments;
	arguments = anchor_add(arguments, name, index->name);
	return anchor_add(arguments, psprintf("%s_index", name), index->relation);
}

void
tables_write(Oid table, const TableDefinition *definition)
{
	const Distribution *distribution = &definition->distribution;
	List *arguments = NIL;
	List *columns = NIL;
	const char *events;

	if (definition_is_empty(definition))
	{
		anchor_drop(table, ANCHOR_LAYOUT);
		return;
	}

	if (distribution->scheme != SCHEME_NONE)
	{
		arguments = anchor_add(arguments, "scheme", definition_scheme_name(distribution->scheme));
		arguments = encode_keys(arguments, "bucket_key", distribution->keys, &columns);
		arguments = anchor_add_number(arguments, "buckets", distribution->buckets);
		arguments =
			anchor_add_number(arguments, "automatic_count", distribution->declared_buckets == 0);
		arguments = anchor_add_number(arguments, "awaits_load", distribution->awaits_load);
	}
	arguments = encode_keys(arguments, "partition_key", definition->partition_keys, &columns);
	arguments = encode_index(arguments, "clustered", &definition->clustered);
	arguments = encode_index(arguments, "primary_key", &definition->unenforced_key);
	arguments = anchor_add(arguments, "access_method", definition->access_method);
	arguments = anchor_add_options(arguments, "storage", definition->storage_options);
	arguments = anchor_add_options(arguments, "property", definition->properties);

	/* The function does something only for INSERT: it watches for the first load. */
	events = columns != NIL ? psprintf("UPDATE OF %s", sql_keys(columns)) : "TRUNCATE";
	if (distribution->awaits_load)
		events = psprintf("INSERT OR %s", events);
	anchor_write(table, ANCHOR_LAYOUT, events, NULL, arguments);
}

static bool
has_lost_index(const Anchor *anchor, const char *name, const char *relation)
{
	const char *known = anchor != NULL ? anchor_get(anchor, psprintf("%s_index", name)) : NULL;

	return known != NULL && strcmp(known, relation) == 0 &&
		   !OidIsValid(system_index_named(anchor->table, relation));
}

/* A definition knows its indexes by name. PostgreSQL renames one without a lock on its table. */
void
tables_follow_index_rename(Oid table, const char *old_name, char *new_name)
{
	const Anchor *anchor = anchor_read(table, ANCHOR_LAYOUT);
	TableDefinition *definition;

	if (!has_lost_index(anchor, "clustered", old_name) &&
		!has_lost_index(anchor, "primary_key", old_name))
		return;
	LockRelationOid(table, ShareRowExclusiveLock);
	anchor = anchor_read(table, ANCHOR_LAYOUT);
	definition = tables_read(table);
	if (has_lost_index(anchor, "clustered", old_name))
		definition->clustered = (TableIndex){anchor_get(anchor, "clustered"), new_name, NIL};
	if (has_lost_index(anchor, "primary_key", old_name))
		definition->unenforced_key = (TableIndex){anchor_get(anchor, "primary_key"), new_name, NIL};
	tables_write(table, definition);
}

static RefreshMode
decode_mode(const Anchor *anchor, const char *name)
{
	const char *value = anchor_get(anchor, name);

	for (RefreshMode mode = REFRESH_FULL; value != NULL && mode <= REFRESH_CONTINUOUS; mode++)
	{
		if (strcmp(value, definition_mode_name(mode)) == 0)
			return mode;
	}
	return REFRESH_UNSPECIFIED;
}

/* NULL unless the table is a materialized table. */
Materialization *
tables_read_materialization(Oid table)
{
	const Anchor *anchor = anchor_read(table, ANCHOR_MATERIALIZED);
	Materialization *result;
	Interval *freshness;
	List *views;

	if (anchor == NULL)
		return NULL;
	views = list_delete_oid(
		system_references(TriggerRelationId, anchor->trigger, RelationRelationId), table);
	if (list_length(views) != 1 || get_rel_relkind(linitial_oid(views)) != RELKIND_VIEW)
		return NULL;

	freshness = palloc0(sizeof(Interval));
	freshness->day = (int32) anchor_get_number(anchor, "freshness_days");
	freshness->time = anchor_get_number(anchor, "freshness_microseconds");

	result = palloc0(sizeof(Materialization));
	result->view = linitial_oid(views);
	result->declared_freshness = definition_interval_usecs(freshness) > 0 ? freshness : NULL;
	result->declared_mode = decode_mode(anchor, "declared_mode");
	result->mode = decode_mode(anchor, "mode");
	result->mode_reason = anchor_get(anchor, "mode_reason");
	result->suspended = anchor_get_number(anchor, "suspended") != 0;
	result->settings = anchor_get_options(anchor, "setting");
	return result->mode != REFRESH_UNSPECIFIED ? result : NULL;
}

void
tables_write_materialization(Oid table, const Materialization *materialization)
{
	const Interval *freshness = materialization->declared_freshness;
	List *arguments = anchor_add(NIL, "mode", definition_mode_name(materialization->mode));

	if (materialization->declared_mode != REFRESH_UNSPECIFIED)
		arguments = anchor_add(arguments, "declared_mode",
							   definition_mode_name(materialization->declared_mode));
	arguments = anchor_add(arguments, "mode_reason", materialization->mode_reason);
	if (freshness != NULL)
	{
		arguments = anchor_add_number(arguments, "freshness_days", freshness->day);
		arguments = anchor_add_number(arguments, "freshness_microseconds", freshness->time);
	}
	arguments = anchor_add_number(arguments, "suspended", materialization->suspended);
	arguments = anchor_add_options(arguments, "setting", materialization->settings);

	anchor_write(
		table, ANCHOR_MATERIALIZED, "INSERT OR UPDATE OR DELETE OR TRUNCATE",
		psprintf("%s::regclass IS NOT NULL", quote_literal_cstr(sql_table(materialization->view))),
		arguments);
	tables_tie_view(table);
}

/*
 * How far a table's ticks have been served, as a dump has it; -infinity if it does not say.
 *
 * This is the comment on the table's trigger. pg_dump reads comments under the snapshot of
 * the rows, but the trigger's own arguments as they are at that moment.
 */
TimestampTz
tables_read_last_tick(Oid table)
{
	const Anchor *anchor = anchor_read(table, ANCHOR_MATERIALIZED);
	const char *comment = anchor != NULL ? GetComment(anchor->trigger, TriggerRelationId, 0) : NULL;
	TimestampTz tick;

	if (comment == NULL || strncmp(comment, LAST_TICK_PREFIX, strlen(LAST_TICK_PREFIX)) != 0)
		return DT_NOBEGIN;
	tick = strtoll(comment + strlen(LAST_TICK_PREFIX), NULL, 10);
	return tick > 0 && IS_VALID_TIMESTAMP(tick) ? tick : DT_NOBEGIN;
}

/* The caller holds the table's refresh lock, or a stronger lock on the table. */
void
tables_write_last_tick(Oid table, TimestampTz tick)
{
	if (tick == tables_read_last_tick(table))
		return;
	CreateComments(anchor_read(table, ANCHOR_MATERIALIZED)->trigger, TriggerRelationId, 0,
				   tick != DT_NOBEGIN ? psprintf(LAST_TICK_PREFIX INT64_FORMAT, tick) : NULL);
	CommandCounterIncrement();
}

/*
 * The view of a materialized table, if it belongs to the given owner of that table. Anyone can
 * name any view in a trigger, so only such a view may be altered or dropped with the table.
 */
Oid
tables_owned_view(Oid table, Oid owner)
{
	const Materialization *materialization = tables_read_materialization(table);

	if (materialization == NULL || system_owner(materialization->view) != owner)
		return InvalidOid;
	return materialization->view;
}

/* Makes the view go when the table does. A dump does not keep this tie. */
void
tables_tie_view(Oid table)
{
	Oid view = tables_owned_view(table, system_owner(table));

	if (!OidIsValid(view) ||
		list_member_oid(system_references(RelationRelationId, view, RelationRelationId), table))
		return;
	recordDependencyOn(&(ObjectAddress){RelationRelationId, view, 0},
					   &(ObjectAddress){RelationRelationId, table, 0}, DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

/* The kinds that nested.c makes: a composite type of no table's, and a domain over an array. */
static bool
could_be_helper(Form_pg_type type)
{
	if (type->typtype == TYPTYPE_COMPOSITE)
		return get_rel_relkind(type->typrelid) == RELKIND_COMPOSITE_TYPE;
	return type->typtype == TYPTYPE_DOMAIN && type_is_array(type->typbasetype);
}

/*
 * The types that were made for the table's nested columns, oldest first. As with a view, the
 * trigger counts only for those that belong to the given owner of the table.
 */
List *
tables_owned_types(Oid table, Oid owner)
{
	const Anchor *anchor = anchor_read(table, ANCHOR_TYPES);
	List *types = NIL;
	ListCell *cell;

	if (anchor == NULL)
		return NIL;
	foreach(cell, system_references(TriggerRelationId, anchor->trigger, TypeRelationId))
	{
		HeapTuple tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_type type = tuple != NULL ? (Form_pg_type) GETSTRUCT(tuple) : NULL;

		if (type != NULL && type->typowner == owner && could_be_helper(type))
			types = lappend_oid(types, lfirst_oid(cell));
	}
	return types;
}

List *
tables_read_helper_types(Oid table)
{
	return tables_owned_types(table, system_owner(table));
}

void
tables_write_helper_types(Oid table, List *types)
{
	List *constants = NIL;
	ListCell *cell;

	if (types == NIL)
	{
		anchor_drop(table, ANCHOR_TYPES);
		return;
	}
	foreach(cell, types)
		constants = lappend(
			constants, psprintf("%s::regtype",
								quote_literal_cstr(format_type_be_qualified(lfirst_oid(cell)))));
	anchor_write(table, ANCHOR_TYPES, "TRUNCATE",
				 psprintf("ARRAY[%s] IS NULL", sql_join(constants, ", ")), NIL);
}
