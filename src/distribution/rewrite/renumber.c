/*
 * renumber.c
 *	  Put a plain table's columns in another order, and close the gaps of dropped ones.
 *
 * The numbers are changed in every catalog that holds them, so indexes, constraints,
 * grants and comments stay the objects that they were. The heap is then rewritten as
 * CLUSTER does it, which keeps older snapshots right. Stored queries that read the table
 * are the caller's business.
 *
 * Locks: the caller holds an exclusive lock on the table. We lock those of its foreign keys.
 * User: the table's owner, as index expressions are evaluated.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/rewriteheap.h"
#include "access/xact.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_description.h"
#include "catalog/pg_init_privs.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_publication_rel.h"
#include "catalog/pg_seclabel.h"
#include "catalog/pg_shdepend.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_statistic_ext.h"
#include "catalog/pg_trigger.h"
#include "commands/cluster.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "rewrite/rewriteManip.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "distribution/rewrite/relcache_fixup.h"
#include "distribution/rewrite/renumber.h"

/* A catalog column that holds attribute numbers, alone, in an array or in an expression. */
typedef struct NumberField
{
	Oid catalog;
	AttrNumber field;
	AttrNumber relation; /* the column that says whose numbers they are */
	AttrNumber class;	 /* the column that says whether that is a relation, if there is one */
} NumberField;

/* The fields of one catalog are adjacent. */
static const NumberField number_fields[] = {
	{AttributeRelationId, Anum_pg_attribute_attnum, Anum_pg_attribute_attrelid, 0},
	{AttrDefaultRelationId, Anum_pg_attrdef_adnum, Anum_pg_attrdef_adrelid, 0},
	{ConstraintRelationId, Anum_pg_constraint_conkey, Anum_pg_constraint_conrelid, 0},
	{ConstraintRelationId, Anum_pg_constraint_conbin, Anum_pg_constraint_conrelid, 0},
	{ConstraintRelationId, Anum_pg_constraint_confdelsetcols, Anum_pg_constraint_conrelid, 0},
	{ConstraintRelationId, Anum_pg_constraint_confkey, Anum_pg_constraint_confrelid, 0},
	{DependRelationId, Anum_pg_depend_objsubid, Anum_pg_depend_objid, Anum_pg_depend_classid},
	{DependRelationId, Anum_pg_depend_refobjsubid, Anum_pg_depend_refobjid,
	 Anum_pg_depend_refclassid},
	{DescriptionRelationId, Anum_pg_description_objsubid, Anum_pg_description_objoid,
	 Anum_pg_description_classoid},
	{IndexRelationId, Anum_pg_index_indkey, Anum_pg_index_indrelid, 0},
	{IndexRelationId, Anum_pg_index_indexprs, Anum_pg_index_indrelid, 0},
	{IndexRelationId, Anum_pg_index_indpred, Anum_pg_index_indrelid, 0},
	{InitPrivsRelationId, Anum_pg_init_privs_objsubid, Anum_pg_init_privs_objoid,
	 Anum_pg_init_privs_classoid},
	{PolicyRelationId, Anum_pg_policy_polqual, Anum_pg_policy_polrelid, 0},
	{PolicyRelationId, Anum_pg_policy_polwithcheck, Anum_pg_policy_polrelid, 0},
	{PublicationRelRelationId, Anum_pg_publication_rel_prattrs, Anum_pg_publication_rel_prrelid, 0},
	{PublicationRelRelationId, Anum_pg_publication_rel_prqual, Anum_pg_publication_rel_prrelid, 0},
	{SecLabelRelationId, Anum_pg_seclabel_objsubid, Anum_pg_seclabel_objoid,
	 Anum_pg_seclabel_classoid},
	{SharedDependRelationId, Anum_pg_shdepend_objsubid, Anum_pg_shdepend_objid,
	 Anum_pg_shdepend_classid},
	{StatisticRelationId, Anum_pg_statistic_staattnum, Anum_pg_statistic_starelid, 0},
	{StatisticExtRelationId, Anum_pg_statistic_ext_stxkeys, Anum_pg_statistic_ext_stxrelid, 0},
	{StatisticExtRelationId, Anum_pg_statistic_ext_stxexprs, Anum_pg_statistic_ext_stxrelid, 0},
	{TriggerRelationId, Anum_pg_trigger_tgattr, Anum_pg_trigger_tgrelid, 0},
	{TriggerRelationId, Anum_pg_trigger_tgqual, Anum_pg_trigger_tgrelid, 0},
};

/* Returns a column's new number, or 0 for a dropped one. System columns keep theirs. */
static int16
map_number(int number, const AttrMap *map)
{
	if (number > map->maplen)
		elog(ERROR, "unexpected attribute number %d", number);
	return (int16) (number > 0 ? map->attnums[number - 1] : number);
}

