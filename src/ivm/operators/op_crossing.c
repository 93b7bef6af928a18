/*
 * op_crossing.c
 *	  One input, with a boolean column for each of its comparisons with the clock, or with an
 *	  uncorrelated scalar subquery.
 *
 * With f(A, t) for those rows at the time t, and t' for the present:
 *
 *	  f(A', t') - f(A, t) = f(dA, t) + (f(A', t') - f(A', t))
 *
 * The second part has only the rows for which a test gives another result at t' than at t. They
 * lie between the bound's two values, whichever way the clock has gone and however far, so a
 * range scan finds them. Nothing is stored, and the operators above see an update of a column.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"

#include "ivm/circuit/index_advice.h"
#include "ivm/circuit/range_lookup.h"
#include "ivm/circuit/scans.h"
#include "ivm/exec/fallback_cost.h"
#include "ivm/operators/op_clock.h"
#include "ivm/tree/clock.h"
#include "util/scope.h"

typedef struct CrossingOperator
{
	Operator op;
	const List *tests; /* ClockTests, for its last columns */
} CrossingOperator;

typedef struct CrossingSum
{
	const OperatorState *state;
	TupleBytesSort *sort;
	int64 crossed;
} CrossingSum;

static const List *
tests_of(const Operator *op)
{
	return ((const CrossingOperator *) op)->tests;
}

static bool
has_moved(const CircuitState *state, const ClockTest *test)
{
	ListCell *cell;

	foreach(cell, test->bounds)
	{
		if (circuit_state_of(state, lfirst(cell))->delta != NULL)
			return true;
	}
	return false;
}

/* Replaces a scalar subquery on an operator that has changed with the row that it has lost. */
static Node *
previous_value(Node *node, int depth, void *state)
{
	const Delta *delta;
	SubLink *value;

	if (!IsA(node, SubLink))
		return NULL;
	value = copyObject((SubLink *) node);
	delta = circuit_state_resolve(state, tree_only_rte((Query *) value->subselect))->delta;
	if (delta != NULL)
		value->subselect = (Node *) circuit_state_template(
			state, psprintf("SELECT c1 FROM t1 WHERE c%d < 0", delta->type->natts),
			list_make1(delta_query(delta)));
	return (Node *) value;
}

/* Returns a test or a bound as it was at the previous refresh. */
static Expr *
as_previous(const CircuitState *state, Expr *expression)
{
	return tree_replace(clock_as_previous(expression), previous_value,
						unconstify(CircuitState *, state));
}

static void
count_nulls(TupleTableSlot *row, void *count)
{
	*(int *) count = row->tts_isnull[0] + row->tts_isnull[1];
}

/* Returns how many of the bound's present and previous values are null. */
static int
null_bounds(const CircuitState *state, Expr *bound)
{
	int count = 0;

	circuit_state_run(state, tree_select(NIL, list_make2(bound, as_previous(state, bound))),
					  count_nulls, &count);
	return count;
}

/* Returns the condition that a test's result is not the one at the previous refresh. */
static Expr *
has_changed(const CircuitState *state, const ClockTest *test)
{
	Expr *result = make_opclause(BooleanEqualOperator, BOOLOID, false, copyObject(test->expression),
								 as_previous(state, test->expression), InvalidOid, InvalidOid);

	NodeSetTag(result, T_DistinctExpr);
	((DistinctExpr *) result)->opfuncid = F_BOOLEQ;
	return result;
}

/*
 * Runs a query for the rows that cross at one test, and at none before it. Each has the
 * operator's columns, and then the tests' previous results.
 */
static void
scan_crossed(const OperatorState *state, const ClockTest *test, bool first_only, RowHandler handler,
			 void *argument)
{
	const CircuitState *parent = state->parent;
	Query *query = circuit_definition(state->op, state->op->inputs);
	Scope scope = scope_enter();
	BoundComparison comparison;
	bool is_earlier = true;
	int nulls = -1; /* of the bound's two values, if the test has one */
	ListCell *cell;

	foreach(cell, tests_of(state->op))
	{
		const ClockTest *other = lfirst(cell);

		tree_add_target(query, as_previous(parent, other->expression));
		is_earlier &= other != test;
		if (is_earlier && has_moved(parent, other))
			tree_add_condition(query, make_notclause(has_changed(parent, other)));
	}
	tree_add_condition(query, has_changed(parent, test));
	if (range_lookup_parse(test->expression, &comparison))
		nulls = null_bounds(parent, comparison.bound);
	if (nulls == 0)
	{
		range_lookup_add_crossing(parent->circuit, query, &comparison,
								  as_previous(parent, comparison.bound));

		/* The planner cannot see that the range is narrow, as the plan is for any clock. */
		scope_set("enable_seqscan", "off");
	}
	if (first_only)
		tree_add_limit(query, 1);
	if (nulls < 2)
		circuit_state_run(parent, query, handler, argument);
	scope_leave(scope);
}

