/*
 * drop_empty_partitions.c
 *	  Drop the emptied partitions of a materialized table, without a reader
 *	  missing a row or waiting.
 *
 * A partition is dropped once no snapshot can see a row of it, and only if the
 * table's lock is free at that moment. For new partitions, see replan.c.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "catalog/run_as.h"
#include "distribution/alter/partitions.h"
#include "mattable/refresh/drop_empty_partitions.h"
#include "mattable/refresh/refresh_set.h"
#include "util/commit.h"
#include "util/lock.h"
#include "util/scope.h"

/* Raises an error if the lock is not free, and the caller tries again later. */
void
drop_empty_partitions(Oid table)
{
	MatTable *materialized = lock_for_refresh(table, false) ? schedule_read(table) : NULL;
	Layout *layout;
	List *unseen;
	Scope scope;
	bool remaining;

	if (materialized == NULL)
		return;
	layout = layout_make(table, materialized->definition, true);
	scope = run_as_owner(table);
	scope_set("lock_timeout", "1ms");
	unseen = partitions_empty(layout, true);
	if (unseen != NIL && !ConditionalLockRelationOid(table, AccessExclusiveLock))
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("the table is in use"));
	partitions_drop(unseen);
	remaining = partitions_empty(layout, false) != NIL;
	scope_leave(scope);

	if (remaining != materialized->state->has_empty_partitions)
	{
		materialized->state->has_empty_partitions = remaining;
		refresh_state_write(materialized->state);
	}
}

static void
tidy(void *table)
{
	drop_empty_partitions(*(Oid *) table);
}

static void
try_to_tidy(Oid table)
{
	(void) scope_try_optional(tidy, &table);
}

/* For partitions that an earlier refresh emptied; there may be no worker to drop them. */
void
drop_empty_partitions_at_commit(Oid table)
{
	commit_before(try_to_tidy, table);
}
