/*
 * op_clock.c
 *	  A bound, such as now() - interval '30 days', as one row of one column.
 *
 * Its delta replaces the value at the previous refresh's clock with the present one. So a query
 * that reads it as a scalar subquery is right by the general rules, at the cost of all the rows
 * that the subquery is compared with. op_crossing.c does better where it can.
 */
#include "postgres.h"

#include "ivm/exec/circuit_state.h"
#include "ivm/operators/op_clock.h"
#include "ivm/tree/clock.h"

typedef struct ClockOperator
{
	Operator op;
	bool is_read; /* as a subquery, by another operator */
} ClockOperator;

static const OperatorRoutine clock_routine;

/* Returns the operator's expression, or NULL if it is of another kind. */
Expr *
op_clock_bound(const Operator *op)
{
	if (op == NULL || op->routine != &clock_routine)
		return NULL;
	return linitial_node(TargetEntry, circuit_first_input(op)->targetList)->expr;
}

static void
add_value(Delta *delta, const Const *value, int64 weight)
{
	tuplestore_putvalues(delta->rows, delta->type,
						 (Datum[]){value->constvalue, Int64GetDatum(weight)},
						 (bool[]){value->constisnull, false});
}

static StepResult
clock_step(OperatorState *state)
{
	const CircuitState *parent = state->parent;
	const Const *previous = clock_evaluate(op_clock_bound(state->op), parent->previous_clock);
	const Const *present = clock_evaluate(op_clock_bound(state->op), parent->clock);

	if (equal(previous, present))
		return STEP_DONE;
	state->delta = delta_create(parent->pool, state->op->type);
	add_value(state->delta, previous, -1);
	add_value(state->delta, present, 1);
	return STEP_DONE;
}

static bool
clock_is_still(OperatorState *state)
{
	(void) clock_step(state);
	return state->delta == NULL || !((const ClockOperator *) state->op)->is_read;
}

static char *
clock_explain(const Operator *op, const char *label)
{
	return psprintf("%s: %s", label,
					((const ClockOperator *) op)->is_read
						? "reads the clock; each new value is a change to the steps that use it"
						: "reads the clock");
}

static const OperatorRoutine clock_routine = {
	.id = OPERATOR_CLOCK,
	.size = sizeof(ClockOperator),
	.storage = STORAGE_NONE,
	.step = clock_step,
	.is_still = clock_is_still,
	.explain = clock_explain,
};

/* Returns an operator for an expression that clock_is_bound() accepts. */
Operator *
op_clock_create(Circuit *circuit, Expr *bound)
{
	circuit->reads_clock = true;
	return circuit_add(circuit, &clock_routine, "bound on the clock",
					   list_make1(tree_select(NIL, list_make1(bound))), NULL);
}

static bool
note_read(Node *node, int depth, void *argument)
{
	const Circuit *circuit = argument;
	const Operator *op =
		IsA(node, RangeTblEntry) ? circuit_resolve(circuit, (RangeTblEntry *) node) : NULL;

	if (op_clock_bound(op) != NULL)
		((ClockOperator *) list_nth(circuit->operators, op->number - 1))->is_read = true;
	return false;
}

/* Notes which bounds are still read as subqueries. Call once the circuit has all its operators. */
void
op_clock_note_readers(Circuit *circuit)
{
	ListCell *cell;

	foreach(cell, circuit->operators)
	{
		const Operator *op = lfirst(cell);

		tree_search(lcons(unconstify(Query *, op->shell), list_copy(op->inputs)), note_read,
					circuit);
	}
}
