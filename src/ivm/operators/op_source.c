/*
 * op_source.c
 *	  A user's table. Its delta is what its log holds past the reader's position.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "capture/capture.h"
#include "ivm/exec/circuit_state.h"
#include "ivm/operators/operators.h"
#include "util/sql.h"

static void
add_change(Datum *values, bool *nulls, int64 weight, void *sort)
{
	tuple_bytes_add(sort, values, nulls, InvalidOid, weight);
}

static StepResult
source_step(OperatorState *state)
{
	CircuitState *parent = state->parent;
	TupleDesc type = state->op->type;
	TupleBytesSort *sort = tuple_bytes_begin(type);
	const Position *position = NULL;
	ListCell *cell;

	foreach(cell, parent->positions)
	{
		if (((const Position *) lfirst(cell))->source == state->op->table)
			position = lfirst(cell);
	}
	Assert(position != NULL);
	if (!capture_read(position, type->natts, &parent->changes_left, add_change, sort))
	{
		tuple_bytes_end(sort);
		return parent->changes_left < 0 ? STEP_TOO_MANY_CHANGES : STEP_LOG_INCOMPLETE;
	}
	state->delta = delta_consolidate(parent->pool, type, sort);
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
