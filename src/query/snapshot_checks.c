/*
 * snapshot_checks.c
 *	  Raise a serialization failure if a transaction's snapshot is too old to refresh
 *	  a table with.
 *
 * The caller has locked the table and its sources.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/dependency_graph.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/refresh_state.h"
#include "query/snapshot_checks.h"

/*
 * Has another transaction dropped the relation since the snapshot, or replaced its file? If
 * ours has changed it since, the snapshot sees both that version of its row and the old one.
 */
static bool
has_lost_its_file(Oid relation)
{
	Form_pg_class now = catalog_class_as_of(relation, NULL);
	ListCell *cell;

	foreach(cell, catalog_rows(RelationRelationId, ClassOidIndexId, Anum_pg_class_oid, relation,
							   GetActiveSnapshot()))
	{
		Form_pg_class then = (Form_pg_class) GETSTRUCT((HeapTuple) lfirst(cell));

		if (now == NULL || then->relfilenode != now->relfilenode)
			return true;
	}
	return false;
}

/*
 * To a snapshot from before a rewrite, a table looks empty. A change of layout keeps
 * the rows as they were, but counts too, as it leaves no trace of a rewrite beside it.
 * So if there are new leaves, check the former ones as well. A partition that has only
 * been dropped or detached is no conflict: it is gone for every query of the transaction.
 */
static void
check_not_rewritten(Oid table)
{
	List *leaves = catalog_leaves(table, NULL);
	List *former_leaves = catalog_former_leaves(table);
	ListCell *cell;

	if (list_difference_oid(leaves, former_leaves) != NIL)
		leaves = list_concat(leaves, former_leaves);
	foreach(cell, leaves)
	{
		if (has_lost_its_file(lfirst_oid(cell)))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to a concurrent rewrite of \"%s\"",
						   get_rel_name(table)));
	}
}

static void
report_refresh(Oid table)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access due to a concurrent refresh of \"%s\"",
				   get_rel_name(table)));
}

/* The transaction's snapshot is the active one. */
void
check_refresh_snapshot(Oid table)
{
	ListCell *cell;

	if (!refresh_state_is_current_in_transaction(table))
		report_refresh(table);
	foreach(cell, lcons_oid(table, graph_inputs(table)))
	{
		/* The table would take over an upstream time that is later than the rows it reads. */
		if (refresh_state_was_overtaken(lfirst_oid(cell)))
			report_refresh(lfirst_oid(cell));
		check_not_rewritten(lfirst_oid(cell));
	}
}
