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
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog/internal_relation.h"
#include "compat.h"
#include "ivm/circuit/ordered_lookup.h"
#include "ivm/tree/time_range.h"

#define MAX_INDEX_COLUMNS 4
#define MAX_BTREE_BYTES 600 /* for each column, so that a row of the index always fits */

/* With any scale that a typmod allows, a sum of such numbers is within MAX_BTREE_BYTES. */
#define MAX_SHORT_NUMERIC_BYTES 48

struct IndexAdvice
{
	const Circuit *circuit;
	List *lookups;
	bool follows_buckets; /* the lookup that is being traced reads a time bucket as a range */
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
		*lookup = (IndexLookup){.op = op, .columns = columns};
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
		List *ranges = NIL;
		ListCell *cell;

		if (op == NULL)
			continue;
		foreach(cell, values)
		{
			Expr *column = advice->follows_buckets ? time_range_column(lfirst(cell)) : lfirst(cell);
			const Var *value = (Var *) expression_without_relabeling((Node *) column);

			if (!IsA(value, Var) || value->varno != index)
				continue;
			if (column == lfirst(cell))
				columns = list_append_unique_int(columns, value->varattno);
			else
				ranges = lappend_int(ranges, value->varattno);
		}

		/* An index is of use only up to its first column that is searched by a range. */
		columns = list_concat_unique_int(columns, ranges);
		if (columns != NIL)
			trace_columns(advice, op, columns);
	}
}

void
index_advice_add_ordered(IndexAdvice *advice, const OrderedLookup *ordered)
{
	IndexLookup *lookup = palloc(sizeof(IndexLookup));

	*lookup =
		(IndexLookup){.op = ordered->storage, .columns = ordered->columns, .ordered = ordered};
	advice->lookups = lappend(advice->lookups, lookup);
}

/* Notes a lookup that goes through range_lookup.c, as the recomputation of keys does. */
void
index_advice_add_keys(IndexAdvice *advice, const Query *query, List *keys)
{
	advice->follows_buckets = true;
	index_advice_add_values(advice, query, keys);
	advice->follows_buckets = false;
}

static bool
note_conjuncts(Node *node, int depth, void *argument)
{
	List **conjuncts = argument;

	if (depth == 0 && IsA(node, FromExpr))
		*conjuncts = list_concat(*conjuncts, expression_conjuncts(((FromExpr *) node)->quals));
	if (depth == 0 && IsA(node, JoinExpr))
		*conjuncts = list_concat(*conjuncts, expression_conjuncts(((JoinExpr *) node)->quals));
	return false;
}

/* Returns the RTEs that the value is compared with, or NULL if that is under an OR or the like. */
static Bitmapset *
compared_with(const Node *value, const List *conjuncts)
{
	ListCell *cell;

	foreach(cell, conjuncts)
	{
		const OpExpr *test = lfirst(cell);

		if (IsA(test, OpExpr) && list_member_ptr(test->args, value))
			return tree_varnos(linitial(test->args) == value ? lsecond(test->args)
															 : linitial(test->args));
	}
	return NULL;
}

/* Notes one lookup for each pair of RTEs, by all the columns on which the two must be equal. */
void
index_advice_add_join(IndexAdvice *advice, const Query *query)
{
	List *left = tree_equated(query);
	List *conjuncts = NIL;

	tree_search(query->jointree, note_conjuncts, &conjuncts);
	while (left != NIL)
	{
		const Bitmapset *other = compared_with(linitial(left), conjuncts);
		List *values = list_make1(linitial(left));
		ListCell *cell;

		left = list_delete_first(left);
		foreach(cell, left)
		{
			if (other == NULL || !bms_equal(other, compared_with(lfirst(cell), conjuncts)))
				continue;
			values = lappend(values, lfirst(cell));
			left = foreach_delete_current(left, cell);
		}
		index_advice_add_values(advice, query, values);
	}
}

