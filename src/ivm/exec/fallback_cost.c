/*
 * fallback_cost.c
 *	  Decide how much an incremental refresh may do before a full one is cheaper.
 *
 * The limits are on what is counted as the refresh goes, and not on the planner's
 * estimates of it, which could turn a few changes into a full refresh.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "optimizer/plancat.h"
#include "utils/rel.h"

#include "compat.h"
#include "ivm/exec/fallback_cost.h"
#include "settings.h"

/* One logged change, and one row that a join yields, cost a full refresh about so many rows. */
#define ROWS_PER_CHANGE 40
#define ROWS_PER_JOINED_ROW 10

/* These are applied whatever the size of the sources. */
#define FEW_CHANGES 1000
#define FEW_JOINED_ROWS 10000

/* A sample has one in so many changes, and is of no use if that leaves too few. */
#define SAMPLE_RATIO 16
#define MIN_SAMPLE 4

static double
rows_of_source(const Operator *source)
{
	double rows = 0;
	ListCell *cell;

	foreach(cell, find_all_inheritors(source->table, NoLock, NULL))
	{
		Relation relation = table_open(lfirst_oid(cell), AccessShareLock);
		BlockNumber pages;
		double tuples = 0;
		double all_visible;

		if (relation->rd_rel->relkind == RELKIND_RELATION)
			estimate_rel_size(relation, NULL, &pages, &tuples, &all_visible);
		rows += tuples;
		table_close(relation, NoLock);
	}
	return rows;
}

/* Sets how many log entries are worth reading, and notes the size of each source. */
void
fallback_cost_limit_changes(CircuitState *state)
{
	double rows = 0;
	ListCell *cell;

	state->changes_left = PG_INT64_MAX;
	if (!settings_full_refresh_fallback)
		return;
	foreach(cell, state->circuit->sources)
	{
		OperatorState *source = circuit_state_of(state, lfirst(cell));

		source->table_rows = rows_of_source(source->op);
		rows += source->table_rows;
	}
	state->changes_left = Max(FEW_CHANGES, (int64) (rows / ROWS_PER_CHANGE));
}

/*
 * Sets how many rows the sources' deltas may join to. There is no limit if only a small
 * part of each source has changed, as the whole join is that much larger still.
 */
void
fallback_cost_limit_joins(CircuitState *state)
{
	double rows = 0;
	ListCell *cell;

	state->join_budget = JOIN_UNLIMITED;
	if (!settings_full_refresh_fallback)
		return;
	foreach(cell, state->circuit->sources)
	{
		const OperatorState *source = circuit_state_of(state, lfirst(cell));
		int64 changes = source->delta != NULL ? tuplestore_tuple_count(source->delta->rows) : 0;

		if ((double) changes * ROWS_PER_JOINED_ROW > source->table_rows)
			state->join_budget = JOIN_LIMITED;
		rows += source->table_rows;
	}
	state->max_joined_rows = Max(FEW_JOINED_ROWS, (int64) (rows / ROWS_PER_JOINED_ROW));
}

static void
count_row(TupleTableSlot *row, void *count)
{
	++*(int64 *) count;
}

/* Finds the RTE of the largest delta. The RTE of an operator has no number of rows. */
static bool
note_largest_delta(Node *node, int depth, void *argument)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;
	RangeTblEntry **largest = argument;

	if (IsA(node, RangeTblEntry) && rte->enrtuples >= SAMPLE_RATIO * MIN_SAMPLE &&
		(*largest == NULL || rte->enrtuples > (*largest)->enrtuples))
		*largest = rte;
	return false;
}

/*
 * Do the first rows of the term's largest delta join to at most half their share of the
 * budget? Consolidation has put them in the order of a hash, so they are a fair sample.
 * That wastes far less than finding out in the term itself.
 */
static bool
sample_fits(const CircuitState *state, const Query *term)
{
	Query *sample = copyObject(unconstify(Query *, term));
	int64 budget = state->max_joined_rows / SAMPLE_RATIO / 2;
	int64 rows = 0;
	RangeTblEntry *largest = NULL;
	List *columns;
	Query *first;

	tree_search(sample, note_largest_delta, &largest);
	if (largest == NULL)
		return true;
	compat_expand_entry(largest, NULL, &columns);
	first = tree_select(list_make1(copyObject(largest)), columns);
	tree_add_limit(first, (int64) largest->enrtuples / SAMPLE_RATIO);
	*largest = *tree_subquery(first);
	tree_add_limit(sample, budget + 1);
	circuit_state_run(state, sample, count_row, &rows);
	return rows <= budget;
}

/*
 * Returns false if a term of a linear operator is not worth running. Otherwise it may get a
 * LIMIT of one row more than the budget, so the caller must give up if it counts that many.
 * The LIMIT also keeps the planner from beginning by hashing all of a large source.
 */
bool
fallback_cost_admit_term(const CircuitState *state, Query *term)
{
	if (state->join_budget == JOIN_UNLIMITED)
		return true;
	if (!sample_fits(state, term))
		return false;
	tree_add_limit(term, state->max_joined_rows + 1);
	return true;
}
