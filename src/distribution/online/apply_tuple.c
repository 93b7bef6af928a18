/*
 * apply_tuple.c
 *	  Add single row versions to a leaf of a twin that has its indexes, and end
 *	  those that have been deleted since they were copied.
 *
 * As in writer.c, they keep their xmin and xmax, so an abort undoes nothing but
 * by removing the files, and logical decoding sees nothing. Uniqueness is not
 * checked: the table has done that, and versions come here in any order.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"

#include "compat.h"
#include "distribution/online/apply_tuple.h"
#include "distribution/rewrite/copy_visibility.h"

struct TupleApplier
{
	Relation relation;
	ResultRelInfo *target; /* has the indexes */
	EState *estate;
	AttrMap *map; /* from the row type given */
	TupleTableSlot *row;
};

TupleApplier *
apply_tuple_begin(Oid leaf, TupleDesc row_type)
{
	TupleApplier *patch = palloc(sizeof(TupleApplier));

	patch->relation = table_open(leaf, NoLock);
	patch->estate = CreateExecutorState();
	patch->target = makeNode(ResultRelInfo);
	InitResultRelInfo(patch->target, patch->relation, 0, NULL, 0);
	ExecOpenIndices(patch->target, false);
	patch->map = compat_attrmap_by_name(row_type, RelationGetDescr(patch->relation));
	patch->row = MakeSingleTupleTableSlot(RelationGetDescr(patch->relation), &TTSOpsVirtual);
	GetPerTupleExprContext(patch->estate)->ecxt_scantuple = patch->row;
	return patch;
}

static void
add_to_indexes(TupleApplier *patch, ItemPointer copy)
{
	for (int i = 0; i < patch->target->ri_NumIndices; i++)
	{
		IndexInfo *info = patch->target->ri_IndexRelationInfo[i];
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];

		if (info->ii_Predicate != NIL && info->ii_PredicateState == NULL)
			info->ii_PredicateState = ExecPrepareQual(info->ii_Predicate, patch->estate);
		if (!ExecQual(info->ii_PredicateState, GetPerTupleExprContext(patch->estate)))
			continue;
		FormIndexDatum(info, patch->row, patch->estate, values, nulls);
		index_insert(patch->target->ri_IndexRelationDescs[i], values, nulls, copy, patch->relation,
					 UNIQUE_CHECK_NO, false, info);
	}
	ResetPerTupleExprContext(patch->estate);
}

void
apply_tuple_end_version(TupleApplier *patch, ItemPointer copy, const Version *version)
{
	copy_visibility_to_toast_values(
		patch->relation, copy_visibility_to_stored_row(patch->relation, copy, version), version);
}

Place
apply_tuple_add(TupleApplier *patch, const Version *version)
{
	TupleTableSlot *row = execute_attr_map_slot(patch->map, version->row, patch->row);
	HeapTuple tuple = heap_form_tuple(row->tts_tupleDescriptor, row->tts_values, row->tts_isnull);

	heap_insert(patch->relation, tuple, GetCurrentCommandId(true), HEAP_INSERT_NO_LOGICAL, NULL);
	if (version->live)
		copy_visibility_to_stored_row(patch->relation, &tuple->t_self, version);
	else
		apply_tuple_end_version(patch, &tuple->t_self, version);
	add_to_indexes(patch, &tuple->t_self);
	return (Place){RelationGetRelid(patch->relation), tuple->t_self};
}

void
apply_tuple_end(TupleApplier *patch)
{
	ExecCloseIndices(patch->target);
	ExecDropSingleTupleTableSlot(patch->row);
	FreeExecutorState(patch->estate);
	table_close(patch->relation, NoLock);
}
