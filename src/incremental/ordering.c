/*
 * ordering.c
 *	  Deal with queries that count on the order of a subquery's rows.
 *
 * SQL does not pass that order on, but PostgreSQL does when the subquery is all of
 * FROM, and its manual suggests that for aggregates. Operators keep no order. So
 * such an aggregate gets the ORDER BY as its own, and any other use is refused.
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "incremental/circuit.h"

#define OBSTACLE "the query relies on the ORDER BY of a subquery"

/* The built-in aggregates that collect their inputs all have "agg" in their name. */
static bool
may_collect(Oid aggregate)
{
	return aggregate >= FirstNormalObjectId || strstr(get_func_name(aggregate), "agg") != NULL;
}

/* Is its FROM a subquery whose rows come in order, and does it leave them so? */
static bool
inherits_order(const Query *query)
{
	const RangeTblEntry *only = tree_only_entry(query);

	return only != NULL && only->rtekind == RTE_SUBQUERY && tree_reads_tables(only->subquery) &&
		   (only->subquery->sortClause != NIL ||
			(!only->subquery->hasAggs && inherits_order(only->subquery)));
}

static bool
note_aggregate(Node *node, int depth, void *argument)
{
	const Aggref *aggregate = (Aggref *) node;
	List **aggregates = argument;

	if (depth == 0 && IsA(node, Aggref) && aggregate->aggorder == NIL &&
		aggregate->aggdistinct == NIL && aggregate->args != NIL && may_collect(aggregate->aggfnoid))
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

static bool
picks_by_order(const Query *query)
{
	return tree_search(query->targetList, is_unordered_window, query->windowClause) ||
		   (query->limitCount != NULL && query->sortClause == NIL) ||
		   (query->hasDistinctOn &&
			list_length(query->sortClause) <= list_length(query->distinctClause));
}

static void
order_aggregate(Aggref *aggregate, const Query *subquery, int index)
{
	ListCell *cell;

	foreach(cell, subquery->sortClause)
	{
		SortGroupClause *clause = copyObject(lfirst(cell));
		TargetEntry *key = makeTargetEntry(
			(Expr *) makeVarFromTargetEntry(index,
											get_sortgroupclause_tle(clause, subquery->targetList)),
			(AttrNumber) (list_length(aggregate->args) + 1), NULL, true);

		key->ressortgroupref = clause->tleSortGroupRef = key->resno;
		aggregate->args = lappend(aggregate->args, key);
		aggregate->aggorder = lappend(aggregate->aggorder, clause);
	}
}

/* Call before this entry of the query, a subquery, is compiled. */
void
ordering_carry_up(Circuit *circuit, Query *query, int index)
{
	List *aggregates = NIL;
	const Query *subquery;
	ListCell *cell;

	if (!inherits_order(query))
		return;
	subquery = tree_only_entry(query)->subquery;
	tree_search(list_make2(query->targetList, query->havingQual), note_aggregate, &aggregates);
	if ((!query->hasAggs && picks_by_order(query)) ||
		(aggregates != NIL && subquery->sortClause == NIL))
		circuit_refuse(circuit, OBSTACLE);

	foreach(cell, aggregates != NIL ? subquery->targetList : NIL)
		lfirst_node(TargetEntry, cell)->resjunk = false;
	foreach(cell, aggregates)
		order_aggregate(lfirst(cell), subquery, index);
}

/* For the query of an ARRAY(). */
void
ordering_check_array(Circuit *circuit, const Query *query)
{
	if (query->sortClause == NIL && !query->hasAggs && inherits_order(query))
		circuit_refuse(circuit, OBSTACLE);
}
