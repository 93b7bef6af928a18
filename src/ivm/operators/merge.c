/*
 * merge.c
 *	  Run the merge query of sums.c, one group at a time.
 *
 * The query has three levels. The innermost sums up the changes by group, and is
 * the only one to be planned. The other two are evaluated as expressions, on each
 * of its rows and the stored row that the caller has found for it.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "ivm/operators/merge.h"
#include "ivm/tree/template.h"

#define STORED_ENTRY 2

static Query *
level_below(const Query *query)
{
	return linitial_node(RangeTblEntry, query->rtable)->subquery;
}

/* It reads the level below as the scan tuple, and the stored row as the inner tuple. */
static ProjectionInfo *
make_projection(const Query *level, ExprContext *context)
{
	List *targets = (List *) expression_planner((Expr *) level->targetList);

	ChangeVarNodes((Node *) targets, STORED_ENTRY, INNER_VAR, 0);
	return ExecBuildProjectionInfo(
		targets, context, MakeSingleTupleTableSlot(ExecTypeFromTL(targets), &TTSOpsVirtual), NULL,
		NULL);
}

Merge *
merge_begin(const Operator *op, const Batch *changes)
{
	Query *query = template_query(
		op->merge, list_make2(batch_query(changes), circuit_select(op, op->type->natts)));
	Merge *merge = palloc(sizeof(Merge));

	merge->shares = level_below(level_below(query));
	merge->context = CreateStandaloneExprContext();
	merge->combine = make_projection(level_below(query), merge->context);
	merge->conclude = make_projection(query, merge->context);
	merge->absent = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(op->type, &TTSOpsVirtual));
	return merge;
}

/* A new group has no stored row. The result points into both rows, and lasts for one call. */
MergedGroup
merge_group(Merge *merge, TupleTableSlot *share, TupleTableSlot *stored)
{
	ExprContext *context = merge->context;
	int width = merge->absent->tts_tupleDescriptor->natts;
	TupleTableSlot *row;

	ResetExprContext(context);
	context->ecxt_scantuple = share;
	context->ecxt_innertuple = stored != NULL ? stored : merge->absent;
	context->ecxt_scantuple = ExecProject(merge->combine);
	row = ExecProject(merge->conclude);
	if (!DatumGetBool(row->tts_values[width]))
		return (MergedGroup){NULL, false};
	return (MergedGroup){row, DatumGetBool(row->tts_values[width + 1])};
}

void
merge_end(Merge *merge)
{
	FreeExprContext(merge->context, true);
}
