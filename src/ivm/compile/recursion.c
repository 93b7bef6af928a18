/*
 * recursion.c
 *	  Compile WITH RECURSIVE.
 *
 * A recursive term that is an inner join is maintained row by row (see fixpoint.c). Any other
 * recursion is left to PostgreSQL's executor, and so is one that refers to an outer query: it is
 * recomputed like any subquery, always from the sources as they are.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "ivm/circuit/affected_keys.h"
#include "ivm/circuit/key_types.h"
#include "ivm/compile/compile.h"
#include "ivm/operators/operators.h"
#include "ivm/tree/recursive_cte.h"
#include "ivm/tree/recursive_term.h"

/* A store has a level, counters, hashes and the arrays for CYCLE besides the query's columns. */
#define MAX_COLUMNS (MaxHeapAttributeNumber / 2 - 8)

static bool
is_pseudo(Oid type)
{
	return get_typtype(type) == TYPTYPE_PSEUDO;
}

/* Is the bound term an inner join of the working table with other inputs, or can it be made one? */
static bool
is_inner_join(Query *term)
{
	int index = recursive_cte_working_table(term);

	return index > 0 && !bms_is_member(0, tree_used_columns(term, index)) && !term->hasAggs &&
		   term->groupClause == NIL && term->havingQual == NULL && !term->hasWindowFuncs &&
		   term->distinctClause == NIL && term->sortClause == NIL && term->limitCount == NULL &&
		   term->limitOffset == NULL &&
		   (affected_keys_is_linear(term) || recursive_term_split(term) != NULL);
}

static bool
has_search_or_cycle(const CommonTableExpr *cte)
{
	return cte->search_clause != NULL || cte->cycle_clause != NULL;
}

/* Returns the recursive term as the user has written it, or NULL if it is a set operation. */
static Query *
own_term(const CommonTableExpr *cte)
{
	const RangeTblEntry *term = recursive_cte_recursive_term((Query *) cte->ctequery);

	if (term == NULL)
		return NULL;
	return has_search_or_cycle(cte) ? search_cycle_own_term(cte) : term->subquery;
}

/* Returns what keeps a bound recursion from being maintained row by row, or NULL. */
static const char *
reason_to_recompute(const Query *isolated)
{
	const CommonTableExpr *cte = linitial(isolated->cteList);
	const Query *both = recursive_cte_union(isolated);
	const SetOperationStmt *step = castNode(SetOperationStmt, both->setOperations);
	Query *term = own_term(cte);
	ListCell *cell;

	if (term == NULL || !is_inner_join(term))
		return "its recursive term is more than an inner join";
	if (step->colTypes == NIL || list_length(step->colTypes) > MAX_COLUMNS)
		return "it has no columns, or too many";
	if (has_search_or_cycle(cte))
		return search_cycle_can_replace(isolated) ? NULL : "its SEARCH or CYCLE needs records";
	foreach(cell, step->colTypes)
	{
		if (is_pseudo(lfirst_oid(cell)))
			return "it has anonymous records";
	}

	/* UNION keeps the first of 1.0 and 1.00 that it finds, and goes on from that one. */
	foreach(cell, both->targetList)
	{
		const Node *column = (Node *) lfirst_node(TargetEntry, cell)->expr;

		if (!step->all && !key_types_has_equalimage(column))
			return psprintf("its UNION compares values of type %s",
							format_type_be(exprType(column)));
	}
	return NULL;
}

/*
 * Compiles a recursion that is recomputed as a whole. All its readers get the same operator, and
 * so agree on any choice that it leaves open, unless they use columns that cannot be stored.
 */
static Operator *
compile_whole(Circuit *circuit, Query *isolated, const char *reason)
{
	const CommonTableExpr *cte = linitial(isolated->cteList);
	Query *rows;
	ListCell *cell;

	foreach(cell, isolated->targetList)
	{
		TargetEntry *target = lfirst(cell);
		int i = foreach_current_index(cell);

		if (!is_pseudo(list_nth_oid(cte->ctecoltypes, i)))
			target->expr = (Expr *) makeVar(1, target->resno, list_nth_oid(cte->ctecoltypes, i),
											list_nth_int(cte->ctecoltypmods, i),
											list_nth_oid(cte->ctecolcollations, i), 0);
		else if (IsA(target->expr, Var))
			circuit_refuse(circuit,
						   "the query uses a recursive query's anonymous records, such as the "
						   "sequence of SEARCH or the path of CYCLE; build an array instead");
	}
	rows = tree_select(
		list_make1(tree_subquery(isolated)),
		tree_columns(1, tree_row_type(isolated->targetList), list_length(isolated->targetList)));
	return op_recompute_create(circuit, psprintf("whole recursion (%s)", reason), list_make1(rows),
							   NULL, NIL);
}

