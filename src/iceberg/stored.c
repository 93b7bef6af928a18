/*
 * stored.c
 *	  Keep what PostgreSQL has no place for, field ids above all, with a table
 *	  that was created from Iceberg metadata, or whose owner has asked for it.
 *
 * It is kept in an anchor (see anchor.c), as a create-table request without docs
 * and properties. Fields are known there by name, so the commands that add and
 * rename columns have it written anew, and so do those that change the layout.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/anchor.h"
#include "catalog/system.h"
#include "iceberg/metadata.h"
#include "util/scope.h"

static int
last_id(const Anchor *anchor, const char *name, int least)
{
	int64 id = anchor_get_number(anchor, name);

	return id > least && id <= MAX_FIELD_ID ? (int) id : least;
}

/* Empty, without even a schema, if the table has none. */
static Metadata *
read_stored(Oid table)
{
	const Anchor *anchor = anchor_read(table, ANCHOR_ICEBERG);
	const char *document = anchor != NULL ? anchor_get(anchor, "metadata") : NULL;
	Metadata *metadata;

	if (document == NULL)
		return metadata_make();
	metadata = reader_read(document);
	metadata->last_field_id = last_id(anchor, "last_field_id", metadata->last_field_id);
	metadata->last_partition_id = last_id(anchor, "last_partition_id", metadata->last_partition_id);
	return metadata;
}

/* A comment cannot be empty, so an empty doc stays here. */
static void
forget_docs(Field *field)
{
	ListCell *cell;

	if (field->doc != NULL && field->doc[0] != '\0')
		field->doc = NULL;
	foreach(cell, field->members)
		forget_docs(lfirst(cell));
}

/* This takes the docs and properties out of the metadata. */
void
stored_write(Oid table, Metadata *metadata)
{
	List *arguments = anchor_add_number(NIL, "last_field_id", metadata->last_field_id);
	DefElem *function = definition_find_option(metadata->properties, PROPERTY_BUCKET_FUNCTION);

	forget_docs(metadata->schema);
	metadata->properties = function != NULL ? list_make1(function) : NIL;
	arguments = anchor_add_number(arguments, "last_partition_id", metadata->last_partition_id);
	arguments = anchor_add(arguments, "metadata", writer_write(metadata));
	anchor_write(table, ANCHOR_ICEBERG, "TRUNCATE", NULL, arguments);
}

/* The JSON for any relation that has columns. The caller has locked it. */
char *
stored_export(Oid table)
{
	Relation relation = relation_open(table, NoLock);
	const Metadata *metadata = export_table(relation, read_stored(table), NULL);

	export_report_losses(relation, metadata);
	relation_close(relation, NoLock);
	return writer_write(metadata);
}

/* Whoever may alter a type need not own the tables that use it, so this acts as their owner. */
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

/* From now on the table has the ids that it would export now. */
void
stored_keep(Oid table)
{
	rewrite(table, NULL);
}

/* Adds the relations that have the type somewhere in their columns. */
static List *
add_users(List *relations, Oid type)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, system_dependents(TypeRelationId, type, TypeRelationId))
		relations = add_users(relations, lfirst_oid(cell));
	foreach(cell, system_dependents(TypeRelationId, type, RelationRelationId))
	{
		Oid relation = lfirst_oid(cell);

		if (!list_member_oid(relations, relation) && OidIsValid(get_rel_type_id(relation)))
			relations = add_users(lappend_oid(relations, relation), get_rel_type_id(relation));
	}
	return relations;
}

static void
follow(const ColumnChange *change)
{
	Oid type = get_rel_type_id(change->relation);
	ListCell *cell;

	foreach(cell, OidIsValid(type) ? add_users(list_make1_oid(change->relation), type) : NIL)
	{
		if (anchor_read(lfirst_oid(cell), ANCHOR_ICEBERG) != NULL)
			rewrite(lfirst_oid(cell), change);
	}
}

/* Call after altering the columns of a table or a composite type, or a table's layout. */
void
stored_follow(Oid relation, List *added_columns)
{
	follow(&(ColumnChange){.relation = relation, .added = added_columns});
}

void
stored_follow_rename(Oid relation, const char *old_name, const char *new_name)
{
	follow(&(ColumnChange){.relation = relation, .old_name = old_name, .new_name = new_name});
}
