/*
 * conflicts.c
 *	  Raise a serialization failure if a transaction's snapshot is too old to refresh
 *	  a table with.
 *
 * The caller has locked the table and its sources.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/state.h"
#include "catalog/system.h"
#include "refresh/conflicts.h"
#include "refresh/graph.h"

/* To a snapshot from before a rewrite, a table looks empty. */
static void
check_not_rewritten(Oid table)
{
	ListCell *cell;

	foreach(cell, system_leaves(table, NULL))
	{
		Form_pg_class then = system_class_as_of(lfirst_oid(cell), GetActiveSnapshot());
		Form_pg_class now = system_class_as_of(lfirst_oid(cell), NULL);

		if (then != NULL && now != NULL && then->relfilenode != now->relfilenode)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to a concurrent rewrite of \"%s\"",
						   NameStr(now->relname)));
	}
}

/* The transaction's snapshot is the active one. */
void
conflicts_check(Oid table)
{
	ListCell *cell;

	if (!state_is_current_in_transaction(table))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent refresh of \"%s\"",
					   get_rel_name(table)));
	foreach(cell, lcons_oid(table, graph_inputs(table)))
		check_not_rewritten(lfirst_oid(cell));
}
