/*
 * ordered_lookup.c
 *	  Find where a key's first rows in some order are all that an operator needs.
 *
 * That holds for min and max, for DISTINCT ON, and for row_number() or rank() under an upper
 * bound. An index on the keys and the sort column then finds those rows without reading the rest.
 *
 * A lookup is made only if there is such an index. It runs once for each key, so that
 * any other plan might read the whole table as many times.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parse_clause.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "ivm/circuit/ordered_lookup.h"
#include "ivm/tree/template.h"
#include "util/sql.h"

static Oid
btree_family(Oid type)
{
	return lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

/* Returns the operator that is all of the query's FROM, or NULL. */
static const Operator *
only_input(const Circuit *circuit, const Query *query)
{
	const RangeTblEntry *rte = tree_only_rte(query);

	return rte != NULL ? circuit_resolve(circuit, rte) : NULL;
}

/* Returns the value under any binary-compatible casts and COLLATE clauses. */
static Node *
without_labels(Node *value)
{
	while (IsA(value, RelabelType) || IsA(value, CollateExpr))
		value = (Node *) (IsA(value, RelabelType) ? ((RelabelType *) value)->arg
												  : ((CollateExpr *) value)->arg);
	return value;
}

/* Follows the values through filters and projections, if they are columns of one relation. */
static bool
trace_to_storage(const Circuit *circuit, OrderedLookup *lookup, const Query *query, List *values)
{
	ListCell *cell;

	while ((lookup->storage = only_input(circuit, query)) != NULL)
	{
		lookup->columns = NIL;
		foreach(cell, values)
		{
			const Var *value = (Var *) without_labels(lfirst(cell));

			if (!IsA(value, Var) || value->varattno <= 0)
				return false;
			lookup->columns = lappend_int(lookup->columns, value->varattno);
		}
		if (lookup->storage->routine->storage != STORAGE_NONE)
			return !list_member_int(
				list_truncate(list_copy(lookup->columns), list_length(values) - 1),
				llast_int(lookup->columns));
		query = circuit_first_input(lookup->storage);
		if (lookup->storage->shell != NULL || expression_returns_set((Node *) query->targetList))
			return false;
		values = NIL;
		foreach(cell, lookup->columns)
			values = lappend(
				values, list_nth_node(TargetEntry, query->targetList, lfirst_int(cell) - 1)->expr);
	}
	return false;
}

/* Would the index that a store gets, which sorts each column in its default way, serve? */
static bool
suits_store(const OrderedLookup *lookup)
{
	ListCell *value;
	ListCell *column;

	forboth(value, lookup->values, column, lookup->columns)
	{
		Form_pg_attribute stored = TupleDescAttr(lookup->storage->type, lfirst_int(column) - 1);

		if (exprCollation(lfirst(value)) != stored->attcollation ||
			btree_family(exprType(lfirst(value))) != btree_family(stored->atttypid))
			return false;
	}
	return lookup->descending == lookup->nulls_first &&
		   index_advice_fits_btree(lookup->storage, lookup->columns);
}

