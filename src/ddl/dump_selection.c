/*
 * dump_selection.c
 *	  Refuse a dump whose options treat a table and its buckets differently.
 *
 * To pg_dump, a bucket is a table of its own. So "-t orders" dumps no row, and
 * "-T orders" or "--exclude-table-data=orders" leaves none out.
 *
 * The server does not see the options. It sees what each pattern matches, with
 * those of -t first and those of --exclude-table-data last. And it sees a lock
 * for each table that is dumped, other than a user's foreign tables. That tells enough:
 *
 *	  parent					child			option
 *	  locked					not locked		-t parent
 *	  matched, not locked		locked			-T parent
 *	  locked, matched more		locked			--exclude-table-data=parent
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/definition_io.h"
#include "catalog/pg_catalog_access.h"
#include "ddl/dump_selection.h"
#include "drop/protect_buckets.h"
#include "remote/bucket/remote.h"
#include "util/commit.h"

typedef struct DumpedRelation
{
	Oid relation; /* the hash key */
	bool locked;
	int matches;	/* how many patterns have matched it */
	int last_match; /* the number of the last of them, from 1 */
} DumpedRelation;

typedef struct DumpSelection
{
	HTAB *relations;
	int patterns;
} DumpSelection;

/* This transaction's DumpSelection, if any: a list, so that commit_keep() forgets it. */
static List *selections;

static DumpSelection *
current_selection(void)
{
	if (selections == NIL)
	{
		HASHCTL control = {.keysize = sizeof(Oid),
						   .entrysize = sizeof(DumpedRelation),
						   .hcxt = TopTransactionContext};
		DumpSelection selection = {.relations =
									   hash_create("distbucket dump selection", 256, &control,
												   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};

		commit_keep(&selections, &selection, sizeof(selection));
	}
	return linitial(selections);
}

static DumpedRelation *
entry_for(Oid relation)
{
	bool found;
	DumpedRelation *entry =
		hash_search(current_selection()->relations, &relation, HASH_ENTER, &found);

	if (!found)
		*entry = (DumpedRelation){.relation = relation};
	return entry;
}

/* Records the OIDs that the dump's next pattern matches. */
void
dump_selection_note_pattern(List *matches)
{
	int number = ++current_selection()->patterns;
	ListCell *cell;

	foreach(cell, matches)
	{
		DumpedRelation *entry = entry_for(lfirst_oid(cell));

		entry->matches++;
		entry->last_match = number;
	}
}

/* Records that the dump has locked the relation by its own name. */
void
dump_selection_note_lock(Oid relation)
{
	entry_for(relation)->locked = true;
}

/* Is the relation's definition in the dump? Not known of a user's foreign table. */
bool
dump_selection_has(Oid relation)
{
	return entry_for(relation)->locked;
}

/* Has the user asked to leave the partition out, by its name or by a schema it was moved to? */
static bool
is_left_out_by_choice(const DumpedRelation *parent, const DumpedRelation *partition)
{
	return partition->matches > 0 ||
		   (parent->matches == 0 &&
			get_rel_namespace(partition->relation) != get_rel_namespace(parent->relation));
}

/* Does the dump treat the child as it does the parent, or leave out a partition by choice? */
static bool
follows_parent(const DumpedRelation *parent, const DumpedRelation *child, bool is_bucket)
{
	if (!parent->locked)
		return parent->matches == 0 || !child->locked;
	if (!child->locked && (get_rel_relkind(child->relation) != RELKIND_FOREIGN_TABLE ||
						   (remote_of(child->relation) != NULL && !IsBinaryUpgrade)))
		return !is_bucket && is_left_out_by_choice(parent, child);
	return child->matches >= parent->matches || child->last_match >= parent->last_match;
}

/* Checks the tree as the dump's snapshot sees it, since a partition may have come since. */
static void
check_children(Oid parent, const TableDefinition *definition)
{
	bool are_buckets = protect_buckets_children_are_buckets(parent, definition);
	ListCell *cell;

	check_stack_depth();
	foreach(cell, catalog_rows(InheritsRelationId, InheritsParentIndexId,
							   Anum_pg_inherits_inhparent, parent, GetActiveSnapshot()))
	{
		Oid child = ((Form_pg_inherits) GETSTRUCT((HeapTuple) lfirst(cell)))->inhrelid;
		const char *child_name = get_rel_name(child);
		const char *name = get_rel_name(parent);

		/* The dump has no lock on what it leaves out, so that can be dropped meanwhile. */
		if (name == NULL || child_name == NULL)
			continue;
		if (!follows_parent(entry_for(parent), entry_for(child), are_buckets))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				are_buckets
					? errmsg("cannot dump or exclude table \"%s\" without its buckets", name)
					: errmsg("cannot dump or exclude table \"%s\" without its partitions", name),
				errdetail("Its rows are in tables of their own, such as \"%s\".", child_name),
				errhint(
					"Give pg_dump a pattern that matches them too, such as '%s*'. From version 16 on, it also has --table-and-children, --exclude-table-and-children and --exclude-table-data-and-children.",
					name));
		if (get_rel_relkind(child) == RELKIND_PARTITIONED_TABLE)
			check_children(child, definition);
	}
}

/* Raises an error unless the table's parts are dumped as it is. Call after the last lock. */
void
dump_selection_check(Oid table)
{
	const TableDefinition *definition = definition_read_layout(table);

	if (definition != NULL)
		check_children(table, definition);
}
