/*
 * search_cycle.c
 *	  Do without the anonymous records of SEARCH and CYCLE, which cannot be stored.
 *
 * PostgreSQL's rewriter has put each term in a subquery, and appended these columns to the user's:
 * the sequence of SEARCH, and the mark and the path of CYCLE. Where nothing reads the sequence or
 * the path, the first becomes a null, and the second one array for each of the cycle's columns.
 * A row closes a cycle if there is a position at which all the arrays have its values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "ivm/compile/compile.h"
#include "ivm/tree/recursive_cte.h"
#include "ivm/tree/template.h"

/* The positions that are in both of two arrays. */
#define INTERSECTION "(SELECT array_agg(p) FROM unnest(c1) p WHERE p = ANY (c2))"

/* Counts the columns that the user has written. */
static int
count_own_columns(const CommonTableExpr *cte)
{
	return list_length(cte->ctecolnames) - (cte->search_clause != NULL ? 1 : 0) -
		   (cte->cycle_clause != NULL ? 2 : 0);
}

/* Returns the numbers of the columns that CYCLE compares. */
static List *
cycle_columns(const CommonTableExpr *cte)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, cte->ctecolnames)
	{
		if (cte->cycle_clause != NULL &&
			list_member(cte->cycle_clause->cycle_col_list, lfirst(cell)))
			columns = lappend_int(columns, foreach_current_index(cell) + 1);
	}
	return columns;
}

/* Returns the recursive term as the user has written it. */
Query *
search_cycle_own_term(const CommonTableExpr *cte)
{
	Query *outer = recursive_cte_recursive_term((Query *) cte->ctequery)->subquery;
	Query *term = copyObject(tree_only_rte(outer)->subquery);

	term->targetList = list_truncate(term->targetList, count_own_columns(cte));
	return term;
}

/* Can the records be replaced? The isolated query has nulls for the columns that nothing reads. */
bool
search_cycle_can_replace(const Query *isolated)
{
	const CommonTableExpr *cte = linitial(isolated->cteList);
	Query *term = search_cycle_own_term(cte);
	Bitmapset *used = tree_used_columns(term, recursive_cte_working_table(term));
	ListCell *cell;

	foreach(cell, cte->ctecoltypes)
	{
		int i = foreach_current_index(cell);

		if (get_typtype(lfirst_oid(cell)) == TYPTYPE_PSEUDO &&
			(i < count_own_columns(cte) || bms_is_member(i + 1, used) ||
			 IsA(list_nth_node(TargetEntry, isolated->targetList, i)->expr, Var)))
			return false;
	}
	foreach(cell, cycle_columns(cte))
	{
		Oid type = list_nth_oid(cte->ctecoltypes, lfirst_int(cell) - 1);

		if (!OidIsValid(get_array_type(type)) || get_typtype(type) == TYPTYPE_DOMAIN)
			return false;
	}

	/* UNION compares the records too. */
	return castNode(SetOperationStmt, recursive_cte_union(isolated)->setOperations)->all &&
		   !expression_returns_set((Node *) term->targetList);
}

static Node *
substitute_column(Node *node, int depth, void *values)
{
	const Var *var = (Var *) node;

	if (!IsA(node, Var) || (int) var->varlevelsup != depth)
		return NULL;
	node = copyObject(list_nth(values, var->varattno - 1));
	IncrementVarSublevelsUp(node, depth, 0);
	return node;
}

/* Analyzes an SQL expression in which c1, c2 and so on stand for the values. */
static Expr *
make_expression(const char *sql, List *values)
{
	Query *shell =
		template_analyze(psprintf("SELECT %s FROM t1", sql), list_make1(tree_select(NIL, values)));

	return tree_replace(linitial_node(TargetEntry, shell->targetList)->expr, substitute_column,
						values);
}

/* Returns the column of the recursive term's working table that is like this one of the first. */
static Expr *
working_column(const Query *term, const Query *base, AttrNumber column)
{
	return (Expr *) makeVarFromTargetEntry(recursive_cte_working_table(term),
										   list_nth(base->targetList, column - 1));
}

/* Appends the mark and the arrays to both terms, and has a row that closes a cycle lead nowhere. */
static void
add_cycle_columns(const CommonTableExpr *cte, Query *base, Query *term)
{
	const CTECycleClause *cycle = cte->cycle_clause;
	AttrNumber mark = tree_add_target(base, (Expr *) cycle->cycle_mark_default);
	List *appended = NIL;
	Expr *matches = NULL;
	Expr *closes;
	ListCell *cell;

	foreach(cell, cycle_columns(cte))
	{
		Expr *first = list_nth_node(TargetEntry, base->targetList, lfirst_int(cell) - 1)->expr;
		Expr *next = list_nth_node(TargetEntry, term->targetList, lfirst_int(cell) - 1)->expr;
		Expr *path = working_column(
			term, base, tree_add_target(base, make_expression("ARRAY[c1]", list_make1(first))));
		Expr *positions = make_expression("array_positions(c1, c2)", list_make2(path, next));

		appended =
			lappend(appended, make_expression("array_append(c1, c2)", list_make2(path, next)));
		matches = matches == NULL ? positions
								  : make_expression(INTERSECTION, list_make2(matches, positions));
	}
	closes =
		make_expression("CASE WHEN cardinality(c1) > 0 THEN c2 ELSE c3 END",
						list_make3(matches, cycle->cycle_mark_value, cycle->cycle_mark_default));
	tree_add_target(term, closes);
	foreach(cell, appended)
		tree_add_target(term, lfirst(cell));
	tree_add_condition(term, make_opclause(cycle->cycle_mark_neop, BOOLOID, false,
										   working_column(term, base, mark),
										   (Expr *) cycle->cycle_mark_value, InvalidOid,
										   cycle->cycle_mark_collation));
}

/* Appends the columns of SEARCH and CYCLE to the two terms, which have only the user's. */
void
search_cycle_add_columns(const CommonTableExpr *cte, Query *base, Query *term)
{
	Assert(list_length(term->targetList) == count_own_columns(cte));
	if (cte->search_clause != NULL)
	{
		tree_add_target(base, (Expr *) makeBoolConst(false, true));
		tree_add_target(term, (Expr *) makeBoolConst(false, true));
	}
	if (cte->cycle_clause != NULL)
		add_cycle_columns(cte, base, term);
}
