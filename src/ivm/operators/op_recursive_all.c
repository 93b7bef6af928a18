/*
 * op_recursive_all.c
 *	  WITH RECURSIVE under UNION ALL. See fixpoint.c for the notation.
 *
 * Each row is stored with its level, which is the iteration that yields it. Level by level,
 *
 *	  dR[0] = dB		dR[n] = T(R[n - 1], dE) + T(dR[n - 1], E')
 *
 * Each dR[n] is consolidated before the next is derived from it, and so is the true change of
 * that level. Rows that only old rows and new edges together would yield cancel at once, and the
 * rounds end if the query did and still does. Without levels, a cycle that is cut off from the
 * non-recursive term would keep itself alive.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "ivm/exec/fixpoint.h"
#include "ivm/operators/operators.h"

typedef struct LevelWriter
{
	const RecursiveOperator *op;
	StoreUpdate *update;
	TupleTableSlot *row;	 /* for the store */
	TupleBytesSort *level;	 /* takes the derivations of the next level */
	TupleBytesSort *changes; /* takes the operator's delta */
} LevelWriter;

static LevelWriter
begin_writer(const OperatorState *state)
{
	return (LevelWriter){.op = (const RecursiveOperator *) state->op,
						 .update = fixpoint_begin_writing(state),
						 .row = MakeSingleTupleTableSlot(state->op->type, &TTSOpsVirtual)};
}

static void
end_writer(LevelWriter *writer)
{
	store_end(writer->update);
	ExecDropSingleTupleTableSlot(writer->row);
}

static int64
level_of(const LevelWriter *writer, TupleTableSlot *derivation)
{
	slot_getallattrs(derivation);
	return DatumGetInt64(derivation->tts_values[writer->op->width]);
}

static int64
weight_of(const LevelWriter *writer, const TupleTableSlot *derivation)
{
	return DatumGetInt64(derivation->tts_values[writer->op->width + 1]);
}

static void
form_row(LevelWriter *writer, TupleTableSlot *derivation)
{
	fixpoint_form_row(writer->op, derivation, (int64[]){level_of(writer, derivation)}, writer->row);
}

static void
fill_row(TupleTableSlot *derivation, void *argument)
{
	LevelWriter *writer = argument;

	form_row(writer, derivation);
	difference_add_new(writer->row, writer->update->difference);
}

static void
recursive_all_fill(OperatorState *state)
{
	LevelWriter writer = begin_writer(state);

	store_fetch_all(writer.update);
	circuit_state_run(state->parent, fixpoint_query("UNION ALL", state->op->inputs), fill_row,
					  &writer);
	end_writer(&writer);
}

static void
add_to_level(TupleTableSlot *derivation, void *argument)
{
	LevelWriter *writer = argument;

	tuple_bytes_add(writer->level, derivation->tts_values, derivation->tts_isnull, InvalidOid,
					weight_of(writer, derivation));
}

/* Inserts or deletes as many copies of a row as its weight says. */
static void
write_change(TupleTableSlot *change, void *argument)
{
	LevelWriter *writer = argument;
	int64 weight = weight_of(writer, change);
	TupleTableSlot *stored = NULL;

	form_row(writer, change);
	fixpoint_add_change(writer->op, writer->changes, change, weight);
	for (; weight > 0; weight--)
		store_replace(writer->update, NULL, writer->row);
	for (; weight < 0; weight++)
	{
		stored = fixpoint_find(writer->update, writer->row, stored);
		if (stored == NULL)
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("a row of a recursive query that is to be deleted was not found"));
		store_replace(writer->update, stored, NULL);
	}
}

/* Returns the derivations sorted by level. */
static Delta *
sort_by_level(CircuitState *parent, const RecursiveOperator *op, Delta *derivations)
{
	Delta *sorted = delta_create(parent->pool, op->derivations.type);

	circuit_state_run(parent,
					  circuit_state_template(parent,
											 psprintf("TABLE t1 ORDER BY %d", op->width + 1),
											 list_make1(delta_query(derivations))),
					  delta_add_row, sorted);
	return sorted;
}

