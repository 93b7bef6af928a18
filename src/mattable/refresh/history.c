/*
 * history.c
 *	  Keep the older partitions of a table with a date formatter.
 *
 * Their rows may have been purged from the sources, so the table has the only copy.
 * Only a tick, or a REFRESH that the user has typed, replaces a partition. Whatever
 * makes another table recompute its query makes this one replace its current partition.
 *
 * Which rows are open to being replaced depends on the formatters, the time zone and the
 * mode. So DDL notes that as a condition, and is refused if it opens a row that the query no
 * longer returns. A table without ticks is open throughout. Its last_tick stays set until
 * that has been checked, so no way of losing the formatter gets around it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/definition_io.h"
#include "catalog/progress.h"
#include "catalog/run_as.h"
#include "distribution/scheme/formatter.h"
#include "distribution/scheme/layout.h"
#include "mattable/refresh/history.h"
#include "mattable/schedule/ticks.h"
#include "query/query.h"
#include "query/query_owner.h"
#include "util/commit.h"
#include "util/leaf_scan.h"
#include "util/sql.h"

/* A REFRESH of a whole table, typed in this transaction. */
typedef struct Waiver
{
	Oid table;
	TransactionId xid; /* of the subtransaction, which may be rolled back */
} Waiver;

static List *waivers;

/* Where a table's history ended before the DDL that is running. */
typedef struct Boundary
{
	Oid table;
	SubTransactionId subtransaction;
	const char *open; /* the condition for the rows that were not history */
	const char *zone;
	Timestamp clock; /* of last_tick, in that zone */
} Boundary;

static List *boundaries;

static bool
has_rows(Oid table)
{
	return leaves_have_rows(table, layout_leaves(table, AccessShareLock), GetLatestSnapshot());
}

/* Has the table been filled under a date formatter that is still in effect? It may be any table. */
bool
history_exists(Oid table)
{
	const MatTable *materialized = schedule_read(table);

	return materialized != NULL && materialized->ticks &&
		   (materialized->state->last_tick != NEVER || has_rows(table));
}

/*
 * Must a refresh that nobody has typed go partition by partition? Not the first fill, which
 * is also what follows the restore of a dump without rows.
 */
bool
history_is_kept(const MatTable *table)
{
	return table->ticks && (table->state->refreshed_at != NEVER || has_rows(table->table));
}

/* The user has given the history up. Writers cannot stand in the way for this transaction. */
void
history_waive(Oid table)
{
	commit_keep(&waivers, &(Waiver){table, GetCurrentTransactionId()}, sizeof(Waiver));
}

static bool
is_waived(Oid table)
{
	ListCell *cell;

	foreach(cell, waivers)
	{
		const Waiver *waiver = lfirst(cell);

		if (waiver->table == table && TransactionIdIsCurrentTransactionId(waiver->xid))
			return true;
	}
	return false;
}

/* A table from a dump that does not have its last_tick has history all the same. */
static Timestamp
clock_of_boundary(const MatTable *table)
{
	TimestampTz time = table->state->last_tick;

	return schedule_clock_at(table, time != NEVER ? time : GetCurrentTransactionStartTimestamp());
}

/* The condition for the rows that a refresh may replace, now or later. */
static const char *
open_rows(const MatTable *table)
{
	if (!table->ticks)
		return "true";
	return formatter_condition_from(table->table, table->definition, clock_of_boundary(table));
}

static Boundary *
find_boundary(Oid table)
{
	ListCell *cell;

	foreach(cell, boundaries)
	{
		Boundary *boundary = lfirst(cell);

		if (boundary->table == table && SubTransactionIsActive(boundary->subtransaction))
			return boundary;
	}
	return NULL;
}

static void
forget_boundary(Oid table)
{
	Boundary *boundary = find_boundary(table);

	if (boundary != NULL)
		boundary->table = InvalidOid;
}

static void
note_boundary(const MatTable *table)
{
	Boundary boundary = {table->table, GetCurrentSubTransactionId(),
						 MemoryContextStrdup(TopTransactionContext, open_rows(table)),
						 schedule_zone_name(table), clock_of_boundary(table)};

	forget_boundary(table->table);
	commit_keep(&boundaries, &boundary, sizeof(Boundary));
}

