/*
 * mode_review.c
 *	  Make a table CONTINUOUS that is FULL only because its query was unsupported.
 *
 * A function may have been marked IMMUTABLE since, a privilege granted, or distbucket upgraded.
 * Nothing tells us of that, so each refresh of such a table compiles its query again.
 *
 * Locks: the table and its sources in ShareRowExclusiveLock, for their triggers. Nobody has
 * asked for those, so if one is not to be had at once, the refresh goes on in FULL mode and
 * the next one tries again.
 * User: the table's owner.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "catalog/definition_io.h"
#include "ivm/circuit/circuit.h"
#include "mattable/refresh/mode_review.h"
#include "query/query_owner.h"
#include "util/scope.h"

/* A source's writers queue behind the refresh for as long as that waits. */
#define SOURCE_LOCK_WAIT "50ms"

typedef struct ModeReview
{
	MatTable *table;
	IncrementalRefreshState *maintenance;
} ModeReview;

static bool
is_full_for_its_query(const MatTableDef *materialization)
{
	return materialization->mode == REFRESH_FULL &&
		   materialization->declared_mode == REFRESH_UNSPECIFIED &&
		   materialization->mode_reason != NULL &&
		   strcmp(materialization->mode_reason, MODE_REASON_FRESHNESS) != 0;
}

/* Stores the mode and the reason that hold now, and starts the capture if that is CONTINUOUS. */
static void
settle_mode(void *argument)
{
	ModeReview *review = argument;
	MatTable *table = review->table;
	Scope scope = query_owner_become(table->table, table->materialization);
	char *reason = incremental_compile(table->table, table->materialization)->unsupported_reason;

	/* An ALTER may have committed since the table was read, and none can once it is locked. */
	if ((reason == NULL || strcmp(reason, table->materialization->mode_reason) != 0) &&
		ConditionalLockRelationOid(table->table, ShareRowExclusiveLock) &&
		is_full_for_its_query(definition_read_materialization(table->table)))
	{
		table->materialization = definition_read_materialization(table->table);
		table->materialization->mode = reason == NULL ? REFRESH_CONTINUOUS : REFRESH_FULL;
		table->materialization->mode_reason = reason;
		definition_write_materialization(table->table, table->materialization);
		scope_set("lock_timeout", SOURCE_LOCK_WAIT);
		if (reason == NULL)
			review->maintenance = incremental_prepare(table);
	}
	scope_leave(scope);
}

/*
 * Reviews the mode of a FULL table, before the refresh's snapshot is taken. Returns the result
 * of incremental_prepare() if the table has become CONTINUOUS, and otherwise NULL.
 *
 * A table with a date formatter stays FULL, as it would lose its older partitions. A snapshot
 * that is older than the capture triggers could not be built on.
 */
IncrementalRefreshState *
mode_review(MatTable *table)
{
	MatTableDef *before = table->materialization;
	ModeReview review = {table, NULL};

	if (!is_full_for_its_query(before) || table->ticks || IsolationUsesXactSnapshot())
		return NULL;
	if (scope_try_optional(settle_mode, &review) != NULL)
	{
		table->materialization = before;
		return NULL;
	}
	if (review.maintenance != NULL)
		ereport(LOG, errmsg("materialized table \"%s\" is now refreshed in CONTINUOUS mode",
							get_rel_name(table->table)));
	return review.maintenance;
}
