/*
 * pull_up_sort.c
 *	  Deal with queries that count on the order of a subquery's rows.
 *
 * SQL does not pass that order on, but PostgreSQL does when the subquery is all of
 * FROM, and its manual suggests that for aggregates. Operators keep no order. So
 * an aggregate, a LIMIT, a DISTINCT ON or an ARRAY() gets the ORDER BY as its own.
 * A window cannot, as that would change its frame.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "utils/lsyscache.h"

#include "ivm/compile/compile.h"
#include "ivm/tree/recursive_cte.h"

/*
 * Could the aggregate collect its inputs? The built-in ones that do all have "agg" in their
 * name.
 */
static bool
may_collect(Oid aggregate)
{
	return aggregate >= FirstNormalObjectId || strstr(get_func_name(aggregate), "agg") != NULL;
}

/*
 * Does the aggregate round? That makes sums of floats, and all that is made of them, depend
 * on their order.
 */
static bool
rounds(const Aggref *aggregate)
{
	const char *name = get_func_name(aggregate->aggfnoid);

	return (aggregate->aggtype == FLOAT4OID || aggregate->aggtype == FLOAT8OID) &&
		   strcmp(name, "min") != 0 && strcmp(name, "max") != 0;
}

static bool
keeps_order(const Query *query)
{
	return !query->hasAggs && query->groupClause == NIL && query->havingQual == NULL &&
		   !query->hasWindowFuncs && query->distinctClause == NIL;
}

/* Returns the subquery that is all of FROM, if its rows come in order; or NULL. */
static Query *
ordered_input(const Query *query)
{
	const RangeTblEntry *only = tree_only_rte(query);
	Query *input = only != NULL && only->rtekind == RTE_SUBQUERY ? only->subquery : NULL;

	check_stack_depth();
	if (input == NULL ||
		(input->sortClause == NIL && !(keeps_order(input) && ordered_input(input) != NULL)))
		return NULL;
	return tree_reads_tables(input) ? input : NULL;
}

/*
 * Does the input's order depend on a set-returning function? The rows of one call of a
 * set-returning function come in its order, unless it is sorted by.
 */
static bool
has_sets_in_order(const Query *query)
{
	const Query *input = ordered_input(query);
	ListCell *cell;

	foreach(cell, input->targetList)
	{
		TargetEntry *column = lfirst(cell);

		if (expression_returns_set((Node *) column->expr) &&
			!targetIsInSortList(column, InvalidOid, input->sortClause))
			return true;
	}
	return input->sortClause == NIL && has_sets_in_order(input);
}

/* Appends the order of the query's input to a sort over these targets. */
static void
take_order(const Query *query, List **targets, List **clauses)
{
	Query *input = ordered_input(query);
	int index = linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex;
	ListCell *cell;

	if (input->sortClause == NIL)
		take_order(input, &input->targetList, &input->sortClause);
	foreach(cell, input->targetList)
		lfirst_node(TargetEntry, cell)->resjunk = false;
	tree_only_rte(query)->eref = tree_subquery(input)->eref;
	foreach(cell, input->sortClause)
	{
		SortGroupClause *clause = copyObject(lfirst(cell));
		Var *column =
			makeVarFromTargetEntry(index, get_sortgroupclause_tle(clause, input->targetList));

		*targets = lappend(
			*targets,
			makeTargetEntry((Expr *) column, (AttrNumber) (list_length(*targets) + 1), NULL, true));
		clause->tleSortGroupRef = assignSortGroupRef(llast(*targets), *targets);
		*clauses = lappend(*clauses, clause);
	}
}

static bool
note_aggregate(Node *node, int depth, void *argument)
{
	const Aggref *aggregate = (Aggref *) node;
	List **aggregates = argument;

	if (depth == 0 && IsA(node, Aggref) && aggregate->aggorder == NIL &&
		aggregate->aggdistinct == NIL && aggregate->args != NIL &&
		(may_collect(aggregate->aggfnoid) || rounds(aggregate)))
		*aggregates = lappend(*aggregates, node);
	return false;
}

static bool
is_unordered_window(Node *node, int depth, void *windows)
{
	const WindowFunc *function = (WindowFunc *) node;

	return depth == 0 && IsA(node, WindowFunc) &&
		   (!function->winagg || may_collect(function->winfnoid)) &&
		   list_nth_node(WindowClause, windows, function->winref - 1)->orderClause == NIL;
}

/* Is all of FROM a recursion that will be stored? PostgreSQL yields its rows breadth first. */
static bool
reads_stored_recursion(const Query *query)
{
	const RangeTblEntry *only = tree_only_rte(query);

	check_stack_depth();
	if (only == NULL || only->rtekind != RTE_SUBQUERY)
		return false;
	if (recursive_cte_is_isolated(only->subquery))
		return !tree_is_correlated(only->subquery);
	return keeps_order(only->subquery) && reads_stored_recursion(only->subquery);
}

/* Does the query's result show the order of its input's rows, in more than rounding? */
static bool
shows_order(Query *query, bool is_array)
{
	List *aggregates = NIL;
	ListCell *cell;

	tree_search(list_make2(query->targetList, query->havingQual), note_aggregate, &aggregates);
	foreach(cell, aggregates)
	{
		if (may_collect(lfirst_node(Aggref, cell)->aggfnoid))
			return true;
	}
	if (query->hasAggs || query->groupClause != NIL)
		return false;
	return tree_search(query->targetList, is_unordered_window, query->windowClause) ||
		   (is_array && query->sortClause == NIL && keeps_order(query));
}

/*
 * Gives the query the ORDER BY of its subquery, where it relies on that. Call before the
 * query's inputs are compiled.
 */
void
pull_up_sort(Circuit *circuit, Query *query, bool is_array)
{
	List *aggregates = NIL;
	ListCell *cell;

	if (ordered_input(query) == NULL)
	{
		if (reads_stored_recursion(query) && shows_order(query, is_array))
			circuit_refuse(
				circuit, "the query relies on the order of a recursive query's rows; add ORDER BY");
		return;
	}
	tree_search(list_make2(query->targetList, query->havingQual), note_aggregate, &aggregates);
	if ((aggregates != NIL || (is_array && query->sortClause == NIL)) && has_sets_in_order(query))
		circuit_refuse(circuit, "the query relies on the order of a set-returning function's rows");
	foreach(cell, aggregates)
		take_order(query, &lfirst_node(Aggref, cell)->args, &lfirst_node(Aggref, cell)->aggorder);
	if (query->hasAggs || query->groupClause != NIL || query->havingQual != NULL)
		return;

	if (tree_search(query->targetList, is_unordered_window, query->windowClause))
		circuit_refuse(circuit, "a window function relies on the ORDER BY of a subquery");
	if (query->hasDistinctOn &&
		list_length(query->sortClause) <= list_length(query->distinctClause))
	{
		query->sortClause = list_concat_unique(query->sortClause, query->distinctClause);
		take_order(query, &query->targetList, &query->sortClause);
	}
	else if ((is_array || query->limitCount != NULL) && query->sortClause == NIL &&
			 keeps_order(query))
		take_order(query, &query->targetList, &query->sortClause);
}