/* Moves the seeds of one level into the round's pool. The slot holds the next seed, if any. */
static Delta *
take_seeds(const LevelWriter *writer, FixpointRound *round, Delta *seeds, TupleTableSlot *seed,
		   int64 level)
{
	Delta *taken = delta_create(round->circuit.pool, writer->op->derivations.type);

	while (!TupIsNull(seed) && level_of(writer, seed) == level)
	{
		delta_add_row(seed, taken);
		(void) tuplestore_gettupleslot(seeds->rows, true, false, seed);
	}
	return taken;
}

/* Writes dR[n] for each level. The seeds are dB + T(R, dE), sorted by level. */
static StepResult
write_levels(const OperatorState *state, LevelWriter *writer, Delta *seeds)
{
	TupleDesc type = writer->op->derivations.type;
	TupleTableSlot *seed = MakeSingleTupleTableSlot(seeds->type, &TTSOpsMinimalTuple);
	StepResult result = STEP_DONE;
	FixpointRound *round = NULL;
	Delta *derived = NULL;
	int64 followed = 0;
	int64 level = 0;

	(void) tuplestore_gettupleslot(seeds->rows, true, false, seed);
	while (result == STEP_DONE && (derived != NULL || !TupIsNull(seed)))
	{
		FixpointRound *previous = round;
		MemoryContext caller;
		Delta *taken;

		level = derived != NULL ? level + 1 : level_of(writer, seed);
		round = fixpoint_begin_round(state);
		taken = take_seeds(writer, round, seeds, seed, level);

		caller = MemoryContextSwitchTo(round->context);
		writer->level = tuple_bytes_begin(type);
		fixpoint_read(taken, add_to_level, writer);
		fixpoint_read(derived, add_to_level, writer);
		fixpoint_end_round(previous);
		round->own->delta = delta_consolidate(round->circuit.pool, type, writer->level);
		fixpoint_read(round->own->delta, write_change, writer);
		result = fixpoint_follow(round, &followed, &derived);
		MemoryContextSwitchTo(caller);
	}
	fixpoint_end_round(round);
	ExecDropSingleTupleTableSlot(seed);
	return result;
}

static StepResult
recursive_all_step(OperatorState *state)
{
	const RecursiveOperator *op = (const RecursiveOperator *) state->op;
	Delta *seeds;
	StepResult result = fixpoint_derive(state->parent, op, &seeds);
	LevelWriter writer;

	if (result != STEP_DONE || seeds == NULL)
		return result;
	writer = begin_writer(state);
	writer.changes = tuple_bytes_begin(op->op.type);
	result = write_levels(state, &writer, sort_by_level(state->parent, op, seeds));
	end_writer(&writer);
	state->delta = delta_consolidate(state->parent->pool, op->op.type, writer.changes);
	return result;
}

static char *
recursive_all_explain(const Operator *op, const char *label)
{
	return psprintf("%s: reads the stored rows that a change joins to, and all that is derived "
					"through it",
					label);
}

static const OperatorRoutine recursive_all_routine = {
	.id = OPERATOR_RECURSIVE_ALL,
	.size = sizeof(RecursiveOperator),
	.storage = STORAGE_STORE,
	.fillfactor = HEAP_DEFAULT_FILLFACTOR,
	.plan_lookups = fixpoint_plan_lookups,
	.find_scans = fixpoint_find_scans,
	.fill = recursive_all_fill,
	.step = recursive_all_step,
	.explain = recursive_all_explain,
};

/* Returns an operator for a non-recursive term and a linear recursive one, of the same types. */
Operator *
op_recursive_all_create(Circuit *circuit, List *terms)
{
	RecursiveOperator *op =
		fixpoint_create(circuit, &recursive_all_routine, "recursive UNION ALL", terms, 0);

	op->identity = fixpoint_first_columns(op->width + 1);
	return &op->op;
}
