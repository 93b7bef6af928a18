/*
 * history.c
 *	  Say which rows of a table are history, and keep DDL from opening them unnoticed.
 *
 * History is the rows that meet FROZEN WHERE, and the older partitions of a table with a date
 * formatter. They may have been purged from the sources, so the table has the only copy. Each is
 * a condition with bounds that only advance, and that a dump has with the rows. The first fill
 * ignores both. After it, refreshes replace only open rows (frozen_rows.c), but for REFRESH WHERE.
 *
 * A formatter differs in two ways. A tick replaces just the partitions up to its time, and so does
 * whatever makes another table recompute its query. And a plain REFRESH gives its history up.
 *
 * Which rows are open to being replaced depends on the formatters, the time zone and the
 * mode. So DDL notes that as a condition, and is refused if it opens a row that the query no
 * longer returns. A table without ticks is open throughout. Its last_tick stays set until
 * that has been checked, so no way of losing the formatter gets around it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/definition_io.h"
#include "catalog/progress.h"
#include "distribution/scheme/formatter.h"
#include "distribution/scheme/layout.h"
#include "ivm/tree/clock.h"
#include "mattable/frozen/frozen_condition.h"
#include "mattable/frozen/frozen_keys.h"
#include "mattable/frozen/history.h"
#include "mattable/schedule/ticks.h"
#include "query/condition.h"
#include "query/query.h"
#include "query/query_owner.h"
#include "util/commit.h"
#include "util/leaf_scan.h"
#include "util/sql.h"

#define NOTE_PURGED_BEFORE "purged_before"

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
 * Has the table had its first fill? That is also what follows the restore of a dump without rows.
 */
bool
history_is_filled(const MatTable *table)
{
	return table->state->refreshed_at != NEVER || has_rows(table->table);
}

/* Can the table have rows that its query no longer returns? */
bool
history_is_kept(const MatTable *table)
{
	return table->ticks || table->materialization->frozen != NULL;
}

/* Are the table's contents older than its freshness allows, with the time for a refresh? */
bool
history_is_behind(const MatTable *table)
{
	const RefreshState *state = table->state;

	return state->data_timestamp == NEVER ||
		   GetCurrentTimestamp() - state->data_timestamp >
			   table->freshness + 2 * state->expected_duration + USECS_PER_SEC;
}

/*
 * Returns the present bounds of the table's FROZEN WHERE. Call as the owner, under its settings.
 * An idle table records none, but its timestamp tells how far the clock has been.
 */
List *
history_bounds(const MatTable *table)
{
	Node *condition = table->materialization->frozen;

	return frozen_bounds_at(condition,
							clock_reading(Max(GetCurrentTimestamp(), table->state->refreshed_at)),
							frozen_read_bounds(table->table, condition));
}

/* Returns the condition for the rows that are frozen now. Call as history_bounds(). */
static Node *
frozen_now(const MatTable *table)
{
	if (table->materialization->frozen == NULL)
		return makeBoolConst(false, false);
	return frozen_with_bounds(table->materialization->frozen, history_bounds(table));
}

