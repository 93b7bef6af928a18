/*
 * frozen_rows.c
 *	  Keep frozen rows out of the differences and deltas that a refresh writes.
 *
 * Every refresh gets what it writes from here. The circuit knows nothing of this: its stores follow
 * the sources, and so a purge frees them.
 *
 * A row of the query that meets the condition is an *arrival*. It is written only if it has the key
 * of an open row, whose last update it then is. Without a key, each version is judged by itself.
 *
 * Rows that have frozen since the table was last up to date are compared all the same. If they
 * differ, their range is recorded for the status view. A purge only takes rows away, so that by
 * itself counts only if the table was behind its freshness. If rows freeze by updates that no key
 * follows, we cannot tell when one has, and so all are compared.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/definition_io.h"
#include "mattable/apply/row_index.h"
#include "mattable/frozen/bucket_ranges.h"
#include "mattable/frozen/frozen_condition.h"
#include "mattable/frozen/frozen_keys.h"
#include "mattable/frozen/frozen_rows.h"
#include "mattable/frozen/history.h"
#include "query/condition.h"
#include "query/query.h"

/* Is set once a row of the query has been left out for its key. */
#define NOTE_KEY_TAKEN "key_taken"

/* A comparison, in the key columns only, of the rows that meet a condition. */
typedef struct KeyCensus
{
	ConditionTest *is_counted;
	List *columns;
	TupleTableSlot *key;
	Difference *difference;
} KeyCensus;

/* Two comparisons in one pass, each of the rows that meet a condition. */
typedef struct RowSieve
{
	ConditionTest *is_written;
	Difference *written;
	ConditionTest *is_watched;
	Difference *watched;
	Tuplestorestate *unwritten; /* gets the query's other rows, unless it is NULL */
	KeyCensus *census;			/* a third comparison, or NULL */
} RowSieve;

/*
 * Returns the bounds as of the table's contents. The recorded ones say more after a restore, but
 * are too high if an upstream table has lagged.
 */
static List *
settled_bounds(const MatTable *table)
{
	Node *condition = table->materialization->frozen;
	const RefreshState *state = table->state;
	List *recorded = frozen_read_bounds(table->table, condition);

	if (state->data_timestamp == NEVER)
		return recorded;
	return frozen_bounds_at(condition, state->data_timestamp,
							state->data_timestamp < state->refreshed_at ? NIL : recorded);
}

/* Fixes which rows are frozen. Call once the snapshot is taken, so that no purge is ahead of it. */
FrozenRows *
frozen_rows_begin(const MatTable *table)
{
	FrozenRows *frozen = palloc0(sizeof(FrozenRows));
	Node *condition = table->materialization->frozen;

	frozen->table = table;
	if (condition == NULL)
		return frozen;
	frozen->bounds = history_bounds(table);
	if (!history_is_filled(table))
		return frozen;
	frozen->settled_bounds = settled_bounds(table);
	if (frozen->settled_bounds == NIL)
		frozen->settled_bounds = frozen->bounds;
	frozen->condition = condition_text(table->table, frozen_with_bounds(condition, frozen->bounds));
	if (frozen->bounds == NIL && frozen_keys_are_lacking(table))
		frozen->settled = "false";
	else
		frozen->settled =
			condition_text(table->table, frozen_with_bounds(condition, frozen->settled_bounds));
	frozen->keys = frozen_keys_identifying(table, condition);
	frozen->advised = frozen_read_missed(table->table, condition);
	frozen->was_behind = history_is_behind(table);
	return frozen;
}

static char *
open_rows(const FrozenRows *frozen)
{
	return frozen->condition != NULL ? psprintf("(%s) IS NOT TRUE", frozen->condition) : "true";
}

static char *
unsettled_rows(const FrozenRows *frozen)
{
	return psprintf("%s AND (%s) IS NOT TRUE", frozen->condition, frozen->settled);
}

/* Returns the row with nulls in all but the key's columns. */
static TupleTableSlot *
key_of_row(const KeyCensus *census, const TupleTableSlot *row)
{
	ListCell *cell;

	ExecStoreAllNullTuple(census->key);
	foreach(cell, census->columns)
	{
		census->key->tts_values[lfirst_int(cell) - 1] = row->tts_values[lfirst_int(cell) - 1];
		census->key->tts_isnull[lfirst_int(cell) - 1] = row->tts_isnull[lfirst_int(cell) - 1];
	}
	return census->key;
}

