/*
 * normalize.c
 *	  Rewrite a query so that its parts can be moved and replaced freely.
 *
 * Afterwards there are no grouping sets, and no CTEs but recursive ones (see recursive_cte.c).
 * Each Var names a column of a table, subquery or function, and nothing is left of views and of
 * the checks of privileges.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "ivm/tree/grouping_sets.h"
#include "ivm/tree/normalize.h"
#include "ivm/tree/query_utils.h"
#include "ivm/tree/recursive_cte.h"

static bool
inline_cte(Node *node, int depth, void *argument)
{
	const CommonTableExpr *cte = argument;
	RangeTblEntry *rte = (RangeTblEntry *) node;
	Alias *names;

	if (!IsA(node, RangeTblEntry) || rte->rtekind != RTE_CTE || (int) rte->ctelevelsup != depth ||
		strcmp(rte->ctename, cte->ctename) != 0)
		return false;
	names = rte->eref;
	*rte = *tree_subquery(cte->cterecursive ? recursive_cte_isolate(cte, rte)
											: copyObject((Query *) cte->ctequery));
	rte->eref = names;
	if (cte->cterecursive)
		return false;
	if (cte->ctematerialized == CTEMaterializeAlways ||
		(cte->ctematerialized == CTEMaterializeDefault && cte->cterefcount > 1))
		tree_add_fence(rte->subquery);
	IncrementVarSublevelsUp((Node *) rte->subquery, depth, 1);
	return false;
}

static Node *
resolve_join_column(Node *node, int depth, void *argument)
{
	Query *query = argument;
	Var *var = (Var *) node;

	if (!IsA(node, Var) || (int) var->varlevelsup != depth ||
		rt_fetch(var->varno, query->rtable)->rtekind != RTE_JOIN)
		return NULL;
	var = copyObject(var);
	var->varlevelsup = 0;
	node = compat_flatten_join_aliases(query, (Node *) var);
	IncrementVarSublevelsUp(node, depth, 0);
	return node;
}

static void
clean_rtable(Query *query)
{
	Bitmapset *used =
		bms_union(tree_rtindexes((Node *) query->jointree), tree_rtindexes(query->setOperations));
	ListCell *cell;

	compat_forget_rights(query);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		rte->joinaliasvars = NIL;
		rte->security_barrier = false;
		if (rte->rtekind == RTE_SUBQUERY)
			rte->relid = InvalidOid;
		if (!bms_is_member(foreach_current_index(cell) + 1, used))
			lfirst(cell) = tree_blank();
	}
}

typedef struct WholeRow
{
	int rtindex;
	AttrNumber column;
	Oid type;
} WholeRow;

static Node *
redirect_whole_row(Node *node, int depth, void *argument)
{
	WholeRow *row = argument;
	Var *var = (Var *) node;

	if (!IsA(node, Var) || (int) var->varlevelsup != depth || var->varno != row->rtindex ||
		var->varattno != 0)
		return NULL;
	var = copyObject(var);
	var->varattno = row->column;
	row->type = var->vartype;
	return (Node *) var;
}

/* Has a subquery around the RTE give the whole row as one more column. */
static void
make_row_a_column(Query *query, int index)
{
	RowExpr *value = makeNode(RowExpr);
	WholeRow row = {.rtindex = index};
	RangeTblEntry *inner;
	RangeTblEntry *outer;
	Query *wrapper;

	compat_expand_entry(rt_fetch(index, query->rtable), &value->colnames, &value->args);
	row.column = (AttrNumber) (list_length(value->args) + 1);
	*query = *(Query *) tree_replace(query, redirect_whole_row, &row);
	value->row_typeid = row.type;
	value->row_format = COERCE_IMPLICIT_CAST;
	value->location = -1;

	inner = rt_fetch(index, query->rtable);
	wrapper = tree_select(list_make1(inner), lappend(copyObject(value->args), value));
	if (inner->rtekind == RTE_SUBQUERY)
		IncrementVarSublevelsUp((Node *) inner->subquery, 1, 1);
	outer = tree_subquery(wrapper);
	outer->lateral = inner->lateral;
	inner->lateral = false;
	lfirst(list_nth_cell(query->rtable, index - 1)) = outer;
}

static bool
note_subquery(Node *node, int depth, void *argument)
{
	List **subqueries = argument;

	if (IsA(node, Query) && depth == 1)
		*subqueries = lappend(*subqueries, node);
	return false;
}

/* Normalizes the query in place, at every query level. */
void
normalize_query(Query *query)
{
	List *subqueries = NIL;
	ListCell *cell;

	check_stack_depth();
	while (query->cteList != NIL && !recursive_cte_is_isolated(query))
	{
		CommonTableExpr *cte = linitial(query->cteList);

		query->cteList = list_delete_first(query->cteList);
		tree_search(query, inline_cte, cte);
	}
	query->hasRecursive = false;
	compat_flatten_groups(query);
	*query = *(Query *) tree_replace(query, resolve_join_column, query);
	clean_rtable(query);

	for (int i = 1; i <= list_length(query->rtable); i++)
	{
		RTEKind kind = rt_fetch(i, query->rtable)->rtekind;

		if ((kind == RTE_RELATION || kind == RTE_SUBQUERY) &&
			bms_is_member(0, tree_used_columns(query, i)))
			make_row_a_column(query, i);
	}

	tree_search(query, note_subquery, &subqueries);
	foreach(cell, subqueries)
		normalize_query(lfirst(cell));
	grouping_sets_expand(query);
}
