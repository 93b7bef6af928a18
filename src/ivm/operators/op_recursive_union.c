/*
 * op_recursive_union.c
 *	  WITH RECURSIVE under UNION, by deleting and deriving again. See fixpoint.c for the notation.
 *
 * Counting a row's derivations is not enough, as the rows of a cycle derive each other. So each
 * row also has a level, and counts its *support*: its derivations from the non-recursive term
 * and from rows of lower levels. Support cannot run in a circle.
 *
 * 1. A row that loses all its support is deleted, and takes its derivations from other rows.
 *	  Every row that stays is in the new result.
 * 2. A row that is not in the result but has derivations, which are now all from rows that are,
 *	  is inserted at a level above those. It adds its derivations to other rows.
 *
 * So only rows of the old and of the new result are ever followed, and the rounds end if the
 * query does. The counts spare us a search for other derivations, which would have to invert the
 * recursive term's select list.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "ivm/exec/fixpoint.h"
#include "ivm/operators/operators.h"

/* Most writes change only counters, and so can stay on their page. */
#define COUNTERS_FILLFACTOR 90

/* The numbers that follow a stored row's columns. */
enum
{
	LEVEL,
	SUPPORT, /* 0 only during a step, for a row that is not in the result */
	DERIVATIONS,
	CEILING, /* no derivation has a higher level */
	NUMBERS
};

typedef enum UnionPhase
{
	PHASE_DELETE,
	PHASE_INSERT
} UnionPhase;

/* Derivations of one row at one level. */
typedef struct Derivation
{
	int64 level;
	int64 weight;
} Derivation;

typedef struct UnionWriter UnionWriter;

/* Takes a row, and all its derivations that were added to a sort, those of weight 0 first. */
typedef void (*DerivationHandler)(UnionWriter *writer, TupleTableSlot *columns,
								  const Derivation *derivations, int count);

struct UnionWriter
{
	const RecursiveOperator *op;
	TupleDesc type; /* of the query's columns */
	StoreUpdate *update;
	TupleTableSlot *row;  /* for the store */
	TupleBytesSort *sort; /* takes derivations, with the weight as their tag */

	/* In a full refresh. */
	NamedRows *ranked;

	/* In a step. */
	UnionPhase phase;
	FixpointRound *round;
	Delta *unsupported;		 /* rows that phase 2 must look at, with weights of 0 */
	TupleBytesSort *changes; /* takes the operator's delta */
};

static UnionWriter
begin_writer(const OperatorState *state)
{
	const RecursiveOperator *op = (const RecursiveOperator *) state->op;
	UnionWriter writer = {.op = op,
						  .type = CreateTemplateTupleDesc(op->width),
						  .row = MakeSingleTupleTableSlot(op->op.type, &TTSOpsVirtual)};

	for (int column = 1; column <= op->width; column++)
		TupleDescCopyEntry(writer.type, (AttrNumber) column, op->op.type, (AttrNumber) column);
	return writer;
}

/* Adds a derivation to the sort. It has a weight of 1 unless a column after its level says so. */
static void
sort_derivation(TupleTableSlot *derivation, void *argument)
{
	UnionWriter *writer = argument;
	int width = writer->op->width;
	int64 weight = derivation->tts_tupleDescriptor->natts > width + 1
					   ? DatumGetInt64(derivation->tts_values[width + 1])
					   : 1;

	if (weight != (int32) weight)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("a join has too many identical rows"));
	tuple_bytes_add(writer->sort, derivation->tts_values, derivation->tts_isnull, (Oid) weight,
					DatumGetInt64(derivation->tts_values[width]));
}

/* Hands over the sorted derivations row by row, and ends the sort. */
static void
group_derivations(UnionWriter *writer, DerivationHandler handler)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "derived row", ALLOCSET_DEFAULT_SIZES);
	StringInfoData group;
	TupleBytes entry;

	initStringInfo(&group);
	for (;;)
	{
		bool more = tuple_bytes_next(writer->sort, &entry);
		Derivation derivation;

		CHECK_FOR_INTERRUPTS();
		if (entry.starts_run && group.len > 0)
		{
			MemoryContext caller = MemoryContextSwitchTo(row_context);

			handler(writer, tuple_bytes_ended_run(writer->sort), (Derivation *) group.data,
					group.len / (int) sizeof(Derivation));
			MemoryContextSwitchTo(caller);
			MemoryContextReset(row_context);
			resetStringInfo(&group);
		}
		if (!more)
			break;
		derivation = (Derivation){entry.number, (int32) entry.tag};
		appendBinaryStringInfo(&group, (char *) &derivation, sizeof(Derivation));
	}
	tuple_bytes_end(writer->sort);
	MemoryContextDelete(row_context);
}