static void
sift_old(TupleTableSlot *row, void *argument)
{
	RowSieve *sieve = argument;

	if (condition_test(sieve->is_written, row))
		difference_add_old(row, sieve->written);
	if (condition_test(sieve->is_watched, row))
		difference_add_old(row, sieve->watched);
	if (sieve->census != NULL && condition_test(sieve->census->is_counted, row))
	{
		const Datum *system = row->tts_values + sieve->written->row_type->natts;

		difference_add_stored(sieve->census->difference, key_of_row(sieve->census, row),
							  DatumGetObjectId(system[0]),
							  (ItemPointer) DatumGetPointer(system[1]));
	}
}

static void
sift_new(TupleTableSlot *row, void *argument)
{
	RowSieve *sieve = argument;

	if (condition_test(sieve->is_written, row))
		difference_add_new(row, sieve->written);
	else if (sieve->unwritten != NULL)
		tuplestore_putvalues(sieve->unwritten, sieve->written->row_type, row->tts_values,
							 row->tts_isnull);
	if (sieve->census != NULL)
		difference_add_new(key_of_row(sieve->census, row), sieve->census->difference);
	if (condition_test(sieve->is_watched, row))
		difference_add_new(row, sieve->watched);
}

/* Prepares to compare the rows that meet one condition, and those that meet another. */
static RowSieve
make_sieve(Oid table, const char *written, const char *watched)
{
	return (RowSieve){.is_written = condition_test_make(table, written),
					  .written = difference_begin(query_row_type(table)),
					  .is_watched = condition_test_make(table, watched),
					  .watched = difference_begin(query_row_type(table))};
}

/* Passes the table's rows that meet the condition through the sieve, and then the query's. */
static void
sift(RowSieve *sieve, Oid table, const char *condition, Query *query)
{
	query_read_both(table, condition, query, sift_old, sift_new, sieve);
	difference_compute(sieve->written);
	difference_compute(sieve->watched);
}

/* Returns the query for the table's rows that meet the condition. */
static Query *
query_for_rows(const MatTable *table, const char *condition)
{
	Query *query =
		query_for_result(table->materialization->view, query_row_type(table->table), condition);

	bucket_ranges_add(query);
	return query;
}

/* Leaves out the new rows that have the key of a row which meets the condition. */
static void
keep_keys(const MatTable *table, const char *kept, Difference *difference)
{
	List *keys = tuplestore_tuple_count(difference->inserts) > 0 ? frozen_keys_all(table) : NIL;
	Tuplestorestate *remaining;

	if (keys == NIL)
		return;
	remaining = frozen_keys_select_free(table->table, keys, kept, difference->inserts);
	if (tuplestore_tuple_count(remaining) < tuplestore_tuple_count(difference->inserts))
		definition_write_notes(table->table, NOTE_KEY_TAKEN, list_make1("true"));
	tuplestore_end(difference->inserts);
	difference->inserts = remaining;
}

/*
 * Gives the handler the arrivals that have the key of an open row which meets the condition, and
 * ends their store. An order that is placed and closed between two refreshes has no such row. If no
 * bound says that it has come late, it counts as missed.
 */
static void
admit_arrivals(FrozenRows *frozen, const char *condition, Tuplestorestate *arrivals,
			   RowHandler handler, void *argument)
{
	Oid table = frozen->table->table;
	TupleTableSlot *row = MakeSingleTupleTableSlot(query_row_type(table), &TTSOpsMinimalTuple);
	Tuplestorestate *rows = frozen_keys_select_taken(
		table, frozen->keys, psprintf("%s AND %s", condition, open_rows(frozen)), arrivals);

	while (tuplestore_gettupleslot(rows, true, false, row))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		handler(row, argument);
	}
	ExecDropSingleTupleTableSlot(row);
	tuplestore_end(rows);
	if (frozen->bounds == NIL)
	{
		rows = frozen_keys_select_free(table, frozen->keys, "true", arrivals);
		frozen->missed_inserts |= tuplestore_tuple_count(rows) > 0;
		tuplestore_end(rows);
	}
	tuplestore_end(arrivals);
}

static void
add_to_store(TupleTableSlot *row, void *store)
{
	tuplestore_puttupleslot(store, row);
}

static void
add_to_delta(TupleTableSlot *row, void *delta)
{
	delta_add_weighted(delta, row, 1);
}