/* The user has given the history up. Writers cannot stand in the way for this transaction. */
void
history_waive(Oid table)
{
	commit_keep(&waivers, &(Waiver){table, GetCurrentTransactionId()}, sizeof(Waiver));
	history_forget_purged(table);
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

/*
 * Returns the local time before whose partition a table with ticks has history. One from a dump
 * that does not have its last_tick has history all the same.
 */
Timestamp
history_boundary(const MatTable *table)
{
	TimestampTz time = table->state->last_tick;

	return schedule_clock_at(table, time != NEVER ? time : GetCurrentTransactionStartTimestamp());
}

/* The condition for the rows that ticks may replace, now or later. */
static const char *
open_to_ticks(const MatTable *table)
{
	if (!table->ticks)
		return "true";
	return formatter_condition_from(table->table, table->definition, history_boundary(table));
}

/* The condition for the rows that are not history of either kind. Call as history_bounds(). */
const char *
history_open_rows(const MatTable *table)
{
	return psprintf("%s AND (%s) IS NOT TRUE", open_to_ticks(table),
					condition_text(table->table, frozen_now(table)));
}

/* The condition for the rows that come before a local time's partition, under a date formatter. */
char *
history_rows_before(const MatTable *table, Timestamp time)
{
	return psprintf("(%s) IS NOT TRUE",
					formatter_condition_from(table->table, table->definition, time));
}

static Timestamp
read_purged_before(Oid table)
{
	List *notes = definition_read_notes(table, NOTE_PURGED_BEFORE);
	Timestamp time = notes != NIL ? strtoll(linitial(notes), NULL, 10) : DT_NOBEGIN;

	return IS_VALID_TIMESTAMP(time) ? time : DT_NOBEGIN;
}

/* Records that a date formatter's partitions before a local time may have lost their sources. */
void
history_extend_purged(Oid table, Timestamp before)
{
	definition_write_notes(
		table, NOTE_PURGED_BEFORE,
		list_make1(psprintf(INT64_FORMAT, Max(before, read_purged_before(table)))));
}

/* Forgets what history_extend_purged() has recorded. The caller has locked refreshes out. */
void
history_forget_purged(Oid table)
{
	definition_write_notes(table, NOTE_PURGED_BEFORE, NIL);
}

/* The condition for a date formatter's rows whose sources may have expired, or NULL. */
char *
history_purged_rows(const MatTable *table)
{
	Timestamp before = table->ticks ? read_purged_before(table->table) : DT_NOBEGIN;

	return before != DT_NOBEGIN ? history_rows_before(table, before) : NULL;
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
						 MemoryContextStrdup(TopTransactionContext, open_to_ticks(table)),
						 schedule_zone_name(table), history_boundary(table)};

	forget_boundary(table->table);
	commit_keep(&boundaries, &boundary, sizeof(Boundary));
}

/* Counts the rows that meet the condition, and that the query no longer returns. */
static int64
count_lost_rows(const MatTable *table, const char *condition)
{
	Difference *difference;

	PushCopiedSnapshot(GetLatestSnapshot());
	difference = query_compare(
		table->table, condition,
		query_for_result(table->materialization->view, query_row_type(table->table), condition));
	progress_end();
	difference_end(difference);
	PopActiveSnapshot();
	return difference->delete_count;
}

/* The query is run in the zone in which the rows were computed. */
static void
refuse_loss(const MatTable *table, const Boundary *before)
{
	Scope scope = query_owner_become(table->table, table->materialization);
	char *reopened = psprintf("%s AND (%s) IS NOT TRUE", history_open_rows(table), before->open);

	scope_set("TimeZone", before->zone);
	if (count_lost_rows(table, reopened) > 0)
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
	scope_leave(scope);
}

/* Rows that a change to FROZEN WHERE opens. */
typedef struct Thaw
{
	const MatTable *table;
	const char *condition;
	int64 lost_rows;
} Thaw;

static void
measure_thaw(void *argument)
{
	Thaw *thaw = argument;

	thaw->lost_rows = count_lost_rows(thaw->table, thaw->condition);
}

/* Warns of what the next refresh does to rows that were frozen. A failing query is no obstacle. */
static void
warn_of_thaw(const MatTable *table, Node *before)
{
	Thaw thaw = {.table = table,
				 .condition = psprintf("%s AND %s", history_open_rows(table),
									   condition_text(table->table, before))};
	const char *name = get_rel_name(table->table);

	if (scope_try_optional(measure_thaw, &thaw) != NULL)
		ereport(WARNING,
				errmsg("the next refresh of \"%s\" may remove rows that were frozen", name),
				errdetail("Its query fails, so they could not be counted."));
	else if (thaw.lost_rows > 0)
		ereport(WARNING,
				errmsg_plural(
					"the next refresh of \"%s\" will remove or change %lld row that was frozen",
					"the next refresh of \"%s\" will remove or change %lld rows that were frozen",
					thaw.lost_rows, name, (long long) thaw.lost_rows),
				errdetail("Its query no longer returns them as they are."),
				errhint("To keep them, roll back, or use SET FROZEN WHERE before that refresh."));
}

