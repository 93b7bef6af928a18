/*
 * recursive_cte.c
 *	  Make a recursive CTE a subquery that stands on its own, and take that apart.
 *
 * Each use of the CTE becomes "(WITH RECURSIVE r AS (...) SELECT * FROM r)". We call that
 * isolated. It differs from any query of the parser's in that hasRecursive, which only serves to
 * print the query, is not set.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "ivm/tree/query_utils.h"
#include "ivm/tree/recursive_cte.h"

/*
 * Returns the subquery to put in place of a reference. SEARCH and CYCLE must have been rewritten,
 * and the CTE must refer to no other of its WITH clause.
 */
Query *
recursive_cte_isolate(const CommonTableExpr *cte, const RangeTblEntry *reference)
{
	CommonTableExpr *own = copyObject(unconstify(CommonTableExpr *, cte));
	RangeTblEntry *rte = copyObject(unconstify(RangeTblEntry *, reference));
	Query *query = tree_select(list_make1(rte), NIL);

	Assert(cte->cterecursive && !reference->self_reference);
	IncrementVarSublevelsUp(own->ctequery, (int) reference->ctelevelsup + 1, 2);
	own->cterefcount = 1;
	query->cteList = list_make1(own);

	rte->ctelevelsup = 0;
	rte->alias = NULL;
	rte->eref = makeAlias(own->ctename, own->ctecolnames);
	for (int i = 0; i < list_length(own->ctecoltypes); i++)
		tree_add_target(query,
						(Expr *) makeVar(1, (AttrNumber) (i + 1), list_nth_oid(own->ctecoltypes, i),
										 list_nth_int(own->ctecoltypmods, i),
										 list_nth_oid(own->ctecolcollations, i), 0));
	return query;
}

bool
recursive_cte_is_isolated(const Query *query)
{
	return !query->hasRecursive && query->cteList != NIL &&
		   linitial_node(CommonTableExpr, query->cteList)->cterecursive;
}

/* Returns the CTE's query, which is the UNION of its two terms. */
Query *
recursive_cte_union(const Query *isolated)
{
	Assert(recursive_cte_is_isolated(isolated));
	return castNode(Query, linitial_node(CommonTableExpr, isolated->cteList)->ctequery);
}

/* Returns the RTE of the UNION's recursive term, or NULL if that is a set operation itself. */
RangeTblEntry *
recursive_cte_recursive_term(const Query *both)
{
	const Node *side = castNode(SetOperationStmt, both->setOperations)->rarg;

	return IsA(side, RangeTblRef) ? rt_fetch(((const RangeTblRef *) side)->rtindex, both->rtable)
								  : NULL;
}

/* Returns the index of the working table in the recursive term, or 0 if a subquery has it. */
int
recursive_cte_working_table(const Query *term)
{
	for (int index = 1; index <= list_length(term->rtable); index++)
	{
		if (rt_fetch(index, term->rtable)->rtekind == RTE_CTE)
			return index;
	}
	return 0;
}

static bool
is_operator(Node *node, int depth, void *argument)
{
	return IsA(node, RangeTblEntry) && ((RangeTblEntry *) node)->rtekind == RTE_NAMEDTUPLESTORE;
}

static bool
walks_operators(Node *node, int depth, void *argument)
{
	Query *both;
	RangeTblEntry *term;

	if (!IsA(node, Query) || !recursive_cte_is_isolated((Query *) node))
		return false;
	both = recursive_cte_union((Query *) node);
	term = recursive_cte_recursive_term(both);
	return tree_search(term != NULL ? term->subquery : both, is_operator, NULL);
}

/* Do the bound queries have a recursion whose recursive term reads an operator? */
bool
recursive_cte_walks_operators(List *queries)
{
	return tree_search(queries, walks_operators, NULL);
}
