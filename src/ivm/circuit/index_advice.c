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

typedef struct Survey
{
	const Circuit *circuit;
	List *lookups;
} Survey;

static void trace_values(Survey *survey, const Query *query, List *values);

static void
trace_columns(Survey *survey, const Operator *op, List *columns)
{
	Lookup *lookup = palloc(sizeof(Lookup));
	ListCell *input;
	ListCell *cell;

	check_stack_depth();
	if (op->kind == OPERATOR_SOURCE || circuit_has_store(op))
	{
		*lookup = (Lookup){op, columns};
		survey->lookups = lappend(survey->lookups, lookup);
		return;
	}
	foreach(input, op->inputs)
	{
		const Query *query = lfirst(input);
		List *values = NIL;

		foreach(cell, columns)
			values = lappend(
				values, list_nth_node(TargetEntry, query->targetList, lfirst_int(cell) - 1)->expr);
		trace_values(survey, query, values);
	}
}

/* Follows those of the values that are plain columns, down to where they are kept. */
static void
trace_values(Survey *survey, const Query *query, List *values)
{
	for (int index = 1; index <= list_length(query->rtable); index++)
	{
		const Operator *op = circuit_resolve(survey->circuit, rt_fetch(index, query->rtable));
		List *columns = NIL;
		ListCell *cell;

		foreach(cell, op != NULL ? values : NIL)
		{
			const Var *value = (Var *) expression_without_relabeling(lfirst(cell));

			if (IsA(value, Var) && value->varno == index)
				columns = list_append_unique_int(columns, value->varattno);
		}
		if (columns != NIL)
			trace_columns(survey, op, columns);
	}
}

static void
trace_joins(Survey *survey, const Query *query)
{
	ListCell *cell;

	foreach(cell, tree_equated(query))
		trace_values(survey, query, list_make1(lfirst(cell)));
}

List *
index_advice_list(const Circuit *circuit)
{
	Survey survey = {circuit, NIL};
	ListCell *each;
	ListCell *cell;

	foreach(each, circuit->operators)
	{
		const Operator *op = lfirst(each);
		Query *query = linitial(op->inputs);
		List *keys = NIL;

		if (op->kind == OPERATOR_LINEAR)
			trace_joins(&survey, query);
		foreach(cell, op->probes)
			trace_joins(&survey, ((Probe *) lfirst(cell))->query);
		foreach(cell, op->kind == OPERATOR_KEYED || op->has_extremes ? op->keys : NIL)
			keys = lappend(keys, ((OperatorKey *) lfirst(cell))->expression);
		if (op->kind == OPERATOR_LIMIT && query->sortClause != NIL)
			keys = list_make1(
				get_sortgroupclause_expr(linitial(query->sortClause), query->targetList));
		foreach(cell, op->inputs)
			trace_values(&survey, lfirst(cell), keys);
	}
	return survey.lookups;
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

/* An index must never refuse a value, so a B-tree takes only those of a bounded size. */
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
create_index(const Operator *op, List *columns)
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
		internal_relation_index(op->store, bounded, "btree");
	else if (first != NULL)
		internal_relation_index(op->store, list_make1_int(linitial_int(columns)), first);
}

/* Creates the indexes that the operator's store lacks. */
void
index_advice_index_store(const Circuit *circuit, const Operator *op)
{
	List *key_hash = list_make1_int(op->type->natts + 1);
	ListCell *cell;

	if (!index_advice_has_index(op->store, key_hash))
		internal_relation_index(op->store, key_hash, "btree");
	foreach(cell, index_advice_list(circuit))
	{
		const Lookup *lookup = lfirst(cell);

		if (lookup->op == op && !index_advice_has_index(op->store, lookup->columns))
			create_index(op, lookup->columns);
	}
}