/* Adds derivations to a row's numbers. A row that is not in the result gains no support. */
static void
count_derivations(int64 *numbers, bool in_result, const Derivation *derivations, int count)
{
	for (int i = 0; i < count; i++)
	{
		numbers[DERIVATIONS] += derivations[i].weight;
		numbers[CEILING] = Max(numbers[CEILING], derivations[i].level);
		if (in_result && derivations[i].level <= numbers[LEVEL])
			numbers[SUPPORT] += derivations[i].weight;
	}
}

/* Takes a row's place in the query's output for its level: it comes after one that derives it. */
static void
rank_row(TupleTableSlot *columns, void *argument)
{
	UnionWriter *writer = argument;
	int64 rank = tuplestore_tuple_count(writer->ranked->rows) + 1;

	delta_add_weighted(writer->ranked, columns, rank);
	tuple_bytes_add(writer->sort, columns->tts_values, columns->tts_isnull, 0, rank);
}

static void
fill_row(UnionWriter *writer, TupleTableSlot *columns, const Derivation *derivations, int count)
{
	int64 numbers[NUMBERS] = {[LEVEL] = derivations[0].level};

	count_derivations(numbers, true, derivations, count);
	if (derivations[0].weight != 0 || numbers[SUPPORT] == 0)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the recursive term of a query gave different rows for the same input"),
				errhint("Check that its functions are immutable, or use REFRESH_MODE = FULL."));
	fixpoint_form_row(writer->op, columns, numbers, writer->row);
	difference_add_new(writer->row, writer->update->difference);
}

/* Runs the query for its rows, and then both terms once more for their derivations. */
static void
recursive_union_fill(OperatorState *state)
{
	UnionWriter writer = begin_writer(state);
	const List *terms = state->op->inputs;
	DeltaPool *pool = delta_pool_begin();
	List *plain = copyObject(unconstify(List *, terms));
	ListCell *cell;

	foreach(cell, plain)
		lfirst_node(Query, cell)->targetList =
			list_truncate(lfirst_node(Query, cell)->targetList, writer.op->width);
	writer.ranked = delta_create(pool, writer.type);
	writer.sort = tuple_bytes_begin(writer.type);
	circuit_state_run(state->parent, fixpoint_query("UNION", plain), rank_row, &writer);
	circuit_state_run(state->parent, linitial(terms), sort_derivation, &writer);
	query_run(circuit_state_expand(state->parent,
								   fixpoint_read_from(lsecond(terms), delta_rte(writer.ranked))),
			  pool->environment, sort_derivation, &writer);
	delta_pool_end(pool);

	writer.update = fixpoint_begin_writing(state);
	store_fetch_all(writer.update);
	group_derivations(&writer, fill_row);
	store_end(writer.update);
	ExecDropSingleTupleTableSlot(writer.row);
}

/* Notes that the row in the writer's slot enters the result, or leaves it. */
static void
note_change(UnionWriter *writer, int64 weight)
{
	OperatorState *own = writer->round->own;

	if (own->delta == NULL)
		own->delta = delta_create(own->parent->pool, writer->op->derivations.type);
	delta_add_weighted(own->delta, writer->row, weight);
	fixpoint_add_change(writer->op, writer->changes, writer->row, weight);
}