/* Leaves out the new rows that have the key of a frozen one, as they would be changes to it. */
void
frozen_rows_keep_keys(const FrozenRows *frozen, Difference *difference)
{
	if (frozen->condition != NULL)
		keep_keys(frozen->table, frozen->condition, difference);
}

/*
 * Returns what turns the table's open rows that meet the condition into those of the query. With
 * NULL, that is the table's own query.
 */
Difference *
frozen_rows_compare(FrozenRows *frozen, const char *condition, Query *query)
{
	Oid table = frozen->table->table;
	const char *compared = condition;
	RowSieve sieve;

	if (frozen->condition != NULL)
		compared = psprintf("%s AND (%s) IS NOT TRUE", condition, frozen->settled);
	if (query == NULL)
		query = query_for_rows(frozen->table, frozen->keys != NIL ? condition : compared);
	if (frozen->condition == NULL)
		return query_compare(table, condition, query);

	sieve = make_sieve(table, open_rows(frozen), unsettled_rows(frozen));
	if (frozen->keys != NIL)
		sieve.unwritten = tuplestore_begin_heap(false, false, work_mem);
	sift(&sieve, table, compared, query);
	if (frozen->keys != NIL)
		admit_arrivals(frozen, condition, sieve.unwritten, add_to_store, sieve.written->inserts);
	frozen->missed_inserts |= tuplestore_tuple_count(sieve.watched->inserts) > 0;
	frozen->missed_deletes |= sieve.watched->delete_count > 0;
	difference_end(sieve.watched);
	frozen_rows_keep_keys(frozen, sieve.written);
	return sieve.written;
}

/* Returns what is to be written of a delta of the query's result, or NULL if nothing is. */
Delta *
frozen_rows_filter_delta(FrozenRows *frozen, DeltaPool *pool, Delta *delta)
{
	ConditionTest *is_frozen;
	ConditionTest *is_settled;
	Tuplestorestate *arrivals = NULL;
	TupleDesc row_type;
	TupleTableSlot *row;
	Delta *open;

	if (frozen->condition == NULL || delta == NULL)
		return delta;
	is_frozen = condition_test_make(frozen->table->table, frozen->condition);
	is_settled = condition_test_make(frozen->table->table, frozen->settled);
	row_type = query_row_type(frozen->table->table);
	if (frozen->keys != NIL)
		arrivals = tuplestore_begin_heap(false, false, work_mem);
	open = delta_create_rows(pool, delta->type);
	row = MakeSingleTupleTableSlot(delta->type, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(delta->rows, true, false, row))
	{
		bool is_insert;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		if (!condition_test(is_frozen, row))
		{
			delta_add_row(row, open);
			continue;
		}
		is_insert = DatumGetInt64(row->tts_values[delta->type->natts - 1]) > 0;
		if (is_insert && arrivals != NULL)
			tuplestore_putvalues(arrivals, row_type, row->tts_values, row->tts_isnull);
		if (condition_test(is_settled, row))
			continue;
		frozen->missed_inserts |= is_insert;
		frozen->missed_deletes |= !is_insert;
	}
	ExecDropSingleTupleTableSlot(row);
	if (arrivals != NULL)
		admit_arrivals(frozen, "true", arrivals, add_to_delta, open);
	return tuplestore_tuple_count(open->rows) > 0 ? open : NULL;
}

/* Records the bounds, and what has been missed. Call after a refresh that was not of one part. */
void
frozen_rows_end(const FrozenRows *frozen)
{
	Oid table = frozen->table->table;
	Node *condition = frozen->table->materialization->frozen;
	const MissedRange *earlier = frozen->advised;

	if (condition == NULL)
		return;
	frozen_write_bounds(table, frozen->bounds);
	if (!frozen->missed_inserts && !(frozen->missed_deletes && frozen->was_behind))
		return;
	frozen_write_missed(
		table,
		&(MissedRange){earlier != NULL ? earlier->from : frozen->settled_bounds, frozen->bounds});
}

/*
 * Could a row have frozen on its way into or out of the rows that meet the condition? A refresh of
 * just those would then double it or lose it.
 */
bool
frozen_rows_may_cross(const FrozenRows *frozen, const char *condition)
{
	return frozen->keys != NIL &&
		   frozen_keys_identifying(frozen->table,
								   condition_parse(frozen->table->table, condition)) != NIL;
}

