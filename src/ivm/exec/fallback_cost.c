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
#include "ivm/exec/delta.h"
#include "ivm/exec/fallback_cost.h"
#include "query/query.h"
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

	foreach(cell, find_all_inheritors(source->source, NoLock, NULL))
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

/* Returns how many log entries are worth reading, and notes the size of each source. */
int64
fallback_cost_for_changes(const Circuit *circuit)
{
	double rows = 0;
	ListCell *cell;

	if (!settings_full_refresh_fallback)
		return PG_INT64_MAX;
	foreach(cell, circuit_sources(circuit))
	{
		Operator *source = lfirst(cell);

		source->source_rows = rows_of_source(source);
		rows += source->source_rows;
	}
	return Max(FEW_CHANGES, (int64) (rows / ROWS_PER_CHANGE));
}

/*
 * Once the sources have their changes: how many rows those may join to. If only a
 * small part of each source has changed, the whole join is that much larger still.
 */
int64
fallback_cost_for_rows(const Circuit *circuit)
{
	bool changed_widely = false;
	double rows = 0;
	ListCell *cell;

	foreach(cell, settings_full_refresh_fallback ? circuit_sources(circuit) : NIL)
	{
		const Operator *source = lfirst(cell);
		int64 changes = source->changes != NULL ? tuplestore_tuple_count(source->changes->rows) : 0;

		changed_widely |= (double) changes * ROWS_PER_JOINED_ROW > source->source_rows;
		rows += source->source_rows;
	}
	return changed_widely ? Max(FEW_JOINED_ROWS, (int64) (rows / ROWS_PER_JOINED_ROW))
						  : PG_INT64_MAX;
}

/* Takes one row off an allowance, or raises the error that leads to a full refresh. */
void
fallback_cost_spend(TupleTableSlot *row, void *allowance)
{
	if (--*(int64 *) allowance < 0)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg_internal("the changes join to too many rows"));
}

/* An operator has no number of rows in its entry, so this finds a batch. */
static bool
note_largest_batch(Node *node, int depth, void *argument)
{
	RangeTblEntry *entry = (RangeTblEntry *) node;
	RangeTblEntry **largest = argument;

	if (IsA(node, RangeTblEntry) && entry->enrtuples >= SAMPLE_RATIO * MIN_SAMPLE &&
		(*largest == NULL || entry->enrtuples > (*largest)->enrtuples))
		*largest = entry;
	return false;
}

/*
 * Raises that error if the first of the term's changes already take half their share
 * of the allowance. Netting has put them in the order of a hash, so they are a fair
 * sample. That wastes far less than finding out in the term itself.
 */
static void
try_sample(const Circuit *circuit, const Query *term)
{
	Query *sample = copyObject(unconstify(Query *, term));
	int64 allowance = circuit->allowance / SAMPLE_RATIO / 2;
	RangeTblEntry *largest = NULL;
	List *columns;
	Query *first;

	tree_search(sample, note_largest_batch, &largest);
	if (largest == NULL)
		return;
	compat_expand_entry(largest, NULL, &columns);
	first = tree_select(list_make1(copyObject(largest)), columns);
	tree_add_limit(first, (int64) largest->enrtuples / SAMPLE_RATIO);
	*largest = *tree_subquery(first);
	tree_add_limit(sample, allowance + 1);
	query_run(circuit_expand(circuit, sample), circuit->pool->environment, fallback_cost_spend,
			  &allowance);
}

/*
 * Call before a term of a linear operator is run. The limit is never reached without
 * an error. It keeps the planner from beginning by hashing all of a large source.
 */
void
fallback_cost_restrain(const Circuit *circuit, Query *term)
{
	if (circuit->allowance == PG_INT64_MAX)
		return;
	try_sample(circuit, term);
	tree_add_limit(term, circuit->allowance + 1);
}
