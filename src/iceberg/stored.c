/*
 * stored.c
 *	  Keep what PostgreSQL has no place for, field ids above all, with a table
 *	  that was created from Iceberg metadata, or whose ids have been exported.
 *
 * It is kept in a definition trigger (see definition_trigger.c), as a create-table
 * request without docs and properties. Fields are known there by name, so the commands
 * that add and rename columns have it written anew, and so do those that change the
 * layout.
 *
 * Until then, ids come from the columns' numbers, which a restore changes if a column
 * has been dropped. So they are stored when the owner first exports them, and when a
 * table that has our triggers anyway loses a column or a field. A plain table that is
 * never exported gets no trigger, and so its dump does not come to need the extension.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/definition_trigger.h"
#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "iceberg/metadata.h"
#include "util/scope.h"
#include "util/sql.h"

static int
last_id(const DefinitionTrigger *def_trigger, const char *name, int least)
{
	int64 id = definition_trigger_get_number(def_trigger, name);

	return id > least && id <= MAX_FIELD_ID ? (int) id : least;
}

/*
 * Returns the table's stored metadata. That is empty, without even a schema, if the
 * table has none.
 */
static Metadata *
read_stored(Oid table)
{
	const DefinitionTrigger *def_trigger = definition_trigger_read(table, DEFINITION_ICEBERG);
	const char *document =
		def_trigger != NULL ? definition_trigger_get(def_trigger, "metadata") : NULL;
	Metadata *metadata;

	if (document == NULL)
		return metadata_make();
	metadata = reader_read(document);
	metadata->last_field_id = last_id(def_trigger, "last_field_id", metadata->last_field_id);
	metadata->last_column_id = last_id(def_trigger, "last_column_id", 0);
	metadata->last_partition_id =
		last_id(def_trigger, "last_partition_id", metadata->last_partition_id);
	return metadata;
}

/*
 * Removes the docs that are kept as comments. A comment cannot be empty, so an empty
 * doc stays in the metadata.
 */
static void
forget_docs(Field *field)
{
	ListCell *cell;

	if (field->doc != NULL && field->doc[0] != '\0')
		field->doc = NULL;
	foreach(cell, field->members)
		forget_docs(lfirst(cell));
}

/* Stores the metadata with the table. This takes the docs and properties out of "metadata". */
void
stored_write(Oid table, Metadata *metadata)
{
	List *arguments = definition_trigger_add_number(NIL, "last_field_id", metadata->last_field_id);
	DefElem *function = definition_find_option(metadata->properties, PROPERTY_BUCKET_FUNCTION);

	forget_docs(metadata->schema);
	metadata->properties = function != NULL ? list_make1(function) : NIL;
	arguments =
		definition_trigger_add_number(arguments, "last_column_id", metadata->last_column_id);
	arguments =
		definition_trigger_add_number(arguments, "last_partition_id", metadata->last_partition_id);
	arguments = definition_trigger_add_argument(arguments, "metadata", writer_write(metadata));
	definition_trigger_write(table, DEFINITION_ICEBERG, "TRUNCATE", NULL, arguments);
}

/*
 * Stores the table's metadata anew, after a change or none. Whoever may alter a type
 * need not own the tables that use it, so this acts as their owner.
 */
static void
rewrite(Oid table, const ColumnChange *change)
{
	Relation relation = try_relation_open(table, ShareRowExclusiveLock);
	Metadata *metadata;
	Scope scope;

	if (relation == NULL)
		return;
	scope = scope_enter_as(relation->rd_rel->relowner);
	metadata = export_table(relation, read_stored(table), change);
	relation_close(relation, NoLock);
	stored_write(table, metadata);
	scope_leave(scope);
}

/* Stores the ids that the table would export now, so that it has them from now on. */
void
stored_keep(Oid table)
{
	rewrite(table, NULL);
}

/* Is the relation a table that dumps have, and that can hold ids of its own? */
static bool
is_fit_for_definition(Oid relation)
{
	Form_pg_class form = catalog_class(relation);

	return (form->relkind == RELKIND_RELATION || form->relkind == RELKIND_PARTITIONED_TABLE) &&
		   !form->relispartition && form->relpersistence != RELPERSISTENCE_TEMP &&
		   !IsSystemClass(relation, form);
}

/*
 * Stores the ids that are about to be exported, if the user may and none are stored yet. Call
 * before locking the table: to wait for a stronger lock then would fail an online change.
 */
void
stored_keep_if_owner(Oid table)
{
	if (!XactReadOnly && !IsInParallelMode() && is_fit_for_definition(table) &&
		compat_owns_table(table, GetUserId()) &&
		definition_trigger_read(table, DEFINITION_ICEBERG) == NULL)
		stored_keep(table);
}

