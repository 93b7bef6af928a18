/*
 * bind.c
 *	  Replace what a query reads with references to operators.
 *
 * A table becomes a source, and a subquery that stands on its own is compiled.
 * A correlated subquery stays where it is, with its own inputs bound. What reads
 * no table, such as VALUES or a function, stays as it is.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "ivm/compile/compile.h"
#include "ivm/operators/operators.h"
#include "ivm/tree/grouping_sets.h"
#include "ivm/tree/normalize.h"
#include "ivm/tree/recursive_cte.h"
#include "ivm/tree/template.h"

static bool
is_grouped_on(const TargetEntry *target, const Query *query)
{
	ListCell *cell;

	foreach(cell, query->windowClause)
	{
		const WindowClause *window = lfirst(cell);

		if (get_sortgroupref_clause_noerr(target->ressortgroupref, window->partitionClause) ||
			get_sortgroupref_clause_noerr(target->ressortgroupref, window->orderClause))
			return true;
	}
	return get_sortgroupref_clause_noerr(target->ressortgroupref,
										 list_concat_copy(query->groupClause, query->sortClause)) ||
		   get_sortgroupref_clause_noerr(target->ressortgroupref, query->distinctClause);
}

/*
 * Replaces unused targets with nulls, so that their columns need not be logged. A SELECT *
 * in a view or a CTE is common.
 */
static void
drop_unused_columns(Query *query, const Bitmapset *used)
{
	ListCell *cell;

	if (query->limitCount == NULL && query->limitOffset == NULL && !query->hasDistinctOn)
		query->sortClause = NIL;
	if (query->setOperations != NULL)
		return;
	foreach(cell, query->targetList)
	{
		TargetEntry *target = lfirst(cell);

		if (!bms_is_member(target->resno, used) && !is_grouped_on(target, query) &&
			!expression_returns_set((Node *) target->expr))
			target->expr = (Expr *) makeBoolConst(false, true);
	}
}

/*
 * Returns the conditions of WHERE on this RTE alone, as if it were RTE 1. Applied in a
 * window operator, they keep rows such as "rank > 3" out of its store.
 */
static Node *
conditions_on(Query *query, int index)
{
	List *conditions = NIL;
	ListCell *cell;

	if (tree_only_rte(query) == NULL)
		return NULL;
	foreach(cell, expression_conjuncts(query->jointree->quals))
	{
		Query *alone = tree_select(NIL, list_make1(lfirst(cell)));

		if (!checkExprHasSubLink(lfirst(cell)) && !tree_is_correlated(alone))
			conditions = lappend(conditions, copyObject(lfirst(cell)));
	}
	if (index != 1)
		ChangeVarNodes((Node *) conditions, index, 1, 0);
	return conditions != NIL ? (Node *) make_ands_explicit(conditions) : NULL;
}

static bool
breaks_ties(Node *node, int depth, void *argument)
{
	const Query *query = (Query *) node;

	return IsA(node, Query) &&
		   (query->limitCount != NULL || query->hasDistinctOn || query->hasWindowFuncs);
}

/*
 * Compiles an uncorrelated subquery in FROM. A CTE with several readers is behind a fence.
 * They must agree on how its ties are broken, so it is compiled the same for each, and they
 * share its operators. So is the input of grouping sets.
 */
static Operator *
compile_subquery(Circuit *circuit, Query *query, int index)
{
	Query *subquery = rt_fetch(index, query->rtable)->subquery;
	bool fenced = subquery->limitCount != NULL || subquery->limitOffset != NULL;
	Operator *op;

	if (!grouping_sets_is_input(rt_fetch(index, query->rtable)) &&
		(!fenced || !tree_search(subquery, breaks_ties, NULL)))
		drop_unused_columns(subquery, tree_used_columns(query, index));
	op = compile_query(circuit, subquery, fenced ? NULL : conditions_on(query, index));
	op->fenced |= fenced;
	return op;
}

static void
bind_subquery(Circuit *circuit, Query *query, int index)
{
	RangeTblEntry *rte = rt_fetch(index, query->rtable);
	Query *subquery = rte->subquery;
	int width = ExecCleanTargetListLength(subquery->targetList);

	if (tree_is_correlated(subquery))
		bind_inputs(circuit, subquery);
	else if (query->setOperations != NULL)
		rte->subquery = circuit_select(compile_query(circuit, subquery, NULL), width);
	else
		*rte = *circuit_reference(compile_subquery(circuit, query, index));
}

/*
 * Binds a subquery in an expression. An operator for an uncorrelated subquery tells whether
 * its value has changed at all.
 */
static void
bind_sublink(Circuit *circuit, SubLink *sublink)
{
	Query *subquery = (Query *) sublink->subselect;

	if (sublink->subLinkType == ARRAY_SUBLINK)
		pull_up_sort(circuit, subquery, true);
	if (tree_is_correlated(subquery) ||
		(sublink->subLinkType != EXISTS_SUBLINK && sublink->subLinkType != EXPR_SUBLINK))
	{
		if (sublink->subLinkType == EXISTS_SUBLINK && !subquery->hasAggs)
			drop_unused_columns(subquery, NULL);
		bind_inputs(circuit, subquery);
		return;
	}
	if (sublink->subLinkType == EXISTS_SUBLINK)
		subquery = template_query("SELECT count(*) > 0 FROM t1", list_make1(subquery));
	sublink->subLinkType = EXPR_SUBLINK;
	sublink->subselect = (Node *) circuit_select(compile_query(circuit, subquery, NULL), 1);
}

/* Replaces the query's tables and uncorrelated subqueries with operators, in place. */
void
bind_inputs(Circuit *circuit, Query *query)
{
	ListCell *cell;

	check_stack_depth();
	if (recursive_cte_is_isolated(query))
		bind_inputs(circuit, recursive_cte_union(query));
	pull_up_sort(circuit, query, false);
	setops_replace_full_joins(circuit, query);
	normalize_comparisons(query);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);
		int index = foreach_current_index(cell) + 1;

		if (rte->rtekind == RTE_RELATION)
			*rte = *circuit_reference(
				op_source_create(circuit, rte->relid, tree_used_columns(query, index)));
		else if (rte->rtekind == RTE_SUBQUERY && tree_reads_tables(rte))
			bind_subquery(circuit, query, index);
	}
	foreach(cell, tree_sublinks(query))
		bind_sublink(circuit, lfirst(cell));
	clock_tests_lower(circuit, query);
}