/* Returns a field's value with the new numbers. A trigger's condition has two range entries. */
static Datum
map_value(Datum value, Oid type, const AttrMap *map)
{
	ArrayType *array;
	int16 *numbers;

	if (type == INT2OID)
		return Int16GetDatum(map_number(DatumGetInt16(value), map));
	if (type == INT4OID)
		return Int32GetDatum(map_number(DatumGetInt32(value), map));
	if (type == PG_NODE_TREEOID)
	{
		Node *expression = stringToNode(TextDatumGetCString(value));
		bool whole_row;

		for (int varno = PRS2_OLD_VARNO; varno <= PRS2_NEW_VARNO; varno++)
			expression = map_variable_attnos(expression, varno, 0, map, InvalidOid, &whole_row);
		return CStringGetTextDatum(nodeToString(expression));
	}

	Assert(type == INT2ARRAYOID || type == INT2VECTOROID);
	array = DatumGetArrayTypePCopy(value);
	numbers = (int16 *) ARR_DATA_PTR(array);
	for (int i = 0; i < ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)); i++)
		numbers[i] = map_number(numbers[i], map);
	return PointerGetDatum(array);
}

static bool
has_oid(HeapTuple row, TupleDesc type, AttrNumber column, Oid value)
{
	bool isnull;

	return DatumGetObjectId(heap_getattr(row, column, type, &isnull)) == value;
}

/* Does this field of a catalog row hold numbers of the table? */
static bool
belongs_to(HeapTuple row, TupleDesc type, const NumberField *field, Oid table)
{
	return has_oid(row, type, field->relation, table) &&
		   (field->class == 0 || has_oid(row, type, field->class, RelationRelationId)) &&
		   (field->catalog != SharedDependRelationId ||
			has_oid(row, type, Anum_pg_shdepend_dbid, MyDatabaseId)) &&
		   !heap_attisnull(row, field->field, type);
}

/*
 * Changes the numbers in one catalog, given its fields. Rows are deleted and inserted, as two
 * that exchange numbers would collide in a unique index.
 */
static void
renumber_catalog(const NumberField *first, const NumberField *end, Oid table, const AttrMap *map)
{
	Relation catalog = table_open(first->catalog, RowExclusiveLock);
	TupleDesc type = RelationGetDescr(catalog);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	bool is_columns = first->catalog == AttributeRelationId;
	XLogRecPtr version = is_columns ? compat_next_column_version() : InvalidXLogRecPtr;
	List *new_rows = NIL;
	HeapTuple old;
	ListCell *cell;

	while ((old = systable_getnext(scan)) != NULL)
	{
		HeapTuple row = old;

		for (const NumberField *field = first; field < end; field++)
		{
			int column = field->field;
			bool isnull;
			Datum value;

			if (!belongs_to(old, type, field, table))
				continue;
			value = map_value(heap_getattr(old, column, type, &isnull),
							  TupleDescAttr(type, column - 1)->atttypid, map);
			row = heap_modify_tuple_by_cols(row, type, 1, &column, &value, &isnull);
		}
		if (row == old)
			continue;
		CatalogTupleDelete(catalog, &old->t_self);
		if (is_columns && ((Form_pg_attribute) GETSTRUCT(row))->attisdropped)
			continue;
		if (is_columns && ((Form_pg_attribute) GETSTRUCT(row))->attnum > 0)
			row = compat_set_column_version(catalog, row, version);
		new_rows = lappend(new_rows, row);
	}
	systable_endscan(scan);
	foreach(cell, new_rows)
		CatalogTupleInsert(catalog, lfirst(cell));
	table_close(catalog, RowExclusiveLock);
}

/* Changes the numbers in all catalogs. They agree only at the end, so this is one command. */
static void
renumber_catalogs(Oid table, const AttrMap *map, int count)
{
	const NumberField *last = number_fields + lengthof(number_fields);
	Relation classes = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table));

	((Form_pg_class) GETSTRUCT(row))->relnatts = (int16) count;
	CatalogTupleUpdate(classes, &row->t_self, row);
	table_close(classes, RowExclusiveLock);
	for (const NumberField *first = number_fields, *end = first; first < last; first = end)
	{
		while (end < last && end->catalog == first->catalog)
			end++;
		renumber_catalog(first, end, table, map);
	}
	CommandCounterIncrement();
	relcache_reload_index_keys(table);
}

/* Returns a row version with its values in the given order. */
static HeapTuple
reorder_row(HeapTuple row, TupleDesc old_type, TupleDesc new_type, List *order)
{
	Datum *values = palloc(new_type->natts * sizeof(Datum));
	bool *nulls = palloc(new_type->natts * sizeof(bool));

	for (int i = 0; i < new_type->natts; i++)
		values[i] = heap_getattr(row, list_nth_int(order, i), old_type, &nulls[i]);
	return heap_form_tuple(new_type, values, nulls);
}