/* Prepares to find the table's rows that meet the condition, and whose keys the query lacks. */
static KeyCensus *
begin_census(Oid table, Node *condition)
{
	KeyCensus *census = palloc(sizeof(KeyCensus));

	census->is_counted = condition_test_make(table, condition_text(table, condition));
	census->columns = row_index_choose_columns(table);
	census->key = MakeSingleTupleTableSlot(query_row_type(table), &TTSOpsVirtual);
	census->difference = difference_begin(query_row_type(table));
	return census;
}

/*
 * Ends a census of the missed range, and raises an error if a row there would go without a
 * successor. The status view asks for that range to be refreshed, but cannot tell a missed delete
 * from a purge, nor know of a purge since.
 */
static void
refuse_erasure(Oid table, KeyCensus *census)
{
	int64 count;

	difference_compute(census->difference);
	count = census->difference->delete_count;
	difference_end(census->difference);
	ExecDropSingleTupleTableSlot(census->key);
	if (count > 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg_plural("refresh would erase %lld frozen row of materialized table \"%s\"",
							  "refresh would erase %lld frozen rows of materialized table \"%s\"",
							  count, (long long) count, get_rel_name(table)),
				errdetail("The sources of the range in refresh_where may have been purged."),
				errhint("Leave what is purged out of the condition. To clear the range, which also "
						"lifts this check, repeat SET FROZEN WHERE."));
}

/*
 * Raises an error if a row that meets the condition would be replaced, though expiry has dropped
 * rows that it was computed from. A group that has lost only some would silently get a lower value.
 */
static void
refuse_purged(const MatTable *table, const char *condition, const char *purged, const char *detail,
			  const char *lift)
{
	char *both = psprintf("(%s) AND %s", condition, purged);
	Difference *difference = query_compare(table->table, both, query_for_rows(table, both));
	int64 count = difference->delete_count;

	difference_end(difference);
	if (count > 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg_plural(
					"refresh would replace %lld frozen row of \"%s\" whose sources have expired",
					"refresh would replace %lld frozen rows of \"%s\" whose sources have expired",
					count, (long long) count, get_rel_name(table->table)),
				errdetail("Partitions have been dropped for %s.", detail),
				errhint("Leave those out of the condition. To lift this check, %s.", lift));
}

/* Calls refuse_purged() for each kind of history that has lost sources. */
static void
check_sources_remain(const MatTable *table, const char *condition)
{
	Node *declared = table->materialization->frozen;
	Node *frozen = declared != NULL ? frozen_purged_condition(table->table, declared) : NULL;
	char *text = history_purged_rows(table);

	if (text != NULL)
		refuse_purged(table, condition, text, "the table's oldest rows",
					  "SET the date formatter again");
	if (frozen == NULL)
		return;
	text = condition_text(table->table, frozen);
	refuse_purged(table, condition, text, psprintf("the rows where %s", text),
				  "repeat SET FROZEN WHERE");
}

/*
 * Returns what turns the rows that meet the condition into those of the query, frozen or not.
 * Sets *changes_others if that concerns a row that is not frozen, or may free the key for one.
 */
Difference *
frozen_rows_override(const FrozenRows *frozen, const char *condition, bool *changes_others)
{
	Oid table = frozen->table->table;
	Node *declared = frozen->table->materialization->frozen;
	Query *query = query_for_rows(frozen->table, condition);
	const MissedRange *missed;
	RowSieve sieve;

	check_sources_remain(frozen->table, condition);
	if (frozen->condition == NULL)
	{
		Difference *difference = query_compare(table, condition, query);

		*changes_others = !difference_is_empty(difference);
		return difference;
	}
	sieve = make_sieve(table, condition, open_rows(frozen));
	if (frozen->advised != NULL)
		sieve.census = begin_census(table, frozen_missed_condition(declared, frozen->advised));
	sift(&sieve, table, condition, query);
	if (sieve.census != NULL)
		refuse_erasure(table, sieve.census);
	*changes_others = !difference_is_empty(sieve.watched);
	difference_end(sieve.watched);
	if (sieve.written->delete_count > 0 && definition_read_notes(table, NOTE_KEY_TAKEN) != NIL)
	{
		*changes_others = true;
		definition_write_notes(table, NOTE_KEY_TAKEN, NIL);
	}
	keep_keys(frozen->table, psprintf("%s AND (%s) IS NOT TRUE", frozen->condition, condition),
			  sieve.written);

	missed = frozen_read_missed(table, declared);
	if (missed != NULL && condition_implies(frozen_missed_condition(declared, missed),
											condition_parse(table, condition)))
		frozen_write_missed(table, NULL);
	return sieve.written;
}
