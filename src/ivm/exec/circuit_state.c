/*
 * circuit_state.c
 *	  Run a circuit's operators, and the queries that they make.
 *
 * Operators run in order, and each writes its store before the next begins. So
 * whatever a query reads is as of the active snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"

#include "ivm/circuit/index_advice.h"
#include "ivm/exec/cautious_plan.h"
#include "ivm/exec/circuit_state.h"
#include "ivm/exec/plan_cache.h"
#include "ivm/tree/clock.h"
#include "util/scope.h"
#include "util/sql.h"

/* A sample of 3,000 rows keeps ANALYZE short beside the fill. Autovacuum later takes more. */
#define STORE_STATISTICS_TARGET "10"

/* Returns a state that has no stores yet: see store_find_all() and store_create_all(). */
CircuitState *
circuit_state_create(const Circuit *circuit, CircuitMode mode)
{
	CircuitState *state = palloc(sizeof(CircuitState));
	ListCell *cell;

	Assert(circuit->unsupported_reason == NULL);
	*state = (CircuitState){.circuit = circuit, .mode = mode};
	state->operators = palloc(list_length(circuit->operators) * sizeof(OperatorState));
	foreach(cell, circuit->operators)
		*circuit_state_of(state, lfirst(cell)) =
			(OperatorState){.op = lfirst(cell), .parent = state};
	return state;
}

OperatorState *
circuit_state_of(const CircuitState *state, const Operator *op)
{
	Assert(list_nth(state->circuit->operators, op->number - 1) == op);
	return &state->operators[op->number - 1];
}

/* Returns the state of the operator that the RTE stands for, or NULL. */
OperatorState *
circuit_state_resolve(const CircuitState *state, const RangeTblEntry *rte)
{
	const Operator *op = circuit_resolve(state->circuit, rte);

	return op != NULL ? circuit_state_of(state, op) : NULL;
}

/* Returns the delta of the one operator that this one reads, or NULL if that is empty. */
const Delta *
circuit_state_input_delta(const OperatorState *state)
{
	const RangeTblEntry *input = tree_only_rte(circuit_first_input(state->op));

	Assert(list_length(state->op->inputs) == 1 && input != NULL);
	return circuit_state_resolve(state->parent, input)->delta;
}

/*
 * Replaces a reference to an operator with a scan of its store, or with its definition.
 *
 * The user's optimization fence (OFFSET 0, or a materialized CTE) is kept only in a full
 * refresh. An incremental one drops it, so that join clauses reach the source's indexes. If an
 * expression then fails on a row that the fence would have hidden, incremental_apply() falls
 * back to a full refresh.
 */
static bool
expand_reference(Node *node, int depth, void *argument)
{
	const CircuitState *state = argument;
	const Operator *op =
		IsA(node, RangeTblEntry) ? circuit_resolve(state->circuit, (RangeTblEntry *) node) : NULL;
	Query *rows;

	if (IsA(node, Query))
		tree_set_flags((Query *) node);
	if (op == NULL)
		return false;
	if (OidIsValid(circuit_state_of(state, op)->store))
		rows = tree_scan(circuit_state_of(state, op)->store,
						 bms_add_range(NULL, 1, op->type->natts), op->type->natts);
	else
	{
		rows = circuit_definition(op, op->inputs);
		if (op->fenced && state->mode == CIRCUIT_FILL)
			tree_add_fence(rows);
	}
	*(RangeTblEntry *) node = *tree_subquery(rows);
	return false;
}

/*
 * Returns a copy of the query that the planner can take: it reads tables and stores. The clock
 * stays a parameter only in an incremental refresh, whose plans are kept.
 */
Query *
circuit_state_expand(const CircuitState *state, const Query *query)
{
	Query *copy = copyObject(unconstify(Query *, query));

	tree_search(copy, expand_reference, unconstify(CircuitState *, state));
	return state->mode == CIRCUIT_FILL && state->circuit->reads_clock
			   ? clock_fix(copy, state->clock)
			   : copy;
}

static Query *
expand_for_plan(const Query *query, const void *state)
{
	return circuit_state_expand(state, query);
}

/* Runs a query that may refer to operators and deltas. An incremental refresh keeps the plan. */
void
circuit_state_run(const CircuitState *state, const Query *query, RowHandler handler, void *argument)
{
	List *stores = NIL;

	if (state->mode == CIRCUIT_FILL)
	{
		query_execute(cautious_plan(circuit_state_expand(state, query)), NULL, NULL, handler,
					  argument);
		return;
	}
	for (int i = 0; i < list_length(state->circuit->operators); i++)
		stores = lappend_oid(stores, state->operators[i].store);
	query_execute(plan_cache_plan(state->circuit->plans, query, stores, expand_for_plan, state),
				  clock_parameters(state->clock, state->previous_clock), state->pool->environment,
				  handler, argument);
}

/* Returns what template_query() would, but analyzes the SQL only once for each circuit. */
Query *
circuit_state_template(const CircuitState *state, const char *sql, List *inputs)
{
	return plan_cache_template(state->circuit->plans, sql, inputs);
}

/*
 * Computes the deltas of these operators, until one gives up. The stores before that one
 * have then been updated, which does no harm: circuit_state_fill() takes them in any state.
 */
StepResult
circuit_state_step(CircuitState *state, const List *operators)
{
	ListCell *cell;

	Assert(state->mode == CIRCUIT_STEP);
	foreach(cell, operators)
	{
		const Operator *op = lfirst(cell);
		StepResult result = op->routine->step(circuit_state_of(state, op));

		if (result != STEP_DONE)
			return result;
	}
	return STEP_DONE;
}

/* Would the clock by itself change no operator's result? Writes nothing. */
bool
circuit_state_is_still(CircuitState *state)
{
	ListCell *cell;

	Assert(state->mode == CIRCUIT_STEP);
	foreach(cell, state->circuit->operators)
	{
		const Operator *op = lfirst(cell);

		if (op->routine->is_still != NULL && !op->routine->is_still(circuit_state_of(state, op)))
			return false;
	}
	return true;
}

/*
 * Gathers statistics on a store, which the next operator is about to read. Autovacuum would
 * come too late for that. If it is at work on the store now, it is left to it.
 */
static void
analyze_store(Oid store)
{
	Scope scope;

	if (!ConditionalLockRelationOid(store, ShareUpdateExclusiveLock))
		return;
	scope = scope_enter();
	scope_set("default_statistics_target", STORE_STATISTICS_TARGET);
	sql_run("ANALYZE %s", sql_table(store));
	scope_leave(scope);
	CommandCounterIncrement();
}

/* Makes each store hold its operator's result, with its indexes and statistics. */
void
circuit_state_fill(CircuitState *state)
{
	ListCell *cell;

	Assert(state->mode == CIRCUIT_FILL);
	foreach(cell, state->circuit->operators)
	{
		const Operator *op = lfirst(cell);

		if (!OidIsValid(circuit_state_of(state, op)->store))
			continue;
		op->routine->fill(circuit_state_of(state, op));
		index_advice_index_store(state->circuit, op, circuit_state_of(state, op)->store);
		analyze_store(circuit_state_of(state, op)->store);
	}
}