/* Copies the row versions that any snapshot may see, with their xmin and xmax. */
static void
copy_rows(Relation old, Relation new, TupleDesc old_type, List *order)
{
	TransactionId horizon = GetOldestNonRemovableTransactionId(old);
	RewriteState rewrite =
		begin_heap_rewrite(old, new, horizon, old->rd_rel->relfrozenxid, old->rd_rel->relminmxid);
	TableScanDesc scan = table_beginscan(old, SnapshotAny, 0, NULL);
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "renumbered row", ALLOCSET_DEFAULT_SIZES);
	HeapTuple row;

	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Buffer buffer = ((HeapScanDesc) scan)->rs_cbuf;
		MemoryContext caller = MemoryContextSwitchTo(per_row);
		bool dead;

		CHECK_FOR_INTERRUPTS();
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		dead = HeapTupleSatisfiesVacuum(row, horizon, buffer) == HEAPTUPLE_DEAD;
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		if (dead)
			(void) rewrite_heap_dead_tuple(rewrite, row);
		else
			rewrite_heap_tuple(rewrite, row,
							   reorder_row(row, old_type, RelationGetDescr(new), order));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_row);
	}
	table_endscan(scan);
	end_heap_rewrite(rewrite);
	MemoryContextDelete(per_row);
}

/* Gives the table a heap and indexes that fit its new numbers. */
static void
rewrite_table(Oid table, TupleDesc old_type, List *order)
{
	Relation old = table_open(table, NoLock);
	FormData_pg_class form = {0};
	Relation new;
	Oid heap;

	memcpy(&form, old->rd_rel, CLASS_TUPLE_SIZE);

	/* Autovacuum must not remove the values of row versions that we are yet to copy. */
	if (OidIsValid(form.reltoastrelid))
		LockRelationOid(form.reltoastrelid, AccessExclusiveLock);
	TransferPredicateLocksToHeapRelation(old);
	heap = make_new_heap(table, form.reltablespace, form.relam, form.relpersistence,
						 AccessExclusiveLock);
	new = table_open(heap, AccessExclusiveLock);
	copy_rows(old, new, old_type, order);
	table_close(new, NoLock);
	table_close(old, NoLock);
	finish_heap_swap(table, heap, false, false, false, true, form.relfrozenxid, form.relminmxid,
					 form.relpersistence);
	CommandCounterIncrement();
}

/*
 * Keeps out the writers of the tables that share a foreign key with this one. Their triggers
 * read the key's column numbers first, and only then wait for our lock.
 */
static void
lock_foreign_keys(Oid table)
{
	Relation constraints = table_open(ConstraintRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(constraints, InvalidOid, false, NULL, 0, NULL);
	HeapTuple row;

	while ((row = systable_getnext(scan)) != NULL)
	{
		Form_pg_constraint key = (Form_pg_constraint) GETSTRUCT(row);

		if (key->contype == CONSTRAINT_FOREIGN &&
			(key->conrelid == table || key->confrelid == table))
			LockRelationOid(key->conrelid == table ? key->confrelid : key->conrelid,
							ShareRowExclusiveLock);
	}
	systable_endscan(scan);
	table_close(constraints, AccessShareLock);
}

/* Numbers the table's columns from 1. "order" lists the present numbers of all that it has. */
void
renumber_columns(Oid table, List *order)
{
	Relation relation = table_open(table, NoLock);
	TupleDesc old_type = CreateTupleDescCopyConstr(RelationGetDescr(relation));
	AttrMap *map = make_attrmap(old_type->natts);
	ListCell *cell;

	Assert(CheckRelationLockedByMe(relation, AccessExclusiveLock, false));
	Assert(relation->rd_rel->relkind == RELKIND_RELATION);
	if (relation->rd_tableam != GetHeapamTableAmRoutine())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot drop or reorder columns of table \"%s\", which is not a heap",
					   RelationGetRelationName(relation)));
	if (OidIsValid(relation->rd_rel->reloftype))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot reorder columns of typed table \"%s\"",
					   RelationGetRelationName(relation)),
				errhint("Use ALTER TABLE ... NOT OF first."));
	CheckTableNotInUse(relation, "ALTER TABLE");
	lock_foreign_keys(table);

	/* Extended statistics hold their values in the order of the numbers. */
	foreach(cell, RelationGetStatExtList(relation))
	{
		RemoveStatisticsDataById(lfirst_oid(cell), false);
		RemoveStatisticsDataById(lfirst_oid(cell), true);
	}
	table_close(relation, NoLock);

	foreach(cell, order)
		map->attnums[lfirst_int(cell) - 1] = (AttrNumber) (foreach_current_index(cell) + 1);
	PushActiveSnapshot(GetTransactionSnapshot());
	renumber_catalogs(table, map, list_length(order));
	rewrite_table(table, old_type, order);
	PopActiveSnapshot();
}