/* Applies changed derivations to their row, which may thereby leave the result or enter it. */
static void
update_row(UnionWriter *writer, TupleTableSlot *columns, const Derivation *derivations, int count)
{
	int64 numbers[NUMBERS] = {0};
	TupleTableSlot *stored;
	bool was_in_result;
	bool enters;

	fixpoint_form_row(writer->op, columns, numbers, writer->row);
	stored = fixpoint_find(writer->update, writer->row, NULL);
	for (int i = 0; stored != NULL && i < NUMBERS; i++)
		numbers[i] = DatumGetInt64(stored->tts_values[writer->op->width + i]);
	was_in_result = numbers[SUPPORT] > 0;
	count_derivations(numbers, was_in_result, derivations, count);
	if (numbers[SUPPORT] < 0 || numbers[DERIVATIONS] < numbers[SUPPORT])
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("a row of a recursive query has lost more derivations than it had"));

	enters = writer->phase == PHASE_INSERT && numbers[SUPPORT] == 0 && numbers[DERIVATIONS] > 0;
	if (enters)
	{
		numbers[LEVEL] = numbers[CEILING];
		numbers[SUPPORT] = numbers[DERIVATIONS];
	}
	fixpoint_form_row(writer->op, columns, numbers, writer->row);
	if (was_in_result != (numbers[SUPPORT] > 0))
		note_change(writer, enters ? 1 : -1);
	if (numbers[SUPPORT] == 0 && numbers[DERIVATIONS] > 0)
		delta_add_weighted(writer->unsupported, writer->row, 0);
	store_replace(writer->update, stored, numbers[DERIVATIONS] > 0 ? writer->row : NULL);
}

/* Applies the derivations, and those that follow from them, until no row leaves or enters. */
static StepResult
run_phase(const OperatorState *state, UnionWriter *writer, UnionPhase phase, Delta *derivations)
{
	StepResult result = STEP_DONE;
	int64 followed = 0;

	writer->phase = phase;
	writer->round = NULL;
	while (result == STEP_DONE && derivations != NULL)
	{
		FixpointRound *previous = writer->round;
		MemoryContext caller;

		writer->round = fixpoint_begin_round(state);
		caller = MemoryContextSwitchTo(writer->round->context);
		writer->sort = tuple_bytes_begin(writer->type);
		fixpoint_read(derivations, sort_derivation, writer);
		fixpoint_end_round(previous);

		writer->update = fixpoint_begin_writing(state);
		group_derivations(writer, update_row);
		store_end(writer->update);
		result = fixpoint_follow(writer->round, &followed, &derivations);
		MemoryContextSwitchTo(caller);
	}
	fixpoint_end_round(writer->round);
	return result;
}

static StepResult
recursive_union_step(OperatorState *state)
{
	const RecursiveOperator *op = (const RecursiveOperator *) state->op;
	Delta *seeds;
	StepResult result = fixpoint_derive(state->parent, op, &seeds);
	UnionWriter writer;

	if (result != STEP_DONE || seeds == NULL)
		return result;
	writer = begin_writer(state);
	writer.unsupported = delta_create(state->parent->pool, op->derivations.type);
	writer.changes = tuple_bytes_begin(op->op.type);
	result = run_phase(state, &writer, PHASE_DELETE, seeds);
	if (result == STEP_DONE)
		result = run_phase(state, &writer, PHASE_INSERT, writer.unsupported);
	ExecDropSingleTupleTableSlot(writer.row);
	state->delta = delta_consolidate(state->parent->pool, op->op.type, writer.changes);
	return result;
}

static char *
recursive_union_explain(const Operator *op, const char *label)
{
	return psprintf("%s: reads the stored rows that a change joins to, and all that is new or was "
					"first reached through it",
					label);
}

static const OperatorRoutine recursive_union_routine = {
	.id = OPERATOR_RECURSIVE_UNION,
	.size = sizeof(RecursiveOperator),
	.storage = STORAGE_STORE,
	.fillfactor = COUNTERS_FILLFACTOR,
	.plan_lookups = fixpoint_plan_lookups,
	.find_scans = fixpoint_find_scans,
	.fill = recursive_union_fill,
	.step = recursive_union_step,
	.explain = recursive_union_explain,
};

/*
 * Returns an operator for a non-recursive term and a linear recursive one, of the same types.
 * Equal rows must be identical.
 */
Operator *
op_recursive_union_create(Circuit *circuit, List *terms)
{
	RecursiveOperator *op =
		fixpoint_create(circuit, &recursive_union_routine, "recursive UNION", terms, NUMBERS - 1);

	op->identity = fixpoint_first_columns(op->width);
	return &op->op;
}
