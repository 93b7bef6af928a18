/*
 * fallback_cost.c
 *	  Decide how much an incremental refresh may do before a full one is cheaper.
 *
 * Both kinds write the same rows to the table, so only the work of finding those is compared.
 * Each table keeps what that has taken: a full refresh for each row of the sources, and an
 * incremental one for each change. With 1 and 4 microseconds, say, changes are applied until
 * they number a quarter of the rows.
 *
 * A short run is not measured, as its time is mostly planning and noise. So the choice for a
 * small table rests on the guesses below, and never on the machine or its load.
 *
 * The limits are on what is counted as the refresh goes, and not on the planner's
 * estimates of it, which could turn a few changes into a full refresh.
 */
#include "postgres.h"

#include <float.h>

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "optimizer/plancat.h"
#include "partitioning/partdesc.h"
#include "port/pg_bitutils.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "capture/purge.h"
#include "compat.h"
#include "ivm/exec/fallback_cost.h"
#include "settings.h"

/* The least that a run must cover to be measured. */
#define MEASURABLE_ROWS 100000
#define MEASURABLE_CHANGES 20000

/*
 * Until it is measured, a change costs as much as so many rows of a full refresh: the first
 * if it is passed on or added up, and the second if rows are recomputed for it.
 */
#define ROWS_PER_ADDED_CHANGE 8
#define ROWS_PER_RECOMPUTED_CHANGE 40

/* However cheap the query is, a change must be read from the log and consolidated. */
#define MIN_MICROSECONDS_PER_CHANGE 1.0

/* A row that a join yields costs a full refresh about so many rows. */
#define ROWS_PER_JOINED_ROW 10

/* A join may yield so many rows for each row of the sources' deltas, which are paid for. */
#define JOINED_ROWS_PER_CHANGE 2.5

/* The part of a measured cost that is still believed after it has caused a full refresh. */
#define COST_DECAY 0.9

/* These are applied whatever the size of the sources. */
#define FEW_CHANGES 1000
#define FEW_JOINED_ROWS 10000

/* The temporary files that a circuit which may not end can have, and more for each source row. */
#define RECURSION_KILOBYTES (128 * 1024)
#define RECURSION_KILOBYTES_PER_ROW 2

/* A sample has one in so many changes, and is of no use if that leaves too few. */
#define SAMPLE_RATIO 16
#define MIN_SAMPLE 4

/*
 * Adds the estimated rows of a table and its descendants to *rows. Stops at "enough", so that
 * a small refresh need not open each bucket, and returns whether that has left any out.
 */
