/*
 * index_advice.c
 *	  Find the columns by which an incremental refresh looks up rows.
 *
 * We index our stores on them. For sources, we only give advice.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog/internal_relation.h"
#include "compat.h"
#include "ivm/circuit/index_advice.h"

#define MAX_INDEX_COLUMNS 4
#define MAX_BTREE_BYTES 600 /* for each column, so that a row of the index always fits */

struct IndexAdvice
{
	const Circuit *circuit;
	List *lookups;
};

static void
trace_columns(IndexAdvice *advice, const Operator *op, List *columns)
{
	IndexLookup *lookup = palloc(sizeof(IndexLookup));
	ListCell *input;
	ListCell *cell;

	check_stack_depth();
	if (op->routine->storage != STORAGE_NONE)
	{
		*lookup = (IndexLookup){op, columns};
		advice->lookups = lappend(advice->lookups, lookup);
		return;
	}
	foreach(input, op->inputs)
	{
		const Query *query = lfirst(input);
		List *values = NIL;

		foreach(cell, columns)
			values = lappend(
				values, list_nth_node(TargetEntry, query->targetList, lfirst_int(cell) - 1)->expr);
		index_advice_add_values(advice, query, values);
	}
}

/* Notes a lookup of the query's rows by the values. Plain columns are traced to their storage. */
void
index_advice_add_values(IndexAdvice *advice, const Query *query, List *values)
{
	for (int index = 1; index <= list_length(query->rtable); index++)
	{
		const Operator *op = circuit_resolve(advice->circuit, rt_fetch(index, query->rtable));
		List *columns = NIL;
		ListCell *cell;

		if (op == NULL)
			continue;
		foreach(cell, values)
		{
			const Var *value = (Var *) expression_without_relabeling(lfirst(cell));

			if (IsA(value, Var) && value->varno == index)
				columns = list_append_unique_int(columns, value->varattno);
		}
		if (columns != NIL)
			trace_columns(advice, op, columns);
	}
}

/* Notes a lookup by each column that the join compares for equality. */
void
index_advice_add_join(IndexAdvice *advice, const Query *query)
{
	ListCell *cell;

	foreach(cell, tree_equated(query))
		index_advice_add_values(advice, query, list_make1(lfirst(cell)));
}

/* Returns the IndexLookups of all operators. */
List *
index_advice_list(const Circuit *circuit)
{
	IndexAdvice advice = {circuit, NIL};
	ListCell *cell;

	foreach(cell, circuit->operators)
	{
		const Operator *op = lfirst(cell);

		if (op->routine->plan_lookups != NULL)
			op->routine->plan_lookups(op, &advice);
	}
	return advice.lookups;
}

/* Does an index of the relation begin with one of the columns? */
bool
index_advice_has_index(Oid relation, List *columns)
{
	Relation table = table_open(relation, AccessShareLock);
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		found |= index->rd_index->indisvalid &&
				 list_member_int(columns, index->rd_index->indkey.values[0]);
		index_close(index, NoLock);
	}
	table_close(table, NoLock);
	return found;
}

/*
 * Chooses an index method for the column, or returns NULL. An index must never refuse a
 * value, so a B-tree takes only those of a bounded size.
 */
static const char *
method_for(Form_pg_attribute column)
{
	int32 typmod = column->atttypmod;
	Oid type = getBaseTypeAndTypmod(column->atttypid, &typmod);
	int32 size = column->attlen > 0 ? column->attlen : type_maximum_size(type, typmod);

	if (size > 0 && size <= MAX_BTREE_BYTES &&
		OidIsValid(lookup_type_cache(type, TYPECACHE_CMP_PROC)->cmp_proc))
		return "btree";
	if ((type == TEXTOID || type == VARCHAROID) &&
		get_collation_isdeterministic(column->attcollation))
		return "spgist";
	return OidIsValid(lookup_type_cache(type, TYPECACHE_HASH_PROC)->hash_proc) ? "hash" : NULL;
}

static void
create_index(const Operator *op, Oid store, List *columns)
{
	List *bounded = NIL;
	const char *first = method_for(TupleDescAttr(op->type, linitial_int(columns) - 1));
	ListCell *cell;

	foreach(cell, columns)
	{
		const char *method = method_for(TupleDescAttr(op->type, lfirst_int(cell) - 1));

		if (method != NULL && strcmp(method, "btree") == 0 &&
			list_length(bounded) < MAX_INDEX_COLUMNS)
			bounded = lappend_int(bounded, lfirst_int(cell));
	}
	if (bounded != NIL)
		internal_relation_index(store, bounded, "btree");
	else if (first != NULL)
		internal_relation_index(store, list_make1_int(linitial_int(columns)), first);
}

/* Creates the indexes that the operator's store lacks. */
void
index_advice_index_store(const Circuit *circuit, const Operator *op, Oid store)
{
	List *key_hash = list_make1_int(op->type->natts + 1);
	ListCell *cell;

	if (!index_advice_has_index(store, key_hash))
		internal_relation_index(store, key_hash, "btree");
	foreach(cell, index_advice_list(circuit))
	{
		const IndexLookup *lookup = lfirst(cell);

		if (lookup->op == op && !index_advice_has_index(store, lookup->columns))
			create_index(op, store, lookup->columns);
	}
}
