/*
 * spool_node.c
 *	  A plan node that reads all its input before it returns a row.
 *
 * PostgreSQL's Materialize reads only as far as it is asked, and a Sort needs a key and
 * loses the order. This node is put into finished plans, right below a ModifyTable.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "utils/tuplestore.h"

#include "remote/query/spool_node.h"

#define NODE_NAME "Read All First"

typedef struct BarrierState
{
	CustomScanState scan;
	Tuplestorestate *rows;
	TupleTableSlot *stored_row;
	bool is_filled;
} BarrierState;

static void
begin(CustomScanState *node, EState *estate, int flags)
{
	BarrierState *state = (BarrierState *) node;

	outerPlanState(node) = ExecInitNode(outerPlan(node->ss.ps.plan), estate, flags);
	state->rows = tuplestore_begin_heap(false, false, work_mem);
	state->stored_row = ExecInitExtraTupleSlot(estate, ExecGetResultType(outerPlanState(node)),
											   &TTSOpsMinimalTuple);
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	BarrierState *state = (BarrierState *) node;
	ExprContext *context = node->ss.ps.ps_ExprContext;

	while (!state->is_filled)
	{
		TupleTableSlot *row = ExecProcNode(outerPlanState(node));

		state->is_filled = TupIsNull(row);
		if (!state->is_filled)
			tuplestore_puttupleslot(state->rows, row);
	}
	if (!tuplestore_gettupleslot(state->rows, true, false, state->stored_row))
		return NULL;
	context->ecxt_scantuple = ExecCopySlot(node->ss.ss_ScanTupleSlot, state->stored_row);
	if (node->ss.ps.ps_ProjInfo == NULL)
		return context->ecxt_scantuple;
	return ExecProject(node->ss.ps.ps_ProjInfo);
}

/* Restarts the node, for the recheck of a row that was updated concurrently. */
static void
rescan(CustomScanState *node)
{
	BarrierState *state = (BarrierState *) node;

	ExecClearTuple(state->stored_row);
	tuplestore_clear(state->rows);
	state->is_filled = false;
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end(CustomScanState *node)
{
	ExecClearTuple(((BarrierState *) node)->stored_row);
	tuplestore_end(((BarrierState *) node)->rows);
	ExecEndNode(outerPlanState(node));
}

static const CustomExecMethods exec_methods = {.CustomName = NODE_NAME,
											   .BeginCustomScan = begin,
											   .ExecCustomScan = next_row,
											   .EndCustomScan = end,
											   .ReScanCustomScan = rescan};

static Node *
create_state(CustomScan *plan)
{
	BarrierState *state = palloc0(sizeof(BarrierState));

	NodeSetTag(state, T_CustomScanState);
	state->scan.methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods plan_methods = {NODE_NAME, create_state};

void
spool_node_register(void)
{
	RegisterCustomScanMethods(&plan_methods);
}

/*
 * Returns the expression by which the node passes a column on. A constant stays one, as an
 * INSERT checks that it gives a dropped column a null.
 */
static TargetEntry *
pass_column(TargetEntry *column, int source)
{
	TargetEntry *passed = flatCopyTargetEntry(column);

	if (!IsA(column->expr, Const))
		passed->expr = (Expr *) makeVarFromTargetEntry(source, column);
	return passed;
}

Plan *
spool_node_over(Plan *input)
{
	CustomScan *barrier = makeNode(CustomScan);
	Plan *plan = &barrier->scan.plan;
	ListCell *cell;

	barrier->methods = &plan_methods;
	plan->startup_cost = input->total_cost;
	plan->total_cost = input->total_cost;
	plan->plan_rows = input->plan_rows;
	plan->plan_width = input->plan_width;
	plan->extParam = bms_copy(input->extParam);
	plan->allParam = bms_copy(input->allParam);
	outerPlan(plan) = input;
	foreach(cell, input->targetlist)
	{
		barrier->custom_scan_tlist =
			lappend(barrier->custom_scan_tlist, pass_column(lfirst(cell), OUTER_VAR));
		plan->targetlist = lappend(plan->targetlist, pass_column(lfirst(cell), INDEX_VAR));
	}
	return plan;
}
