/*
 * snapshot_checks.c
 *	  Decide whether a refresh can run under a REPEATABLE READ or SERIALIZABLE snapshot.
 *
 * A refresh reads under its transaction's snapshot, as REFRESH MATERIALIZED VIEW does. Under a
 * newer one, the transaction would see others' later commits in the table and not in its sources,
 * SERIALIZABLE would not notice, and buckets on other servers would still be read as of the old.
 *
 * But that snapshot is older than the refresh's locks, and DDL does not respect snapshots. If a
 * transaction has since moved a row out of a partition and dropped the partition, the snapshot
 * sees the row in neither place. So the refresh fails with SQLSTATE 40001 unless it can read
 * exactly the rows that the snapshot should see.
 *
 * Locks: the caller has locked the table and its sources.
 * Snapshot: the transaction's is the active one.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "storage/lmgr.h"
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

static void
report_conflict(const char *event, Oid table)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access due to a concurrent %s of \"%s\"", event,
				   get_rel_name(table)));
}

/*
 * Raises an error unless the table's present leaves hold the rows that the snapshot should see.
 * Queries skip a leaf that has joined since (concurrent_attach.c), which is right only if this
 * transaction has not written to it.
 */
void
check_snapshot_leaves(Oid table)
{
	List *leaves = catalog_leaves(table, NULL);
	List *visible = catalog_leaves(table, GetActiveSnapshot());
	List *joined = list_difference_oid(leaves, visible);
	bool changed = list_difference_oid(visible, leaves) != NIL;
	ListCell *cell;

	foreach(cell, joined)
		changed |= CheckRelationOidLockedByMe(lfirst_oid(cell), RowExclusiveLock, true);

	/* A change of layout keeps the rows, but counts too, as it can hide a rewrite before it. */
	foreach(cell, list_concat(catalog_former_leaves(table), leaves))
	{
		if (has_lost_its_file(lfirst_oid(cell)))
			report_conflict("rewrite", table);
	}
	if (changed)
		report_conflict("change to the partitions", table);
}

/* Raises a serialization failure if the snapshot is too old to refresh the table with. */
void
check_refresh_snapshot(Oid table)
{
	ListCell *cell;

	Assert(IsolationUsesXactSnapshot());
	if (!refresh_state_is_current_in_transaction(table))
		report_conflict("refresh", table);
	check_snapshot_leaves(table);
	foreach(cell, graph_inputs(table))
	{
		/* The table would take over an upstream time that is later than the rows it reads. */
		if (refresh_state_was_overtaken(lfirst_oid(cell)))
			report_conflict("refresh", lfirst_oid(cell));
		check_snapshot_leaves(lfirst_oid(cell));
	}
}