/* The query is run in the zone in which the rows were computed. */
static void
refuse_loss(const MatTable *table, const Boundary *before)
{
	char *reopened = psprintf("%s AND (%s) IS NOT TRUE", open_rows(table), before->open);
	Scope scope = query_owner_become(table->table, table->materialization);
	Difference *difference;

	scope_set("TimeZone", before->zone);
	PushCopiedSnapshot(GetLatestSnapshot());
	difference = query_compare(
		table->table, reopened,
		query_for_result(table->materialization->view, query_row_type(table->table), reopened));
	progress_end();
	if (difference->delete_count > 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("materialized table \"%s\" would lose rows that its query no longer returns",
				   get_rel_name(table->table)),
			table->ticks
				? errdetail("With these date formatters and this time zone, ticks would replace "
							"older partitions.")
				: errdetail(
					  "Only a date formatter in FULL mode keeps older partitions as they are."),
			errhint("To give those rows up, run ALTER MATERIALIZED TABLE %s REFRESH first, in the "
					"same transaction.",
					sql_table(table->table)));
	difference_end(difference);
	PopActiveSnapshot();
	scope_leave(scope);
}

static void
move_last_tick(MatTable *table, TimestampTz time)
{
	table->state->last_tick = time;
	definition_write_last_tick(table->table, time);
	refresh_state_write(table->state);
}

/*
 * Raises an error if the table's definition has changed so that a refresh could erase history.
 * Otherwise fits last_tick to that definition. Call it before any such refresh.
 */
void
history_review(MatTable *table)
{
	const Boundary *before = find_boundary(table->table);
	const Boundary all_closed = {.open = "false", .zone = schedule_zone_name(table)};
	TimestampTz last_tick = table->state->last_tick;

	if (before == NULL && (table->ticks || last_tick == NEVER))
		return;
	if (before == NULL)
		before = &all_closed;

	/* A clock that is put forward must not pass over a partition that is still open. */
	if (table->ticks && last_tick != NEVER && strcmp(before->zone, schedule_zone_name(table)) != 0)
		move_last_tick(table, Min(last_tick, schedule_time_at(table, before->clock)));

	if (strcmp(before->open, open_rows(table)) != 0 && !is_waived(table->table))
		refuse_loss(table, before);
	if (table->ticks)
		note_boundary(table);
	else
	{
		forget_boundary(table->table);
		move_last_tick(table, NEVER);
	}
}

/* Call once DDL has locked a table against refreshes. It may be any table. */
void
history_before_ddl(Oid table)
{
	if (history_exists(table))
		note_boundary(schedule_read(table));
}

/* Call when that DDL may have changed the table's ticks, given it some, or taken them away. */
void
history_during_ddl(Oid table)
{
	MatTable *materialized = schedule_read(table);
	RefreshState *state;
	Horizon horizon;

	if (materialized == NULL)
		return;
	history_review(materialized);
	state = materialized->state;
	if (!materialized->ticks || refresh_state_read(table)->last_tick != NEVER ||
		state->refreshed_at == NEVER)
		return;

	horizon = horizon_of_ticks(materialized, horizon_of_transactions(), NULL);
	horizon.time = Min(horizon.time, state->data_timestamp);
	state->last_tick = NEVER;
	ticks_close(materialized, horizon);
	move_last_tick(materialized, state->last_tick);
}

/* The same, at the end of the statement. */
void
history_after_ddl(Oid table)
{
	history_during_ddl(table);
	forget_boundary(table);
}

/* Does a part of a materialized table hold rows that no tick will replace? */
bool
history_is_in(Oid table, Oid part)
{
	const MatTable *materialized = schedule_read(table);
	Scope owner;
	Scope scope;
	bool found;

	if (!materialized->ticks)
		return false;
	owner = run_as_owner(table);
	scope = scope_enter_above_row_security();
	found = sql_select(psprintf("SELECT FROM ONLY %s WHERE (%s) IS NOT TRUE LIMIT 1",
								sql_table(part), open_rows(materialized)),
					   InvalidOid) != NIL;
	scope_leave(scope);
	scope_leave(owner);
	return found;
}
