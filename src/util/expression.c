/*
 * expression.c
 *	  What both the planner hook and incremental refresh ask of a query's tree.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "util/expression.h"

/* Strips the binary-compatible casts from the top of an expression. */
Node *
expression_without_relabeling(Node *expression)
{
	while (IsA(expression, RelabelType))
		expression = (Node *) ((RelabelType *) expression)->arg;
	return expression;
}

static bool
is_or_has_parameter(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXTERN;
	return expression_tree_walker(node, is_or_has_parameter, NULL);
}

/*
 * Does the expression have an external parameter, such as $1 or a variable of a
 * function? Subqueries are not searched.
 */
bool
expression_has_parameter(Node *expression)
{
	return is_or_has_parameter(expression, NULL);
}

/*
 * The walker of expression_can_fail(). A leakproof function, such as a widening cast,
 * raises no error for any argument.
 */
static bool
can_fail(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_CoalesceExpr:
		case T_CollateExpr:
		case T_Const:
		case T_FieldSelect:
		case T_List:
		case T_Param:
		case T_RelabelType:
			break;
		case T_ArrayExpr:
			if (((ArrayExpr *) node)->multidims)
				return true;
			break;
		case T_FuncExpr:
			if (!get_func_leakproof(((FuncExpr *) node)->funcid))
				return true;
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, can_fail, NULL);
}

/* Could the expression raise an error? False only if no values of its parameters can make it. */
bool
expression_can_fail(Node *expression)
{
	return can_fail(expression, NULL);
}

/* Returns the conditions that AND joins, at any depth. */
List *
expression_conjuncts(Node *condition)
{
	List *conjuncts = NIL;
	ListCell *cell;

	check_stack_depth();
	if (!is_andclause(condition))
		return condition != NULL ? list_make1(condition) : NIL;
	foreach(cell, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, expression_conjuncts(lfirst(cell)));
	return conjuncts;
}

/* Returns the range table index of the only item in FROM, or 0 if FROM is not a single RTE. */
int
expression_only_entry(const Query *query)
{
	List *from = query->jointree->fromlist;

	if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef))
		return 0;
	return linitial_node(RangeTblRef, from)->rtindex;
}

static bool
note_relations(Node *node, void *argument)
{
	List **rtes = argument;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, note_relations, rtes, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, note_relations, rtes);
	if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
		*rtes = lappend(*rtes, node);
	return false;
}

/* Returns the RTEs that name a relation, at any query level. */
List *
expression_relations(Query *query)
{
	List *rtes = NIL;

	note_relations((Node *) query, &rtes);
	return rtes;
}
