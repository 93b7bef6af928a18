/*
 * detach_drop.c
 *	  Take old child relations out of a table, and drop them once their rows have moved.
 *
 * The caller holds exclusive locks on the table and its descendants, and has set aside
 * its foreign keys.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"

#include "catalog/pg_catalog_access.h"
#include "distribution/alter/detach_drop.h"
#include "distribution/rewrite/predicate_locks.h"
#include "distribution/scheme/layout.h"
#include "util/sql.h"

/* Renames a relation that is going to be dropped, so that a new one can have its name. */
static void
free_name(Oid relation, bool is_index)
{
	RenameRelationInternal(relation, psprintf("distbucket_old_%u", relation), true, is_index);
}

/* Detaches the child relations, and frees their names for new ones. Returns their OIDs. */
List *
detach_children(List *parts)
{
	List *detached = NIL;
	ListCell *cell;
	ListCell *member;
	ListCell *index;

	foreach(cell, parts)
	{
		const Part *part = lfirst(cell);

		predicate_locks_pass_to_table(catalog_root(part->relation),
									  layout_leaves(part->relation, NoLock));
		sql_run("ALTER TABLE %s DETACH PARTITION %s", sql_table(part->parent->relation),
				sql_table(part->relation));
		foreach(member, find_all_inheritors(part->relation, NoLock, NULL))
		{
			free_name(lfirst_oid(member), false);
			foreach(index, catalog_indexes(lfirst_oid(member)))
				free_name(lfirst_oid(index), true);
		}
		CommandCounterIncrement();
		detached = lappend_oid(detached, part->relation);
	}
	return detached;
}

/* Drops the relations, with their partitions, as an internal deletion. */
void
drop_detached(List *relations)
{
	ObjectAddresses *objects = new_object_addresses();
	ListCell *cell;

	foreach(cell, relations)
		add_exact_object_address(&(ObjectAddress){RelationRelationId, lfirst_oid(cell), 0},
								 objects);
	performMultipleDeletions(objects, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}