/* Compiles an isolated recursive CTE that is not correlated. */
Operator *
recursion_compile(Circuit *circuit, Query *isolated)
{
	const CommonTableExpr *cte = linitial(isolated->cteList);
	Query *both = recursive_cte_union(isolated);
	const SetOperationStmt *step = castNode(SetOperationStmt, both->setOperations);
	const char *reason;
	Query *base;
	Query *term;

	bind_inputs(circuit, both);
	reason = reason_to_recompute(isolated);
	if (reason != NULL)
		return compile_whole(circuit, isolated, reason);

	term = own_term(cte);
	if (!affected_keys_is_linear(term))
	{
		RangeTblEntry *rest;

		term = recursive_term_split(term);
		rest = lsecond(term->rtable);
		*rest = *circuit_reference(compile_rows(circuit, rest->subquery));
	}
	setops_convert_targets(step, term->targetList);
	base = circuit_select(setops_compile_side(circuit, both, step, step->larg),
						  list_length(term->targetList));
	search_cycle_add_columns(cte, base, term);
	return step->all ? op_recursive_all_create(circuit, list_make2(base, term))
					 : op_recursive_union_create(circuit, list_make2(base, term));
}

/* Does the query read all its input before it yields a row? */
static bool
reads_all_first(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->sortClause != NIL;
}

/* Can the query end before its input does? A condition on row_number() ends a window's scan. */
static bool
may_stop(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->windowClause)
	{
		const WindowClause *window = lfirst(cell);

		if (window->partitionClause == NIL && window->orderClause == NIL && !query->hasAggs &&
			query->groupClause == NIL)
			return true;
	}
	return query->limitCount != NULL && !reads_all_first(query);
}

/* How many of a subquery's rows PostgreSQL may fetch. */
typedef enum Fetching
{
	FETCH_EVERY_ROW,
	FETCH_SOME_IN_PLACE, /* for a correlated subquery, which we too leave to the executor */
	FETCH_SOME			 /* for a query that we cut into operators */
} Fetching;

/* Finds a recursion of which we would compute all rows, and PostgreSQL only the first. */
static bool
find_cut_short(Node *node, Fetching *outer)
{
	Fetching inner = *outer;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;

		if (recursive_cte_is_isolated(query) &&
			(inner == FETCH_SOME || (inner == FETCH_SOME_IN_PLACE && !tree_is_correlated(query))))
			return true;
		if (reads_all_first(query))
			inner = FETCH_EVERY_ROW;
		if (may_stop(query))
			inner = tree_is_correlated(query) ? FETCH_SOME_IN_PLACE : FETCH_SOME;
		return query_tree_walker(query, find_cut_short, &inner, 0);
	}
	if (IsA(node, SubLink))
	{
		const SubLink *sublink = (SubLink *) node;

		inner = sublink->subLinkType == EXISTS_SUBLINK &&
						!tree_is_correlated((Query *) sublink->subselect)
					? FETCH_SOME
					: FETCH_EVERY_ROW;
	}
	return expression_tree_walker(node, find_cut_short, &inner);
}

static bool
is_recursion(Node *node, int depth, void *argument)
{
	return IsA(node, Query) && recursive_cte_is_isolated((Query *) node);
}

/*
 * Finds a recursion of which a plan may fetch only some rows, or none: a semijoin stops at the
 * first match, and a join or a condition can make a scan needless.
 */
static bool
plan_may_cut_short(Node *node, int depth, void *argument)
{
	Query *query = (Query *) node;

	if (IsA(node, SubLink))
		return tree_search(node, is_recursion, NULL);
	return IsA(node, Query) && query->setOperations == NULL &&
		   (tree_only_rte(query) == NULL || query->jointree->quals != NULL ||
			query->havingQual != NULL) &&
		   tree_search(query->rtable, is_recursion, NULL);
}

/*
 * Refuses a normalized query in which a recursion need not end. PostgreSQL computes only as many
 * rows as are fetched, but a store must hold them all. Where that depends on the plan, as in
 * "id IN (subtree)", the work is bounded instead: see fallback_cost_limit_recursion().
 */
void
recursion_refuse_endless(Circuit *circuit, Query *query)
{
	if (find_cut_short((Node *) query, &(Fetching){FETCH_EVERY_ROW}))
		circuit_refuse(circuit, "the query takes only the first rows of a recursive query, which "
								"may have no end; if it has one, add ORDER BY");
	circuit->may_not_end = tree_search(query, plan_may_cut_short, NULL);
}