static bool
add_rows_of_table(Oid table, double enough, double *rows)
{
	Relation relation = try_table_open(table, AccessShareLock);
	List *children = NIL;
	bool stopped = false;
	ListCell *cell;

	if (relation == NULL)
		return false;
	if (relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
	{
		PartitionDesc partitions = RelationGetPartitionDesc(relation, true);

		for (int i = 0; i < partitions->nparts; i++)
			children = lappend_oid(children, partitions->oids[i]);
	}
	else if (RELKIND_HAS_TABLE_AM(relation->rd_rel->relkind))
	{
		BlockNumber pages;
		double tuples;
		double all_visible;

		estimate_rel_size(relation, NULL, &pages, &tuples, &all_visible);
		*rows += tuples;
		children = find_inheritance_children(table, NoLock);
	}
	table_close(relation, NoLock);

	foreach(cell, children)
	{
		if (*rows >= enough)
			return true;
		stopped = add_rows_of_table(lfirst_oid(cell), enough, rows);
	}
	return stopped;
}

/* Is the table, with its children, estimated to have at least so many rows? */
bool
fallback_cost_has_rows(Oid table, double wanted)
{
	double rows = 0;

	(void) add_rows_of_table(table, wanted, &rows);
	return rows >= wanted;
}

/* Estimates the rows of the sources, each up to "enough". Returns whether it has left any out. */
static bool
estimate_sources(const Circuit *circuit, double enough, double *total)
{
	bool stopped = false;
	ListCell *cell;

	*total = 0;
	foreach(cell, circuit->sources)
	{
		double rows = 0;

		stopped |= add_rows_of_table(((const Operator *) lfirst(cell))->table, enough, &rows);
		*total += rows;
	}
	return stopped;
}

static double
rows_of_sources(const Circuit *circuit)
{
	double rows;

	(void) estimate_sources(circuit, DBL_MAX, &rows);
	return rows;
}

/* Guesses how many rows of a full refresh cost as much as one change. */
static double
guess_rows_per_change(const Circuit *circuit)
{
	ListCell *cell;

	foreach(cell, circuit->operators)
	{
		const Operator *op = lfirst(cell);

		if (circuit_has_store(op) && !op->routine->has_unique_keys)
			return ROWS_PER_RECOMPUTED_CHANGE;
	}
	return ROWS_PER_ADDED_CHANGE;
}

static double
guess_cost_per_change(const Circuit *circuit, const RefreshCosts *costs)
{
	return Max(MIN_MICROSECONDS_PER_CHANGE, guess_rows_per_change(circuit) * costs->per_row);
}

/* Returns how many rows of a full refresh cost as much as one change. */
static double
rows_per_change(const Circuit *circuit, const RefreshCosts *costs)
{
	if (costs->per_row <= 0)
		return guess_rows_per_change(circuit);
	return (costs->per_change > 0 ? costs->per_change : guess_cost_per_change(circuit, costs)) /
		   costs->per_row;
}

/* Records how long a full refresh has taken to find its difference. */
void
fallback_cost_note_full(const Circuit *circuit, RefreshCosts *costs, int64 microseconds)
{
	double rows = rows_of_sources(circuit);

	costs->per_row = rows >= MEASURABLE_ROWS ? (double) microseconds / rows : 0;
}

/* Records how long an incremental refresh has taken to find its difference. */
void
fallback_cost_note_incremental(RefreshCosts *costs, int64 changes, int64 microseconds)
{
	if (changes >= MEASURABLE_CHANGES)
		costs->per_change = (double) microseconds / (double) changes;
}

/*
 * Records that there were too many changes. A full refresh does not measure their cost, so
 * that sinks toward the guess. Else one run on a busy machine would rule large batches out
 * for good.
 */
static void
note_fallback(const Circuit *circuit, RefreshCosts *costs)
{
	double guess = guess_cost_per_change(circuit, costs);

	if (costs->per_change > guess)
		costs->per_change = Max(guess, costs->per_change * COST_DECAY);
}

/* Reads the sources' deltas, unless there are more changes than are worth it for so many rows. */
static StepResult
read_changes(CircuitState *state, const RefreshCosts *costs, double rows, int64 purged,
			 int64 *changes)
{
	int64 limit =
		settings_full_refresh_fallback
			? purged + Max(FEW_CHANGES, (int64) (rows / rows_per_change(state->circuit, costs)))
			: PG_INT64_MAX;
	StepResult result;

	state->changes_left = limit;
	result = circuit_state_step(state, state->circuit->sources);
	*changes = limit - state->changes_left;
	return result;
}

static int64
count_deletes(const CircuitState *state)
{
	int64 deletes = 0;
	ListCell *cell;

	foreach(cell, state->positions)
		deletes += purge_count_deletes(lfirst(cell));
	return deletes;
}

/*
 * Reads the sources' deltas if that is cheaper than a full refresh, and counts the changes.
 * The first try goes by one leaf of each source, which is enough for most batches.
 */
StepResult
fallback_cost_read_changes(CircuitState *state, RefreshCosts *costs, int64 *changes)
{
	double rows = 0;
	bool has_more = settings_full_refresh_fallback && estimate_sources(state->circuit, 1, &rows);
	StepResult result = read_changes(state, costs, rows, 0, changes);

	if (result == STEP_TOO_MANY_CHANGES && (has_more || state->follows_purges))
		result = read_changes(state, costs, rows_of_sources(state->circuit),
							  state->follows_purges ? count_deletes(state) : 0, changes);
	if (result == STEP_TOO_MANY_CHANGES)
		note_fallback(state->circuit, costs);
	return result;
}

/*
 * Sets how many rows the sources' deltas may join to. There is no limit if only a small
 * part of each source has changed, as the whole join is that much larger still.
 */
void
fallback_cost_limit_joins(CircuitState *state)
{
	double all_changes = 0;
	uint64 limit;
	ListCell *cell;

	state->join_budget = JOIN_UNLIMITED;
	if (!settings_full_refresh_fallback)
		return;
	foreach(cell, state->circuit->sources)
	{
		const OperatorState *source = circuit_state_of(state, lfirst(cell));
		double changes;
		double rows = 0;

		if (source->delta == NULL)
			continue;
		changes = (double) tuplestore_tuple_count(source->delta->rows);
		(void) add_rows_of_table(source->op->table, changes * ROWS_PER_JOINED_ROW, &rows);
		if (changes * ROWS_PER_JOINED_ROW > rows)
			state->join_budget = JOIN_LIMITED;
		all_changes += changes;
	}
	if (state->join_budget == JOIN_UNLIMITED)
		return;

	/* The limit goes into queries, whose plans are kept. So it has only four significant bits. */
	limit = (uint64) Max(rows_of_sources(state->circuit) / ROWS_PER_JOINED_ROW,
						 all_changes * JOINED_ROWS_PER_CHANGE);
	limit -= limit % Max(1, pg_prevpower2_64(limit + 1) / 8);
	state->max_joined_rows = Max(FEW_JOINED_ROWS, (int64) limit);
}

/* Is it worth going on with so many rows that have crossed a bound, as after a long pause? */
bool
fallback_cost_admit_crossed(const CircuitState *state, int64 rows)
{
	return !settings_full_refresh_fallback || rows <= FEW_CHANGES ||
		   (double) rows * guess_rows_per_change(state->circuit) <= rows_of_sources(state->circuit);
}

/*
 * Is it worth going on with a recursion that has changed so many rows of its store? One that may
 * not end must stop whatever the setting, as a full refresh finds that out much sooner.
 */
bool
fallback_cost_admit_derived(const OperatorState *state, int64 rows)
{
	const Circuit *circuit = state->parent->circuit;
	double all_rows;

	if (rows <= FEW_JOINED_ROWS || (!settings_full_refresh_fallback && !circuit->may_not_end))
		return true;
	all_rows = rows_of_sources(circuit);
	(void) add_rows_of_table(state->store, DBL_MAX, &all_rows);
	return (double) rows * ROWS_PER_ADDED_CHANGE <= all_rows;
}

/*
 * Lowers temp_file_limit until the caller's scope ends, if the circuit may not end. PostgreSQL
 * keeps all rows of a CTE, so this stops a recursion wherever it runs and however wide it grows.
 */
void
fallback_cost_limit_recursion(const Circuit *circuit)
{
	int limit;

	if (!circuit->may_not_end)
		return;
	limit = (int) Min(RECURSION_KILOBYTES + RECURSION_KILOBYTES_PER_ROW * rows_of_sources(circuit),
					  (double) PG_INT32_MAX);
	if (temp_file_limit < 0 || temp_file_limit > limit)
		(void) set_config_option("temp_file_limit", psprintf("%d", limit), PGC_SUSET, PGC_S_SESSION,
								 GUC_ACTION_SAVE, true, 0, false);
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
 * budget? Unless they are a load, consolidation has put them in the order of a hash, so they
 * are a fair sample. That wastes far less than finding out in the term itself.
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