/* Returns a lookup that runs the sorted query, or NULL if no index could serve it. */
static OrderedLookup *
make_lookup(const Circuit *circuit, const Operator *op, Query *query)
{
	OrderedLookup *lookup = palloc0(sizeof(OrderedLookup));
	SortGroupClause *order = linitial(query->sortClause);
	Node *sorted = get_sortgroupclause_expr(order, query->targetList);
	List *values = lappend(circuit_key_expressions(op), sorted);
	TypeCacheEntry *type = lookup_type_cache(exprType(sorted), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid table;

	lookup->query = query;
	lookup->values = values;
	lookup->descending = order->sortop == type->gt_opr;
	lookup->nulls_first = order->nulls_first;
	if ((!lookup->descending && order->sortop != type->lt_opr) ||
		!trace_to_storage(circuit, lookup, query, values))
		return NULL;
	if (circuit_has_store(lookup->storage))
		return suits_store(lookup) ? lookup : NULL;

	/* The index of an inheritance parent says nothing about its children. */
	table = lookup->storage->table;
	return get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE || !has_subclass(table) ? lookup
																					   : NULL;
}

static TargetEntry *
add_sort_target(Query *query, Node *expression)
{
	tree_add_target(query, (Expr *) expression);
	llast_node(TargetEntry, query->targetList)->resjunk = true;
	return llast(query->targetList);
}

static bool
is_union_all(const Operator *op)
{
	return op->routine->storage == STORAGE_NONE && op->shell != NULL &&
		   op->shell->setOperations != NULL;
}

static bool
is_always_null(const Circuit *circuit, const Operator *op, AttrNumber column)
{
	const Const *value;

	check_stack_depth();
	if (is_union_all(op))
		return is_always_null(circuit, only_input(circuit, linitial(op->inputs)), column) &&
			   is_always_null(circuit, only_input(circuit, lsecond(op->inputs)), column);
	if (op->routine->storage != STORAGE_NONE || op->shell != NULL)
		return false;
	value = list_nth(get_tlist_exprs(circuit_first_input(op)->targetList, false), column - 1);
	return IsA(value, Const) && value->constisnull;
}

/*
 * Returns the lowest operator that has the same keys, first, with the same values in a column,
 * nulls aside. Sets the column's number there. This finds the arm that has a min or max among
 * those of distinct_aggregates.c.
 */
static const Operator *
origin_of(const Circuit *circuit, const Operator *op, int key_count, AttrNumber *column)
{
	const Query *query = circuit_first_input(op);
	const Operator *below = only_input(circuit, query);
	List *targets = get_tlist_exprs(query->targetList, false);
	const Var *value;

	check_stack_depth();
	if (is_union_all(op))
	{
		const Operator *right = only_input(circuit, lsecond(op->inputs));

		if (is_always_null(circuit, right, *column))
			return origin_of(circuit, below, key_count, column);
		return is_always_null(circuit, below, *column)
				   ? origin_of(circuit, right, key_count, column)
				   : op;
	}
	if (op->routine->storage != STORAGE_NONE || op->shell != NULL || below == NULL ||
		query->jointree->quals != NULL || expression_returns_set((Node *) targets))
		return op;
	value = list_nth(targets, *column - 1);
	if (!IsA(value, Var) || value->varattno <= 0 || below->type->natts < key_count ||
		!equal(list_truncate(targets, key_count), tree_columns(1, below->type, key_count)))
		return op;
	*column = value->varattno;
	return origin_of(circuit, below, key_count, column);
}

/* Do an operator's first columns, as keys, and this one all come from one table or store? */
bool
ordered_lookup_can_trace(const Circuit *circuit, const Operator *op, int key_count,
						 AttrNumber column)
{
	OrderedLookup lookup = {0};
	List *values =
		lappend(tree_columns(1, op->type, key_count), llast(tree_columns(1, op->type, column)));

	return trace_to_storage(circuit, &lookup, circuit_select(op, 0), values);
}

/* Returns a lookup of the min() or max() that is this column of an aggregate, or NULL. */
OrderedLookup *
ordered_lookup_of_extreme(const Circuit *circuit, const Operator *op, AttrNumber column)
{
	const Query *groups = circuit_first_input(op);
	const Operator *input = only_input(circuit, groups);
	const Aggref *extreme =
		castNode(Aggref, list_nth_node(TargetEntry, groups->targetList, column - 1)->expr);
	const Var *value = (Var *) linitial_node(TargetEntry, extreme->args)->expr;
	OrderedLookup *lookup;
	AttrNumber sorted;
	Query *query;

	if (!IsA(value, Var))
		return NULL;
	sorted = value->varattno;
	input = origin_of(circuit, input, list_length(op->keys), &sorted);
	if (TupleDescAttr(input->type, sorted - 1)->attcollation != value->varcollid)
		return NULL;
	query = template_analyze(
		psprintf("SELECT c%d FROM t1 WHERE c%d IS NOT NULL ORDER BY 1 %s LIMIT 1", sorted, sorted,
				 strcmp(get_func_name(extreme->aggfnoid), "max") == 0 ? "DESC" : ""),
		list_make1(circuit_select(input, sorted)));
	linitial(query->rtable) = circuit_reference(input);
	lookup = make_lookup(circuit, op, query);
	if (lookup != NULL)
		lookup->result = column;
	return lookup;
}

/* Returns a query for the columns that this one uses of its only RTE, in the rows that it takes. */
static Query *
select_used(const Operator *input, Query *query)
{
	Bitmapset *used = tree_used_columns(query, 1);
	List *columns = tree_columns(1, input->type, input->type->natts);
	Query *rows = circuit_select(input, 0);
	ListCell *cell;

	foreach(cell, columns)
		tree_add_target(rows, bms_is_member(foreach_current_index(cell) + 1, used)
								  ? lfirst(cell)
								  : makeBoolConst(false, true));
	rows->jointree->quals = copyObject(query->jointree->quals);
	return rows;
}

/* Stops at a window function whose value in a row depends on later rows. */
static bool
looks_ahead(Node *node, int depth, void *argument)
{
	Oid function = IsA(node, WindowFunc) ? ((WindowFunc *) node)->winfnoid : F_ROW_NUMBER;

	return function != F_ROW_NUMBER && function != F_RANK_ && function != F_DENSE_RANK_;
}

/* Limits the rows as the condition does, if it is an upper bound on row_number() or rank(). */
static void
limit_by(Query *rows, const Query *windows, Node *condition)
{
	OpExpr *test = (OpExpr *) eval_const_expressions(NULL, condition);
	const WindowFunc *function;
	const Const *bound;
	int strategy;
	int64 count;

	if (!IsA(test, OpExpr) || !op_in_opfamily(test->opno, INTEGER_BTREE_FAM_OID))
		return;
	if (IsA(linitial(test->args), Const))
		CommuteOpExpr(test);
	bound = lsecond(test->args);
	if (!IsA(linitial(test->args), Var) || linitial_node(Var, test->args)->varattno <= 0 ||
		!IsA(bound, Const))
		return;
	function = (WindowFunc *) list_nth_node(TargetEntry, windows->targetList,
											linitial_node(Var, test->args)->varattno - 1)
				   ->expr;
	strategy = get_op_opfamily_strategy(test->opno, INTEGER_BTREE_FAM_OID);
	count = bound->consttype == INT8OID	  ? DatumGetInt64(bound->constvalue)
			: bound->consttype == INT4OID ? DatumGetInt32(bound->constvalue)
										  : DatumGetInt16(bound->constvalue);
	if (!IsA(function, WindowFunc) || function->winfnoid == F_DENSE_RANK_ ||
		strategy > BTEqualStrategyNumber || count < 1)
		return;
	tree_add_limit(rows, strategy == BTLessStrategyNumber ? count - 1 : count);
	if (function->winfnoid == F_RANK_)
		rows->limitOption = LIMIT_OPTION_WITH_TIES;
}

/*
 * Returns a lookup of rows that may stand in for the FROM clause of the operator's input, if that
 * is DISTINCT ON, or a window of which the shell keeps the first rows. Otherwise returns NULL.
 */
OrderedLookup *
ordered_lookup_of_first_rows(const Circuit *circuit, const Operator *op)
{
	Query *query = linitial(op->inputs);
	const Operator *input = only_input(circuit, query);
	List *keys = query->distinctClause;
	List *order = query->sortClause;
	Query *rows;
	ListCell *cell;

	if ((!query->hasDistinctOn && query->windowClause == NIL) || input == NULL ||
		list_length(query->rtable) != 1 || tree_sublinks(query) != NIL ||
		bms_is_member(0, tree_used_columns(query, 1)))
		return NULL;
	rows = select_used(input, query);
	if (query->hasDistinctOn)
		tree_add_limit(rows, 1);
	else if (list_length(query->windowClause) == 1 && op->shell != NULL &&
			 !tree_search(query->targetList, looks_ahead, NULL))
	{
		keys = linitial_node(WindowClause, query->windowClause)->partitionClause;
		order = linitial_node(WindowClause, query->windowClause)->orderClause;
		foreach(cell, expression_conjuncts(op->shell->jointree->quals))
		{
			if (rows->limitCount == NULL)
				limit_by(rows, query, lfirst(cell));
		}
	}
	if (rows->limitCount == NULL || list_length(keys) != list_length(op->keys))
		return NULL;
	foreach(cell, order)
	{
		SortGroupClause *clause = copyObject(lfirst(cell));
		TargetEntry *target;

		if (query->hasDistinctOn && get_sortgroupref_clause_noerr(clause->tleSortGroupRef, keys))
			continue;
		target = add_sort_target(rows, get_sortgroupclause_expr(clause, query->targetList));
		clause->tleSortGroupRef = assignSortGroupRef(target, rows->targetList);
		rows->sortClause = lappend(rows->sortClause, clause);
	}
	return rows->sortClause != NIL ? make_lookup(circuit, op, rows) : NULL;
}

/*
 * Returns a copy of the lookup's query, for keys of which those with a bit are null. It sorts by
 * those first, as the planner does not see that IS NULL leaves the rest of an index in order.
 */
Query *
ordered_lookup_query(const OrderedLookup *lookup, uint32 null_keys)
{
	Query *query = copyObject(unconstify(Query *, lookup->query));
	List *order = NIL;

	for (int i = 0; i < list_length(lookup->values) - 1; i++)
	{
		SortBy by = {.type = T_SortBy,
					 .sortby_dir = lookup->descending ? SORTBY_DESC : SORTBY_ASC,
					 .location = -1};
		TargetEntry *target;

		if ((null_keys & (1U << i)) == 0)
			continue;
		target = add_sort_target(query, copyObject(list_nth(lookup->values, i)));
		order = addTargetToSortList(make_parsestate(NULL), target, order, query->targetList, &by);
	}
	query->sortClause = list_concat(order, query->sortClause);
	return query;
}

/* Does this column of the index sort the lookup's nth value as its type and collation do? */
static bool
index_column_fits(const OrderedLookup *lookup, Relation index, int column, int nth)
{
	const Node *value = list_nth(lookup->values, nth);

	return index->rd_index->indkey.values[column] == list_nth_int(lookup->columns, nth) &&
		   index->rd_indcollation[column] == exprCollation(value) &&
		   index->rd_opfamily[column] == btree_family(exprType(value));
}

static bool
index_fits(const OrderedLookup *lookup, Relation index)
{
	int last = list_length(lookup->columns) - 1;
	Bitmapset *found = NULL;

	if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid ||
		index->rd_index->indnkeyatts <= last || RelationGetIndexPredicate(index) != NIL)
		return false;
	for (int key = 0; key < last; key++)
	{
		for (int column = 0; column < last; column++)
		{
			if (index_column_fits(lookup, index, column, key))
				found = bms_add_member(found, column);
		}
	}

	/* It may be scanned in either direction. */
	return bms_num_members(found) == last && index_column_fits(lookup, index, last, last) &&
		   (((index->rd_indoption[last] & INDOPTION_DESC) != 0) == lookup->descending) ==
			   (((index->rd_indoption[last] & INDOPTION_NULLS_FIRST) != 0) == lookup->nulls_first);
}

