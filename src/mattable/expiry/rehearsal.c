/*
 * rehearsal.c
 *	  Run the queries of rollups with and without a partition of their source, and compare.
 *
 * A table without history follows its sources, and so has nothing to lose. One with history must
 * not have an open row changed by the drop, or that row would later freeze as it then is. No rule
 * on columns could tell that for every query, with its views, joins and time zones. Running it
 * does.
 *
 * Both runs have one snapshot, and are in a subtransaction that is rolled back. The partition is
 * hidden for one of them. Materialized tables without history that lie between the source and a
 * rollup are recomputed for each. Each query runs as its table's owner.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/dependency_graph.h"
#include "catalog/progress.h"
#include "distribution/online/locks.h"
#include "distribution/partition/hide_partition.h"
#include "distribution/scheme/retention.h"
#include "ivm/tree/clock.h"
#include "mattable/apply/apply.h"
#include "mattable/expiry/rehearsal.h"
#include "mattable/frozen/bucket_ranges.h"
#include "mattable/frozen/frozen_condition.h"
#include "mattable/frozen/history.h"
#include "query/condition.h"
#include "query/query.h"
#include "query/query_owner.h"
#include "util/lock.h"

/* The search for the time at which purged rows froze goes no further back. */
#define OLDEST_CLOCK (INT64CONST(1000) * 365 * USECS_PER_DAY)

typedef enum RowClass
{
	ROWS_OPEN,
	ROWS_FROZEN
} RowClass;

typedef enum Quantifier
{
	ALL_ROWS,
	ANY_ROW
} Quantifier;

typedef struct Rehearsal
{
	const Part *partition;
	List *between; /* MatTables without history on the way to a rollup, upstream first */
	List *rollups;
	void (*announce)(Oid table);
	RowClass rows; /* those that are being compared */
} Rehearsal;

/* One rollup's rows, without the partition as the old ones, and with it as the new ones. */
typedef struct Comparison
{
	Rollup *rollup;
	const char *condition;
	Difference *difference;
} Comparison;

/* Finds the rollups that the drop can reach. It stops at them, if their open rows stay the same. */
static void
choose_tables(Rehearsal *rehearsal, Oid source, List *readers)
{
	List *changing = list_make1_oid(source);
	List *needed = NIL;
	ListCell *cell;

	foreach(cell, readers)
	{
		const MatTable *reader = lfirst(cell);
		List *inputs = graph_inputs(reader->table);
		Rollup *rollup;

		if (list_length(list_difference_oid(inputs, changing)) == list_length(inputs))
			continue;
		if (!history_is_kept(reader))
		{
			changing = lappend_oid(changing, reader->table);
			continue;
		}
		rollup = palloc0(sizeof(Rollup));
		rollup->table = reader;
		rehearsal->rollups = lappend(rehearsal->rollups, rollup);
		needed = list_concat(needed, graph_all_inputs(reader->table));
	}
	foreach(cell, readers)
	{
		Oid reader = ((MatTable *) lfirst(cell))->table;

		if (list_member_oid(changing, reader) && list_member_oid(needed, reader))
			rehearsal->between = lappend(rehearsal->between, lfirst(cell));
	}
}

/* Becomes the owner, under settings that make two runs add up their floats in the same order. */
static Scope
enter_table(const Rehearsal *rehearsal, const MatTable *table)
{
	Scope scope;

	rehearsal->announce(table->table);
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
	scope = query_owner_become(table->table, table->materialization);
	scope_set("max_parallel_workers_per_gather", "0");
	scope_set("synchronize_seqscans", "off");
	return scope;
}

static Query *
query_for(const MatTable *table, const char *condition)
{
	Query *query =
		query_for_result(table->materialization->view, query_row_type(table->table), condition);

	bucket_ranges_add(query);
	return query;
}

static void
recompute(const Rehearsal *rehearsal, const MatTable *table)
{
	Scope scope = enter_table(rehearsal, table);
	RefreshState state = *table->state;
	RefreshRun run = {0};

	apply_difference(layout_make(table->table, table->definition, true),
					 query_compare(table->table, "true", query_for(table, "true")), &state, &run);
	scope_leave(scope);
}

/* A RowHandler. The rows are never deleted, so any place will do. */
static void
add_old_row(TupleTableSlot *row, void *difference)
{
	ItemPointerData place;

	ItemPointerSet(&place, 0, FirstOffsetNumber);
	difference_add_stored(difference, row, RelationRelationId, &place);
}