/* Refuses to give out ids that are not stored, and that a restore would change. */
static void
refuse_shifting_ids(Relation table)
{
	Oid oid = RelationGetRelid(table);
	const char *hint;

	if (table->rd_rel->relispartition)
		hint = psprintf("Export table %s instead.", sql_table(catalog_root(oid)));
	else if (table->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
		hint = "Export a view of it instead.";
	else if (is_fit_for_definition(oid))
		hint = psprintf("Its owner can store them, with CALL distbucket.keep_iceberg_ids(%s).",
						quote_literal_cstr(sql_table(oid)));
	else
		return;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the Iceberg ids of \"%s\" would change in a restore",
				   RelationGetRelationName(table)),
			errdetail("They are not stored, and a column or field has been dropped."),
			errhint("%s", hint));
}

/* Returns the JSON for any relation that has columns. The caller has locked it. */
char *
stored_export(Oid table)
{
	Relation relation = relation_open(table, NoLock);
	const Metadata *stored = read_stored(table);
	const Metadata *metadata = export_table(relation, stored, NULL);

	if (stored->schema == NULL && export_ids_skip_fields(metadata->schema))
		refuse_shifting_ids(relation);
	export_report_losses(relation, metadata);
	relation_close(relation, NoLock);
	return writer_write(metadata);
}

/* Refuses a bucket or a time transform on a column that Iceberg knows to have nanoseconds. */
void
stored_refuse_nanoseconds(Oid table, const Key *key)
{
	const Metadata *stored = read_stored(table);
	const Field *column = stored->schema != NULL ? metadata_column(stored, key->column) : NULL;

	if (column != NULL && column->kind == TYPE_SCALAR && column->primitive->nanoseconds)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot apply an Iceberg transform to column \"%s\" of type %s", key->column,
					   column->primitive->name),
				errdetail(NANOSECONDS_DETAIL, key->column),
				errhint("Choose another column, or a layout that is not Iceberg's."),
				sql_cursor(key->location));
}

/* Is the table distributed, partitioned or materialized? */
static bool
is_ours(Oid table)
{
	return (definition_trigger_read(table, DEFINITION_LAYOUT) != NULL ||
			definition_trigger_read(table, DEFINITION_MATERIALIZED) != NULL) &&
		   is_fit_for_definition(table);
}

/* Has the table or composite type lost a column? */
static bool
has_dropped_column(Oid relation)
{
	for (AttrNumber attnum = catalog_class(relation)->relnatts; attnum > 0; attnum--)
	{
		if (!OidIsValid(get_atttype(relation, attnum)))
			return true;
	}
	return false;
}

static void
keep_ids(void *table)
{
	stored_keep(*(Oid *) table);
}

/*
 * Stores the table's ids, though the user has not asked for that. A table that is
 * beyond Iceberg's limits has no ids to keep.
 */
static void
keep_ids_if_possible(Oid table)
{
	ErrorData *error = scope_try(keep_ids, &table);

	if (error != NULL && error->sqlerrcode != ERRCODE_PROGRAM_LIMIT_EXCEEDED)
		ReThrowError(error);
}

/* Adds the relations that have the type somewhere in their columns. */
static List *
add_users(List *relations, Oid type)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, catalog_dependents(TypeRelationId, type, TypeRelationId))
		relations = add_users(relations, lfirst_oid(cell));
	foreach(cell, catalog_dependents(TypeRelationId, type, RelationRelationId))
	{
		Oid relation = lfirst_oid(cell);

		if (!list_member_oid(relations, relation) && OidIsValid(get_rel_type_id(relation)))
			relations = add_users(lappend_oid(relations, relation), get_rel_type_id(relation));
	}
	return relations;
}

/* Updates the stored metadata of the changed relation, and of the tables that use its row type. */
static void
follow_in_users(const ColumnChange *change)
{
	Oid type = get_rel_type_id(change->relation);
	ListCell *cell;

	if (!OidIsValid(type))
		return;
	foreach(cell, add_users(list_make1_oid(change->relation), type))
	{
		Oid table = lfirst_oid(cell);

		if (definition_trigger_read(table, DEFINITION_ICEBERG) != NULL)
			rewrite(table, change);
		else if (change->added != NIL && is_ours(table) && has_dropped_column(change->relation))
			keep_ids_if_possible(table);
	}
}

/*
 * Updates all stored metadata that a change of columns bears on. A change to a plain
 * table's columns also reaches the tables that inherit them.
 */
static void
follow(ColumnChange *change)
{
	ListCell *cell;

	if (get_rel_relkind(change->relation) != RELKIND_RELATION)
	{
		follow_in_users(change);
		return;
	}
	foreach(cell, find_all_inheritors(change->relation, NoLock, NULL))
	{
		change->relation = lfirst_oid(cell);
		follow_in_users(change);
	}
}

/*
 * Keeps stored metadata in step with the catalogs. Call after altering the columns of a
 * table or a composite type, or a table's layout.
 */
void
stored_follow(Oid relation, List *added_columns)
{
	follow(&(ColumnChange){.relation = relation, .added = added_columns});
}

/* Keeps stored metadata in step with a renamed column or field. */
void
stored_follow_rename(Oid relation, const char *old_name, const char *new_name)
{
	follow(&(ColumnChange){.relation = relation, .old_name = old_name, .new_name = new_name});
}
