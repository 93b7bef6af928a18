/*
 * op_recompute.c
 *	  Any query whose rows can be computed apart for each key: the general rule.
 *
 * It serves outer joins, subqueries, windows, DISTINCT ON, INTERSECT, EXCEPT, and the
 * aggregates that op_aggregate.c does not. With K the keys that the inputs' deltas can
 * affect (see affected_keys.c), the delta is the query's rows for K, less those stored for K.
 */
#include "postgres.h"

#include "optimizer/tlist.h"
#include "utils/rel.h"

#include "ivm/circuit/affected_keys.h"
#include "ivm/circuit/index_advice.h"
#include "ivm/circuit/scans.h"
#include "ivm/exec/join_delta.h"
#include "ivm/exec/recomputation.h"
#include "ivm/operators/operators.h"
#include "util/sql.h"

typedef struct RecomputeOperator
{
	Operator op;
	const List *probes;
	const OrderedLookup *first_rows; /* NULL if a key needs all its rows */
} RecomputeOperator;

/* Returns a query for the distinct keys that the deltas can affect; NULL if no input has changed.
 */
static Query *
find_affected_keys(const CircuitState *parent, const Operator *op)
{
	List *queries = NIL;
	List *arms = NIL;
	ListCell *probe;
	ListCell *term;

	foreach(probe, ((const RecomputeOperator *) op)->probes)
	{
		foreach(term, join_delta_touched_rows(parent, ((const KeyProbe *) lfirst(probe))->query,
											  ((const KeyProbe *) lfirst(probe))->watched))
		{
			queries = lappend(queries, lfirst(term));
			arms = lappend(arms, psprintf("SELECT * FROM t%d", list_length(queries)));
		}
	}
	if (queries == NIL)
		return NULL;
	return circuit_state_template(parent,
								  psprintf(op->keys != NIL ? "SELECT DISTINCT * FROM (%s) keys"
														   : "SELECT FROM (%s) keys LIMIT 1",
										   sql_join(arms, " UNION ALL ")),
								  queries);
}

static StepResult
recompute_step(OperatorState *state)
{
	const Query *keys = find_affected_keys(state->parent, state->op);

	if (keys != NULL)
		recomputation_of_first_rows(state, keys,
									((const RecomputeOperator *) state->op)->first_rows);
	return STEP_DONE;
}

static void
recompute_plan_lookups(const Operator *op, IndexAdvice *advice)
{
	const OrderedLookup *first_rows = ((const RecomputeOperator *) op)->first_rows;
	ListCell *cell;

	foreach(cell, ((const RecomputeOperator *) op)->probes)
		index_advice_add_join(advice, ((const KeyProbe *) lfirst(cell))->query);
	if (first_rows != NULL)
		index_advice_add_ordered(advice, first_rows);
	else
	{
		foreach(cell, op->inputs)
			index_advice_add_keys(advice, lfirst(cell), circuit_key_expressions(op));
	}
}

static bool
reads_first_rows(const Operator *op)
{
	const OrderedLookup *first_rows = ((const RecomputeOperator *) op)->first_rows;

	return first_rows != NULL && !ordered_lookup_lacks_source_index(first_rows);
}

/* Follows each probe both ways: from a change to its keys, and from a key to what it is made of. */
static void
recompute_find_scans(const Operator *op, ScanSearch *search)
{
	ListCell *cell;

	foreach(cell, ((const RecomputeOperator *) op)->probes)
	{
		const KeyProbe *probe = lfirst(cell);

		scans_add_join(search, probe->query, probe->watched);
		if (!reads_first_rows(op))
			scans_add_keys(search, probe->query, get_tlist_exprs(probe->query->targetList, false));
	}
}

static char *
recompute_explain(const Operator *op, const char *label)
{
	if (op->keys == NIL)
		return psprintf("%s: reads %s", label,
						reads_first_rows(op) ? "the first rows in an index"
											 : "its whole input at any change");
	return psprintf("%s: reads %s rows of each key that a change affects", label,
					reads_first_rows(op) ? "the first" : "all");
}

static const OperatorRoutine recompute_routine = {
	.id = OPERATOR_RECOMPUTE,
	.size = sizeof(RecomputeOperator),
	.storage = STORAGE_STORE,
	.fillfactor = HEAP_DEFAULT_FILLFACTOR,
	.plan_lookups = recompute_plan_lookups,
	.find_scans = recompute_find_scans,
	.fill = recomputation_of_all,
	.step = recompute_step,
	.explain = recompute_explain,
};

/* Returns an operator for the inputs and the shell. The keys are among the inputs' targets. */
Operator *
op_recompute_create(Circuit *circuit, const char *purpose, List *inputs, Query *shell, List *keys)
{
	Operator *op = circuit_add(circuit, &recompute_routine, purpose, inputs, shell);

	circuit_set_keys(op, keys);
	((RecomputeOperator *) op)->probes = affected_keys_probes(op);
	((RecomputeOperator *) op)->first_rows = ordered_lookup_of_first_rows(circuit, op);
	return op;
}