/* Gives the handler the rows of each rollup's query, over the source as it now looks. */
static void
run_queries(const Rehearsal *rehearsal, List *comparisons, RowHandler handler)
{
	ListCell *cell;

	foreach(cell, rehearsal->between)
		recompute(rehearsal, lfirst(cell));
	foreach(cell, comparisons)
	{
		const Comparison *comparison = lfirst(cell);
		Scope scope = enter_table(rehearsal, comparison->rollup->table);

		query_run(query_for(comparison->rollup->table, comparison->condition), NULL, handler,
				  comparison->difference);
		scope_leave(scope);
	}
}

static Comparison *
begin_comparison(const Rehearsal *rehearsal, Rollup *rollup)
{
	const MatTable *table = rollup->table;
	Node *frozen = table->materialization->frozen;
	Comparison *comparison = palloc(sizeof(Comparison));
	Scope scope = enter_table(rehearsal, table);
	const MissedRange *missed = frozen != NULL ? frozen_read_missed(table->table, frozen) : NULL;

	comparison->rollup = rollup;
	if (rehearsal->rows == ROWS_FROZEN && table->ticks)
		comparison->condition = psprintf("(%s) IS NOT TRUE", history_open_rows(table));
	else if (rehearsal->rows == ROWS_FROZEN)
		comparison->condition =
			condition_text(table->table, frozen_with_bounds(frozen, history_bounds(table)));
	else if (missed == NULL)
		comparison->condition = history_open_rows(table);
	else
		comparison->condition =
			psprintf("(%s) OR %s", history_open_rows(table),
					 condition_text(table->table, frozen_missed_condition(frozen, missed)));
	comparison->difference = difference_begin(query_row_type(table->table));
	scope_leave(scope);
	return comparison;
}

/* Returns the condition for the rows that were history of one kind at a time. */
typedef char *(*HistoryAt)(const MatTable *table, Timestamp time);

static List *
bounds_at(const MatTable *table, TimestampTz time)
{
	return frozen_bounds_at(table->materialization->frozen, clock_reading(time), NIL);
}

/* A HistoryAt. */
static char *
frozen_at(const MatTable *table, TimestampTz time)
{
	return condition_text(
		table->table, frozen_with_bounds(table->materialization->frozen, bounds_at(table, time)));
}

/* Do all of the rows meet the condition, or does any? */
static bool
rows_meet(const MatTable *table, Tuplestorestate *rows, const char *condition, Quantifier which)
{
	ConditionTest *test = condition_test_make(table->table, condition);
	TupleTableSlot *row =
		MakeSingleTupleTableSlot(query_row_type(table->table), &TTSOpsMinimalTuple);
	bool undecided = which == ALL_ROWS;
	bool result = undecided;

	tuplestore_rescan(rows);
	while (result == undecided && tuplestore_gettupleslot(rows, true, false, row))
		result = condition_test(test, row);
	ExecDropSingleTupleTableSlot(row);
	return result;
}

/* Returns when all of the rows, or any, had first become history. They have by the given time. */
static Timestamp
closing_time(const MatTable *table, Tuplestorestate *rows, HistoryAt history, Timestamp late,
			 Quantifier which)
{
	Timestamp early = late - OLDEST_CLOCK;

	while (late - early > 1)
	{
		Timestamp middle = early + (late - early) / 2;

		if (rows_meet(table, rows, history(table, middle), which))
			late = middle;
		else
			early = middle;
	}
	return late;
}

/*
 * Lowers *time to when the last of the rows became history, or returns false if one is not by then.
 *
 * Also notes if the rollup has no row at all of their period. They have then been loaded after it
 * had closed, and were never counted. A few late rows in a period that it has are no such case, and
 * neither is a period that the rollup may have let expire itself.
 */
static bool
examine_period(Rollup *rollup, Tuplestorestate *rows, HistoryAt history, Timestamp *time)
{
	const MatTable *table = rollup->table;
	Timestamp first;

	if (!rows_meet(table, rows, history(table, *time), ALL_ROWS))
		return false;
	*time = closing_time(table, rows, history, *time, ALL_ROWS);
	first = closing_time(table, rows, history, *time, ANY_ROW);

	/* A row that is history at any time, as by a condition without the clock, has no period. */
	if (!retention_is_declared(table->definition) &&
		!rows_meet(table, rows, history(table, first - 1), ANY_ROW) &&
		!history_has_row(table->table, psprintf("(%s) AND (%s) IS NOT TRUE", history(table, *time),
												history(table, first - 1))))
		rollup->lacks_period = true;
	return true;
}