/* Returns the IndexLookups of all operators. */
List *
index_advice_list(const Circuit *circuit)
{
	IndexAdvice advice = {.circuit = circuit};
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

/* Is the column a sum, an average or an extreme of numbers that have few digits? */
static bool
is_short_aggregate(const Operator *op, int number)
{
	const Aggref *aggregate;
	int32 size;

	if (list_length(op->inputs) != 1 || op->shell != NULL || !circuit_has_store(op))
		return false;
	aggregate =
		(Aggref *) list_nth_node(TargetEntry, circuit_first_input(op)->targetList, number - 1)
			->expr;
	if (!IsA(aggregate, Aggref))
		return false;
	switch (aggregate->aggfnoid)
	{
		case F_SUM_INT8:
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
			return true;
		case F_SUM_NUMERIC:
		case F_AVG_NUMERIC:
		case F_MIN_NUMERIC:
		case F_MAX_NUMERIC:
			size = type_maximum_size(
				NUMERICOID, exprTypmod((Node *) linitial_node(TargetEntry, aggregate->args)->expr));
			return size > 0 && size <= MAX_SHORT_NUMERIC_BYTES;
		default:
			return false;
	}
}

/*
 * Chooses an index method for the operator's column, or returns NULL. An index must never refuse a
 * value, so a B-tree takes only those of a bounded size.
 */
static const char *
method_for(const Operator *op, int number)
{
	Form_pg_attribute column = TupleDescAttr(op->type, number - 1);
	int32 typmod = column->atttypmod;
	Oid type = getBaseTypeAndTypmod(column->atttypid, &typmod);
	int32 size = column->attlen > 0 ? column->attlen : type_maximum_size(type, typmod);

	if (((size > 0 && size <= MAX_BTREE_BYTES) || is_short_aggregate(op, number)) &&
		OidIsValid(lookup_type_cache(type, TYPECACHE_CMP_PROC)->cmp_proc))
		return "btree";
	if ((type == TEXTOID || type == VARCHAROID) &&
		get_collation_isdeterministic(column->attcollation))
		return "spgist";
	return OidIsValid(lookup_type_cache(type, TYPECACHE_HASH_PROC)->hash_proc) ? "hash" : NULL;
}

/* Can one B-tree on the operator's store take all these columns? */
bool
index_advice_fits_btree(const Operator *op, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		const char *method = method_for(op, lfirst_int(cell));

		if (method == NULL || strcmp(method, "btree") != 0)
			return false;
	}
	return list_length(columns) <= MAX_INDEX_COLUMNS;
}

/* Creates an index, unless one begins with the columns in any order. */
static void
create_index(Oid store, List *columns, const char *method)
{
	Relation table = table_open(store, AccessShareLock);
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool fits =
			index->rd_index->indisvalid && index->rd_index->indnatts >= list_length(columns);

		for (int i = 0; fits && i < list_length(columns); i++)
			fits = list_member_int(columns, index->rd_index->indkey.values[i]);
		found |= fits;
		index_close(index, NoLock);
	}
	table_close(table, NoLock);
	if (!found)
		internal_relation_index(store, columns, method);
}

/*
 * Indexes the columns of a lookup: together those that a B-tree takes, and each of the others
 * by itself, as any one may be what tells the rows apart.
 */
static void
index_lookup(const IndexLookup *lookup, Oid store)
{
	List *bounded = NIL;
	int unbounded = 0;
	ListCell *cell;

	foreach(cell, lookup->columns)
	{
		const char *method = method_for(lookup->op, lfirst_int(cell));

		if (method != NULL && strcmp(method, "btree") == 0)
			bounded = lappend_int(bounded, lfirst_int(cell));
		else if (method != NULL && unbounded++ < MAX_INDEX_COLUMNS)
			create_index(store, list_make1_int(lfirst_int(cell)), method);
	}
	if (lookup->ordered != NULL && !ordered_lookup_has_index(lookup->ordered, store))
		internal_relation_index(store, bounded, "btree");
	else if (bounded != NIL)
		create_index(store, list_truncate(bounded, MAX_INDEX_COLUMNS), "btree");
}

/* Sorts the lookups with the most columns first, as their indexes may serve the others. */
static int
compare_widths(const ListCell *a, const ListCell *b)
{
	return list_length(((const IndexLookup *) lfirst(b))->columns) -
		   list_length(((const IndexLookup *) lfirst(a))->columns);
}

/* Creates the indexes that the operator's store lacks. */
void
index_advice_index_store(const Circuit *circuit, const Operator *op, Oid store)
{
	List *lookups = index_advice_list(circuit);
	ListCell *cell;

	create_index(store, list_make1_int(op->type->natts + 1), "btree");
	list_sort(lookups, compare_widths);
	foreach(cell, lookups)
	{
		if (((const IndexLookup *) lfirst(cell))->op == op)
			index_lookup(lfirst(cell), store);
	}
}