/* Adds a row that has crossed: once with the present results, less once with the previous ones. */
static void
add_crossed(TupleTableSlot *row, void *argument)
{
	CrossingSum *sum = argument;
	int width = sum->state->op->type->natts;
	int count = list_length(tests_of(sum->state->op));
	Datum *values = palloc(width * sizeof(Datum));
	bool *nulls = palloc(width * sizeof(bool));

	for (int i = 0; i < width; i++)
	{
		values[i] = row->tts_values[i < width - count ? i : i + count];
		nulls[i] = row->tts_isnull[i < width - count ? i : i + count];
	}
	tuple_bytes_add(sum->sort, row->tts_values, row->tts_isnull, InvalidOid, 1);
	tuple_bytes_add(sum->sort, values, nulls, InvalidOid, -1);
	sum->crossed++;
}

static void
add_changed(TupleTableSlot *row, void *argument)
{
	CrossingSum *sum = argument;

	tuple_bytes_add(sum->sort, row->tts_values, row->tts_isnull, InvalidOid,
					DatumGetInt64(row->tts_values[sum->state->op->type->natts]));
}

/* Returns a query for f(dA, t), with the weights. */
static Query *
test_changed_rows(const OperatorState *state, const Delta *delta)
{
	Query *query = circuit_definition(state->op, state->op->inputs);

	query->targetList = (List *) as_previous(state->parent, (Expr *) query->targetList);
	linitial(query->rtable) = delta_rte(delta);
	tree_add_target(query, llast(tree_columns(1, delta->type, delta->type->natts)));
	return query;
}

/* Consolidates the deltas of the test's bounds, so that a row that one deletes was its value. */
static void
consolidate_bounds(const CircuitState *state, const ClockTest *test)
{
	ListCell *cell;

	foreach(cell, test->bounds)
	{
		OperatorState *bound = circuit_state_of(state, lfirst(cell));
		CrossingSum sum = {.state = bound};

		if (bound->delta == NULL || op_clock_bound(bound->op) != NULL)
			continue;
		sum.sort = tuple_bytes_begin(bound->op->type);
		circuit_state_run(state, delta_query(bound->delta), add_changed, &sum);
		bound->delta = delta_consolidate(state->pool, bound->op->type, sum.sort);
	}
}

static StepResult
crossing_step(OperatorState *state)
{
	const Operator *op = state->op;
	const Delta *changes = circuit_state_input_delta(state);
	CrossingSum sum = {state, tuple_bytes_begin(op->type), 0};
	ListCell *cell;

	foreach(cell, tests_of(op))
		consolidate_bounds(state->parent, lfirst(cell));
	foreach(cell, tests_of(op))
	{
		if (has_moved(state->parent, lfirst(cell)))
			scan_crossed(state, lfirst(cell), false, add_crossed, &sum);
	}
	if (!fallback_cost_admit_crossed(state->parent, sum.crossed))
	{
		tuple_bytes_end(sum.sort);
		return STEP_TOO_MANY_CROSSED;
	}
	if (changes != NULL)
		circuit_state_run(state->parent, test_changed_rows(state, changes), add_changed, &sum);
	state->delta = delta_consolidate(state->parent->pool, op->type, sum.sort);
	return STEP_DONE;
}

static void
note_row(TupleTableSlot *row, void *found)
{
	*(bool *) found = true;
}

static bool
crossing_is_still(OperatorState *state)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, tests_of(state->op))
	{
		if (!found && has_moved(state->parent, lfirst(cell)))
			scan_crossed(state, lfirst(cell), true, note_row, &found);
	}
	return !found;
}

static void
crossing_plan_lookups(const Operator *op, IndexAdvice *advice)
{
	BoundComparison comparison;
	ListCell *cell;

	foreach(cell, tests_of(op))
	{
		if (range_lookup_parse(((const ClockTest *) lfirst(cell))->expression, &comparison))
			index_advice_add_keys(advice, circuit_first_input(op),
								  list_make1(range_lookup_key(&comparison)));
	}
}

static void
crossing_find_scans(const Operator *op, ScanSearch *search)
{
	BoundComparison comparison;
	ListCell *cell;

	foreach(cell, tests_of(op))
	{
		bool has_range =
			range_lookup_parse(((const ClockTest *) lfirst(cell))->expression, &comparison);

		scans_add_keys(search, circuit_first_input(op),
					   has_range ? list_make1(range_lookup_key(&comparison)) : NIL);
	}
}

static char *
crossing_explain(const Operator *op, const char *label)
{
	return psprintf("%s: reads the change, and the rows that cross a bound when that moves", label);
}

static const OperatorRoutine crossing_routine = {
	.id = OPERATOR_CROSSING,
	.size = sizeof(CrossingOperator),
	.storage = STORAGE_NONE,
	.keeps_columns = true,
	.plan_lookups = crossing_plan_lookups,
	.find_scans = crossing_find_scans,
	.step = crossing_step,
	.is_still = crossing_is_still,
	.explain = crossing_explain,
};

/*
 * Returns an operator for the rows, with a column for each of the ClockTests. The rows are those
 * of one operator, perhaps filtered, and each of their columns is in its place or is null.
 */
Operator *
op_crossing_create(Circuit *circuit, Query *rows, List *tests)
{
	Operator *op;
	ListCell *cell;

	Assert(tree_only_rte(rows) != NULL && !clock_is_read(rows));
	foreach(cell, tests)
		tree_add_target(rows, ((const ClockTest *) lfirst(cell))->expression);
	op = circuit_add(circuit, &crossing_routine,
					 clock_is_read(rows) ? "time window" : "comparison with a subquery",
					 list_make1(rows), NULL);
	((CrossingOperator *) op)->tests = tests;
	return op;
}