/* Has the relation, which holds the rows of the lookup's storage, an index that serves it? */
bool
ordered_lookup_has_index(const OrderedLookup *lookup, Oid relation)
{
	Relation table = table_open(relation, AccessShareLock);
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		found |= index_fits(lookup, index);
		index_close(index, NoLock);
	}
	table_close(table, NoLock);
	return found;
}

/* Is the lookup one in a source, whose owner has yet to create the index? Stores have theirs. */
bool
ordered_lookup_lacks_source_index(const OrderedLookup *lookup)
{
	return OidIsValid(lookup->storage->table) &&
		   !ordered_lookup_has_index(lookup, lookup->storage->table);
}

/* Returns the columns of the index that a lookup in a source needs, as CREATE INDEX takes them. */
char *
ordered_lookup_index_columns(const OrderedLookup *lookup)
{
	List *names = NIL;
	ListCell *column;
	ListCell *value;

	forboth(column, lookup->columns, value, lookup->values)
	{
		Oid collation = exprCollation(lfirst(value));
		const char *name = quote_identifier(
			get_attname(lookup->storage->table, (AttrNumber) lfirst_int(column), false));

		if (OidIsValid(collation) &&
			collation != TupleDescAttr(lookup->storage->type, lfirst_int(column) - 1)->attcollation)
			name = psprintf("%s COLLATE %s", name, generate_collation_name(collation));
		names = lappend(names, pstrdup(name));
	}
	return psprintf("%s%s", sql_join(names, ", "),
					lookup->descending != lookup->nulls_first ? " NULLS FIRST" : "");
}