/* Narrows what the rollup takes for purged to what it needs to cover these rows. */
static void
narrow_purge(Rollup *rollup, Tuplestorestate *rows)
{
	TimestampTz time = GetCurrentTimestamp();

	if (rollup->purged_bounds != NIL && examine_period(rollup, rows, frozen_at, &time))
		rollup->purged_bounds = bounds_at(rollup->table, time);
	if (rollup->table->ticks)
		(void) examine_period(rollup, rows, history_rows_before, &rollup->purged_before);
}

static void
end_comparison(const Rehearsal *rehearsal, const Comparison *comparison)
{
	Rollup *rollup = comparison->rollup;
	Difference *difference = comparison->difference;
	Scope scope = enter_table(rehearsal, rollup->table);

	difference_compute(difference);
	if (rehearsal->rows == ROWS_OPEN)
		rollup->loses_open_rows = !difference_is_empty(difference);
	else if (tuplestore_tuple_count(difference->inserts) > 0)
		narrow_purge(rollup, difference->inserts);
	else
		rollup->loses_frozen_rows = !difference_is_empty(difference);
	difference_end(difference);
	scope_leave(scope);
}

/* Hides all of the table but the partition. */
static void
hide_the_rest(const Part *partition)
{
	ListCell *cell;

	for (const Part *part = partition; part->parent != NULL; part = part->parent)
	{
		foreach(cell, find_inheritance_children(part->parent->relation, NoLock))
		{
			if (lfirst_oid(cell) != part->relation)
				hide_partition(part->parent->relation, lfirst_oid(cell));
		}
	}
}

/* Makes both runs, and leaves what they show in the Rollups. The caller rolls the rest back. */
static void
compare(void *argument)
{
	const Rehearsal *rehearsal = argument;
	const Part *partition = rehearsal->partition;
	List *comparisons = NIL;
	ListCell *cell;

	foreach(cell, rehearsal->between)
		lock_for_refresh(((MatTable *) lfirst(cell))->table, true);
	PushCopiedSnapshot(GetLatestSnapshot());
	foreach(cell, rehearsal->rollups)
	{
		Rollup *rollup = lfirst(cell);

		if (rehearsal->rows == ROWS_OPEN || rollup->loses_frozen_rows)
			comparisons = lappend(comparisons, begin_comparison(rehearsal, rollup));
	}

	/* Which frozen rows come from the partition shows without reading the rest of the source. */
	if (rehearsal->rows == ROWS_FROZEN && rehearsal->between == NIL)
		hide_the_rest(partition);
	hide_partition(partition->parent->relation, partition->relation);
	run_queries(rehearsal, comparisons, add_old_row);
	unhide_partition(partition->parent->relation, partition->relation);
	run_queries(rehearsal, comparisons, difference_add_new);
	foreach(cell, comparisons)
		end_comparison(rehearsal, lfirst(cell));
	PopActiveSnapshot();
}

static void
compare_and_roll_back(void *rehearsal)
{
	locks_not_kept(compare, rehearsal);
	progress_end();
}

/*
 * Returns a Rollup for each of the table's readers that has history at stake. The readers are
 * MatTables, upstream first, that are locked against DDL; so is the table.
 */
List *
rehearse_drop(Oid table, const Part *partition, List *readers, void (*announce)(Oid table))
{
	Rehearsal rehearsal = {.partition = partition, .announce = announce, .rows = ROWS_OPEN};
	ListCell *cell;

	choose_tables(&rehearsal, table, readers);
	if (rehearsal.rollups != NIL)
		compare_and_roll_back(&rehearsal);
	foreach(cell, rehearsal.rollups)
	{
		Rollup *rollup = lfirst(cell);
		Scope scope;

		if (rollup->loses_open_rows)
			return rehearsal.rollups;

		/* All that is history may be purged, until we know better. */
		scope = query_owner_become(rollup->table->table, rollup->table->materialization);
		if (rollup->table->materialization->frozen != NULL)
			rollup->purged_bounds = history_bounds(rollup->table);
		if (rollup->table->ticks)
			rollup->purged_before = history_boundary(rollup->table);
		rollup->loses_frozen_rows = true;
		scope_leave(scope);
	}

	/* A query may fail on a source that has so few rows. */
	rehearsal.rows = ROWS_FROZEN;
	if (rehearsal.rollups != NIL)
		(void) scope_try_optional(compare_and_roll_back, &rehearsal);
	return rehearsal.rollups;
}
