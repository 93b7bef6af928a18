/*
 * op_source.c
 *	  A user's table. Its delta is what its log holds past the reader's position.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "capture/capture.h"
#include "ivm/exec/circuit_state.h"
#include "ivm/operators/operators.h"
#include "util/sql.h"

/* Fewer changes are always consolidated, which is cheap, and can spare a join much work. */
#define MIN_CHANGES_OF_LOAD 10000

/*
 * Takes a source's changes. In a load, which only inserts, no row cancels another. So the rows
 * of a large batch make up the delta as they come, until one is deleted.
 */
typedef struct SourceReader
{
	const OperatorState *state;
	int64 changes_left_before;
	Delta *load;
	TupleTableSlot *row;  /* for the load */
	TupleBytesSort *sort; /* takes all rows, once it exists */
} SourceReader;

static void
add_to_load(SourceReader *reader, const Datum *values, const bool *nulls)
{
	TupleDesc type = reader->state->op->type;
	TupleTableSlot *row = ExecClearTuple(reader->row);

	for (int i = 0; i < type->natts; i++)
	{
		row->tts_values[i] = values[i];
		row->tts_isnull[i] = nulls[i];
		if (!nulls[i] && TupleDescAttr(type, i)->attlen == -1)
			row->tts_values[i] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i]));
	}
	delta_add_weighted(reader->load, ExecStoreVirtualTuple(row), 1);
}

/* Begins the sort, with the rows that were taken for a load. The current context is short-lived. */
static void
begin_sort(SourceReader *reader)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->state->parent->pool->context);
	MemoryContext row_context;
	TupleTableSlot *row;

	reader->sort = tuple_bytes_begin(reader->state->op->type);
	if (reader->load != NULL)
	{
		row = MakeSingleTupleTableSlot(reader->load->type, &TTSOpsMinimalTuple);
		row_context =
			AllocSetContextCreate(CurrentMemoryContext, "loaded row", ALLOCSET_DEFAULT_SIZES);
		while (tuplestore_gettupleslot(reader->load->rows, true, false, row))
		{
			MemoryContextSwitchTo(row_context);
			CHECK_FOR_INTERRUPTS();
			slot_getallattrs(row);
			tuple_bytes_add(reader->sort, row->tts_values, row->tts_isnull, InvalidOid, 1);
			MemoryContextSwitchTo(reader->state->parent->pool->context);
			MemoryContextReset(row_context);
		}
		MemoryContextDelete(row_context);
		ExecDropSingleTupleTableSlot(row);
		tuplestore_clear(reader->load->rows);
	}
	MemoryContextSwitchTo(caller);
}

/* capture_read() has counted all changes off the allowance before it hands over the first. */
static void
add_change(Datum *values, bool *nulls, int64 weight, void *argument)
{
	SourceReader *reader = argument;
	const CircuitState *parent = reader->state->parent;

	if (reader->sort == NULL && weight == 1 &&
		reader->changes_left_before - parent->changes_left >= MIN_CHANGES_OF_LOAD)
	{
		if (reader->load == NULL)
			reader->load = delta_create(parent->pool, reader->state->op->type);
		add_to_load(reader, values, nulls);
		return;
	}
	if (reader->sort == NULL)
		begin_sort(reader);
	tuple_bytes_add(reader->sort, values, nulls, InvalidOid, weight);
}

static StepResult
source_step(OperatorState *state)
{
	CircuitState *parent = state->parent;
	TupleDesc type = state->op->type;
	SourceReader reader = {.state = state,
						   .changes_left_before = parent->changes_left,
						   .row = MakeSingleTupleTableSlot(type, &TTSOpsVirtual)};
	const Position *position = NULL;
	bool is_complete;
	ListCell *cell;

	foreach(cell, parent->positions)
	{
		if (((const Position *) lfirst(cell))->source == state->op->table)
			position = lfirst(cell);
	}
	Assert(position != NULL);
	is_complete = capture_read(position, type->natts, &parent->changes_left, add_change, &reader);
	ExecDropSingleTupleTableSlot(reader.row);
	if (!is_complete)
	{
		if (reader.sort != NULL)
			tuple_bytes_end(reader.sort);
		return parent->changes_left < 0 ? STEP_TOO_MANY_CHANGES : STEP_LOG_INCOMPLETE;
	}
	state->delta =
		reader.sort != NULL ? delta_consolidate(parent->pool, type, reader.sort) : reader.load;
	return STEP_DONE;
}

static char *
source_explain(const Operator *op, const char *label)
{
	List *columns = NIL;
	int column = -1;

	while ((column = bms_next_member(((const SourceOperator *) op)->columns, column)) >= 0)
		columns = lappend_int(columns, column);
	return psprintf("changes to %s (%s)", sql_table(op->table),
					op_source_column_names(op, columns));
}

static const OperatorRoutine source_routine = {
	.id = OPERATOR_SOURCE,
	.size = sizeof(SourceOperator),
	.storage = STORAGE_TABLE,
	.step = source_step,
	.explain = source_explain,
};

/* Returns the quoted names of the columns, with commas between them. */
char *
op_source_column_names(const Operator *op, List *columns)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, columns)
		names = lappend(names, pstrdup(quote_identifier(
								   get_attname(op->table, (AttrNumber) lfirst_int(cell), false))));
	return sql_join(names, ", ");
}

/*
 * Returns the table's one source, which from now on has these columns too. It has a null
 * for each column that nobody has asked for.
 */
Operator *
op_source_create(Circuit *circuit, Oid table, const Bitmapset *columns)
{
	SourceOperator *source = NULL;
	Query *scan;
	ListCell *cell;

	foreach(cell, circuit->sources)
	{
		if (((Operator *) lfirst(cell))->table == table)
			source = lfirst(cell);
	}
	if (source == NULL)
	{
		source = (SourceOperator *) circuit_append(circuit, &source_routine);
		source->op.purpose = "source";
		source->op.table = table;
		circuit->sources = lappend(circuit->sources, source);
	}
	source->columns = bms_add_members(source->columns, columns);
	scan = tree_scan(table, source->columns, Max(bms_prev_member(source->columns, -1), 0));
	source->op.inputs = list_make1(scan);
	source->op.type = tree_row_type(scan->targetList);
	return &source->op;
}
