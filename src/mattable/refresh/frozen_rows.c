/*
 * frozen_rows.c
 *	  Keep frozen rows out of the differences and deltas that a refresh writes.
 *
 * Every refresh gets what it writes from here. Each version of a row is judged by itself, so an
 * update that crosses the condition is applied on its open side only. The circuit knows nothing of
 * this: its stores follow the sources, and so a purge frees them.
 *
 * Rows that have frozen since the table was last up to date are compared all the same. If they
 * differ, their range is recorded for the status view. A purge only takes rows away, so that by
 * itself counts only if the table was behind its freshness.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/sysattr.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "catalog/definition_io.h"
#include "catalog/pg_catalog_access.h"
#include "mattable/apply/updates.h"
#include "mattable/refresh/bucket_ranges.h"
#include "mattable/refresh/frozen_condition.h"
#include "mattable/refresh/frozen_rows.h"
#include "mattable/refresh/history.h"
#include "query/condition.h"
#include "query/query.h"
#include "util/scope.h"
#include "util/sql.h"

/* Is set once a row of the query has been left out for its key. */
#define NOTE_KEY_TAKEN "key_taken"

/* Two comparisons in one pass, each of the rows that meet a condition. */
typedef struct RowSieve
{
	ConditionTest *is_written;
	Difference *written;
	ConditionTest *is_watched;
	Difference *watched;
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
	frozen->settled =
		condition_text(table->table, frozen_with_bounds(condition, frozen->settled_bounds));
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

static void
sift_old(TupleTableSlot *row, void *argument)
{
	RowSieve *sieve = argument;

	if (condition_test(sieve->is_written, row))
		difference_add_old(row, sieve->written);
	if (condition_test(sieve->is_watched, row))
		difference_add_old(row, sieve->watched);
}

static void
sift_new(TupleTableSlot *row, void *argument)
{
	RowSieve *sieve = argument;

	if (condition_test(sieve->is_written, row))
		difference_add_new(row, sieve->written);
	if (condition_test(sieve->is_watched, row))
		difference_add_new(row, sieve->watched);
}

/* Compares the table's rows that meet a condition with the query's, for two subsets of them. */
static RowSieve
sift(Oid table, const char *condition, Query *query, const char *written, const char *watched)
{
	RowSieve sieve = {condition_test_make(table, written), difference_begin(query_row_type(table)),
					  condition_test_make(table, watched), difference_begin(query_row_type(table))};

	query_read_both(table, condition, query, sift_old, sift_new, &sieve);
	difference_compute(sieve.written);
	difference_compute(sieve.watched);
	return sieve;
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

/* Returns the test that "t" and "n" have the index's key in common; NULL if that is of no use. */
static char *
same_key(Relation index, const Bitmapset *tested)
{
	Oid table = index->rd_index->indrelid;
	Bitmapset *columns = NULL;
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < index->rd_index->indnkeyatts; i++)
	{
		AttrNumber column = index->rd_index->indkey.values[i];
		Oid type = index->rd_opcintype[i];
		Oid equals = get_opfamily_member(index->rd_opfamily[i], type, type, BTEqualStrategyNumber);
		const char *name;

		if (column <= 0 || !OidIsValid(equals))
			return NULL;
		name = quote_identifier(get_attname(table, column, false));
		type = get_atttype(table, column);
		appendStringInfoString(&text, i > 0 ? " AND " : "");
		generate_operator_clause(&text, psprintf("t.%s", name), type, equals,
								 psprintf("n.%s", name), type);
		columns = bms_add_member(columns, column - FirstLowInvalidHeapAttributeNumber);
	}

	/* Then the key decides whether a row is frozen. */
	return bms_is_subset(tested, columns) ? NULL : text.data;
}

/* Leaves out the new rows that have the key of a row which meets the condition. */
static void
keep_keys(const MatTable *table, const char *kept, Difference *difference)
{
	Oid primary = catalog_any_primary_key(table->table, table->definition);
	Bitmapset *tested = NULL;
	List *tests = NIL;
	SPIExecuteOptions options = {.read_only = true};
	Tuplestorestate *remaining;
	Scope scope;
	ListCell *cell;

	if (tuplestore_tuple_count(difference->inserts) == 0)
		return;
	pull_varattnos(table->materialization->frozen, 1, &tested);
	foreach(cell, catalog_indexes(table->table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool is_key = (index->rd_index->indisunique || lfirst_oid(cell) == primary) &&
					  RelationGetIndexPredicate(index) == NIL;
		char *same = is_key ? same_key(index, tested) : NULL;

		if (same != NULL)
			tests = lappend(tests, psprintf("NOT EXISTS (SELECT FROM %s t WHERE %s AND %s)",
											sql_table(table->table), same, kept));
		index_close(index, NoLock);
	}
	if (tests == NIL)
		return;

	remaining = tuplestore_begin_heap(false, false, work_mem);
	options.dest = CreateDestReceiver(DestTuplestore);
	SetTuplestoreDestReceiverParams(options.dest, remaining, CurrentMemoryContext, false, NULL,
									NULL);
	scope = scope_enter_above_row_security();
	SPI_connect();
	updates_name_rows(difference->row_type, difference->inserts);
	if (SPI_execute_extended(
			psprintf("SELECT * FROM new_rows n WHERE %s", sql_join(tests, " AND ")), &options) < 0)
		elog(ERROR, "could not look up the keys of frozen rows");
	SPI_finish();
	scope_leave(scope);
	if (tuplestore_tuple_count(remaining) < tuplestore_tuple_count(difference->inserts))
		definition_write_notes(table->table, NOTE_KEY_TAKEN, list_make1("true"));
	tuplestore_end(difference->inserts);
	difference->inserts = remaining;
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
	RowSieve sieve;

	if (frozen->condition != NULL)
		condition = psprintf("%s AND (%s) IS NOT TRUE", condition, frozen->settled);
	if (query == NULL)
		query = query_for_rows(frozen->table, condition);
	if (frozen->condition == NULL)
		return query_compare(table, condition, query);

	sieve = sift(table, condition, query, open_rows(frozen), unsettled_rows(frozen));
	frozen->missed_inserts |= tuplestore_tuple_count(sieve.watched->inserts) > 0;
	frozen->missed_deletes |= sieve.watched->delete_count > 0;
	difference_end(sieve.watched);
	frozen_rows_keep_keys(frozen, sieve.written);
	return sieve.written;
}

/* Returns the open rows of a delta of the query's result, or NULL if there are none. */
Delta *
frozen_rows_filter_delta(FrozenRows *frozen, DeltaPool *pool, Delta *delta)
{
	ConditionTest *is_frozen;
	ConditionTest *is_settled;
	TupleTableSlot *row;
	Delta *open;

	if (frozen->condition == NULL || delta == NULL)
		return delta;
	is_frozen = condition_test_make(frozen->table->table, frozen->condition);
	is_settled = condition_test_make(frozen->table->table, frozen->settled);
	open = delta_create_rows(pool, delta->type);
	row = MakeSingleTupleTableSlot(delta->type, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(delta->rows, true, false, row))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		if (!condition_test(is_frozen, row))
			delta_add_row(row, open);
		else if (condition_test(is_settled, row))
			continue;
		else if (DatumGetInt64(row->tts_values[delta->type->natts - 1]) > 0)
			frozen->missed_inserts = true;
		else
			frozen->missed_deletes = true;
	}
	ExecDropSingleTupleTableSlot(row);
	return tuplestore_tuple_count(open->rows) > 0 ? open : NULL;
}

/* Records the bounds, and what has been missed. Call after a refresh that was not of one part. */
void
frozen_rows_end(const FrozenRows *frozen)
{
	Oid table = frozen->table->table;
	Node *condition = frozen->table->materialization->frozen;
	const MissedRange *earlier;

	if (condition == NULL)
		return;
	frozen_write_bounds(table, frozen->bounds);
	if (!frozen->missed_inserts && !(frozen->missed_deletes && frozen->was_behind))
		return;
	earlier = frozen_read_missed(table, condition);
	frozen_write_missed(
		table,
		&(MissedRange){earlier != NULL ? earlier->from : frozen->settled_bounds, frozen->bounds});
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

	if (frozen->condition == NULL)
	{
		Difference *difference = query_compare(table, condition, query);

		*changes_others = !difference_is_empty(difference);
		return difference;
	}
	sieve = sift(table, condition, query, condition, open_rows(frozen));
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
