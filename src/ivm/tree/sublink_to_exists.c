/*
 * sublink_to_exists.c
 *	  Rewrite IN, ANY and ALL over a subquery as EXISTS.
 *
 * That puts the comparison inside the subquery. There it shows which outer rows
 * a changed inner row can matter to, and it can use an index.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "ivm/tree/normalize.h"
#include "ivm/tree/query_utils.h"

static Node *
read_subquery_column(Node *node, int depth, void *argument)
{
	const Param *param = (Param *) node;

	/* The parameters in a nested comparison are its own. */
	if (IsA(node, SubLink))
		return node;
	if (!IsA(node, Param) || param->paramkind != PARAM_SUBLINK)
		return NULL;
	return (Node *) makeVar(1, (AttrNumber) param->paramid, param->paramtype, param->paramtypmod,
							param->paramcollid, 0);
}

/* Does the sublink's subquery have a row that passes the test? */
static Expr *
exists(const SubLink *sublink, Expr *test)
{
	Query *rows = copyObject((Query *) sublink->subselect);
	Query *query = tree_select(list_make1(tree_subquery(rows)), NIL);
	SubLink *result = makeNode(SubLink);

	IncrementVarSublevelsUp((Node *) rows, 1, 1);
	test = copyObject(test);
	IncrementVarSublevelsUp((Node *) test, 1, 0);
	query->jointree->quals = tree_replace(test, read_subquery_column, NULL);
	result->subLinkType = EXISTS_SUBLINK;
	result->subselect = (Node *) query;
	result->location = -1;
	return (Expr *) result;
}

/* Returns the ways in which the test can be null for some row. A B-tree operator has only two. */
static List *
ways_to_be_null(const SubLink *sublink, Expr *test)
{
	const OpExpr *comparison = (OpExpr *) test;
	Expr *outer_is_null;

	if (!IsA(test, OpExpr) || !op_strict(comparison->opno) ||
		!compat_is_btree_operator(comparison->opno))
		return list_make1(exists(sublink, tree_is_null(test)));
	outer_is_null = tree_is_null(copyObject(linitial(comparison->args)));
	return list_make2(make_andclause(list_make2(outer_is_null, exists(sublink, NULL))),
					  exists(sublink, tree_is_null(lsecond(comparison->args))));
}

static bool
is_comparison(const Node *node)
{
	const SubLink *sublink = (const SubLink *) node;

	return IsA(node, SubLink) &&
		   (sublink->subLinkType == ANY_SUBLINK || sublink->subLinkType == ALL_SUBLINK) &&
		   tree_reads_tables(sublink->subselect) && !contain_windowfuncs(sublink->testexpr) &&
		   !expression_returns_set(sublink->testexpr);
}

static Node *rewrite_comparison(Node *node, int depth, void *argument);

/* Rewrites one comparison. As a condition, the result may be false where the comparison is null. */
static Expr *
comparison_as_exists(const SubLink *sublink, bool negated, bool is_condition)
{
	bool all = sublink->subLinkType == ALL_SUBLINK;
	Expr *test = tree_replace(sublink->testexpr, rewrite_comparison, NULL);
	Expr *found;
	List *nulls;
	ListCell *cell;

	/* ALL is true unless the opposite test passes for some row, or is null. */
	if (all)
		test = (Expr *) negate_clause((Node *) test);
	negated = negated != all;
	found = exists(sublink, test);
	if (is_condition && !negated)
		return found;

	nulls = ways_to_be_null(sublink, test);
	if (is_condition)
	{
		foreach(cell, nulls)
			lfirst(cell) = make_notclause(lfirst(cell));
		return make_andclause(lcons(make_notclause(found), nulls));
	}
	found = make_orclause(list_make2(
		found,
		make_andclause(list_make2(list_length(nulls) > 1 ? make_orclause(nulls) : linitial(nulls),
								  makeBoolConst(false, true)))));
	return negated ? make_notclause(found) : found;
}

static Node *
rewrite_comparison(Node *node, int depth, void *argument)
{
	if (depth > 0)
		return node;
	if (IsA(node, FromExpr) || IsA(node, JoinExpr))
	{
		Node **condition =
			IsA(node, FromExpr) ? &((FromExpr *) node)->quals : &((JoinExpr *) node)->quals;
		List *conjuncts = expression_conjuncts(*condition);
		ListCell *cell;

		foreach(cell, conjuncts)
		{
			bool negated = is_notclause(lfirst(cell));
			Node *inner = negated ? (Node *) get_notclausearg(lfirst(cell)) : lfirst(cell);

			if (is_comparison(inner))
				lfirst(cell) = comparison_as_exists((SubLink *) inner, negated, true);
		}
		*condition = conjuncts != NIL ? (Node *) make_ands_explicit(conjuncts) : NULL;
	}
	return is_comparison(node) ? (Node *) comparison_as_exists((SubLink *) node, false, false)
							   : NULL;
}

/* Rewrites the query's comparisons in place, at its own query level. */
void
normalize_comparisons(Query *query)
{
	*query = *(Query *) tree_replace(query, rewrite_comparison, NULL);
}