/*
 * Gives the table a condition for FROZEN WHERE, or with NULL none. Returns whether rows may have
 * thawed, so that the table needs a full refresh. The caller has locked refreshes out.
 */
bool
history_set_frozen(Oid table, Node *condition)
{
	MatTable *materialized = schedule_read(table);
	MatTableDef *materialization = materialized->materialization;
	bool is_first = materialization->frozen == NULL;
	bool is_filled = history_is_filled(materialized);
	Scope scope = query_owner_become(table, materialization);
	Node *before = frozen_now(materialized);
	MissedRange all = {0};
	bool thaws;

	materialization->frozen = condition;
	definition_write_materialization(table, materialization);
	frozen_write_bounds(table, NIL);
	frozen_forget_purged(table);
	if (condition != NULL)
		all.to = history_bounds(materialized);
	frozen_write_bounds(table, all.to);
	frozen_write_missed(table,
						is_first && is_filled && history_is_behind(materialized) ? &all : NULL);

	thaws = !is_first && is_filled && !condition_implies(before, frozen_now(materialized));
	if (thaws)
		warn_of_thaw(materialized, before);
	scope_leave(scope);

	/* The statement or its transaction may have yet to declare a key. */
	commit_before(frozen_keys_advise, table);
	return thaws;
}

/*
 * Call before the table gets another time zone. Records the bounds, so that they do not fall with
 * the local clock. Raises an error if rows would thaw all the same, as when a date is compared with
 * an instant.
 */
void
history_before_zone(Oid table, const char *zone)
{
	const MatTable *materialized = schedule_read(table);
	Difference *difference;
	char *frozen;
	Scope scope;

	if (materialized->materialization->frozen == NULL)
		return;
	scope = query_owner_become(table, materialized->materialization);
	frozen_write_bounds(table, history_bounds(materialized));
	frozen = condition_text(table, frozen_now(materialized));

	PushCopiedSnapshot(GetLatestSnapshot());
	difference = difference_begin(query_row_type(table));
	query_read_contents(table, frozen, difference_add_old, difference);
	scope_set("TimeZone", zone);
	query_read_contents(table, frozen, difference_add_new, difference);
	difference_compute(difference);
	if (difference->delete_count > 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"rows of materialized table \"%s\" would no longer be frozen in time zone \"%s\"",
				get_rel_name(table), zone),
			errhint("First use SET FROZEN WHERE with a condition that they meet in both zones."));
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

	if (strcmp(before->open, open_to_ticks(table)) != 0 && !is_waived(table->table))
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

/* Has the table, or a part of it, a row that meets the condition? The caller is its owner. */
bool
history_has_row(Oid part, const char *condition)
{
	char *query = psprintf("SELECT FROM %s WHERE %s LIMIT 1", sql_table(part), condition);
	Scope scope = scope_enter_above_row_security();
	bool found = sql_select(query, InvalidOid) != NIL;

	scope_leave(scope);
	return found;
}

/* Has a part of the table a row for which being open "IS TRUE", or "IS NOT TRUE"? */
static bool
has_row(const MatTable *table, Oid part, const char *test)
{
	Scope owner = query_owner_become(table->table, table->materialization);
	bool found = history_has_row(part, psprintf("(%s) %s", history_open_rows(table), test));

	scope_leave(owner);
	return found;
}

/* Does a leaf of a materialized table hold rows that no refresh will replace? */
bool
history_is_in(Oid table, Oid part)
{
	const MatTable *materialized = schedule_read(table);

	return history_is_kept(materialized) && get_rel_relkind(part) != RELKIND_PARTITIONED_TABLE &&
		   has_row(materialized, part, "IS NOT TRUE");
}

/* Does a part of a materialized table, with all below it, hold rows that a refresh may replace? */
bool
history_has_open_rows(const MatTable *table, Oid part)
{
	return has_row(table, part, "IS TRUE");
}
