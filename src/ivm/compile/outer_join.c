/*
 * outer_join.c
 *	  Compile a query with one outer join as its matched rows and its unmatched ones.
 *
 * The matched rows are an inner join, whose changes pass through with nothing
 * stored. The others are an anti join, so finding out whether a row is one of them
 * stops at its first match. The price is that no lookup can reach through their
 * union to the indexes of the sources, so this suits only a reader that makes none.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "ivm/circuit/affected_keys.h"
#include "ivm/compile/compile.h"
#include "ivm/operators/operators.h"

static bool
note_outer_join(Node *node, int depth, void *argument)
{
	List **joins = argument;

	if (depth == 0 && IsA(node, JoinExpr) && ((JoinExpr *) node)->jointype != JOIN_INNER)
		*joins = lappend(*joins, node);
	return false;
}

/* Returns the query's outer join, if it has just one and that preserves only one side. */
static JoinExpr *
only_outer_join(const Query *query)
{
	List *joins = NIL;

	tree_search(query->jointree, note_outer_join, &joins);
	if (list_length(joins) != 1 || linitial_node(JoinExpr, joins)->jointype == JOIN_FULL)
		return NULL;
	return linitial(joins);
}

/*
 * Returns a column of the join's nullable side that is null in no matched row; NULL if none
 * is known.
 */
static Var *
find_witness(const JoinExpr *join)
{
	Bitmapset *nullable = tree_rtindexes(join->jointype == JOIN_LEFT ? join->rarg : join->larg);
	ListCell *condition;
	ListCell *cell;

	foreach(condition, expression_conjuncts(join->quals))
	{
		const OpExpr *test = lfirst(condition);

		if (!IsA(test, OpExpr) || !op_strict(test->opno))
			continue;
		foreach(cell, test->args)
		{
			Var *column = (Var *) expression_without_relabeling(lfirst(cell));

			if (IsA(column, Var) && column->varlevelsup == 0 &&
				bms_is_member(column->varno, nullable))
				return column;
		}
	}
	return NULL;
}

static Node *
make_not_nullable(Node *node, int depth, void *argument)
{
	Var *column;

	if (!IsA(node, Var) || (int) ((Var *) node)->varlevelsup != depth)
		return NULL;
	column = copyObject((Var *) node);
	compat_set_nulling(column, NULL);
	return (Node *) column;
}

static Query *
matched_rows(Query *query)
{
	Query *matched = tree_replace(copyObject(query), make_not_nullable, NULL);
	JoinExpr *join = only_outer_join(matched);

	join->jointype = rt_fetch(join->rtindex, matched->rtable)->jointype = JOIN_INNER;
	return matched;
}

/* Returns the rows without a match, in the form that the planner takes for an anti join. */
static Query *
unmatched_rows(Query *query)
{
	Query *unmatched = copyObject(query);
	const JoinExpr *join = only_outer_join(unmatched);
	Var *witness = copyObject(find_witness(join));

	compat_set_nulling(witness, bms_make_singleton(join->rtindex));
	tree_add_condition(unmatched, tree_is_null((Expr *) witness));
	return unmatched;
}

/* Is that one join all that keeps the bound query from being linear? */
bool
outer_join_can_split(Query *query)
{
	const JoinExpr *join = only_outer_join(query);

	return join != NULL && find_witness(join) != NULL && !affected_keys_is_linear(query) &&
		   affected_keys_is_linear(matched_rows(query));
}

/* Compiles a query that outer_join_can_split() accepts, as the union of its two parts. */
Operator *
outer_join_compile(Circuit *circuit, Query *query)
{
	Operator *matched = compile_rows(circuit, matched_rows(query));
	Operator *unmatched = compile_rows(circuit, unmatched_rows(query));

	matched->feeds_aggregate = true;
	return op_union_all_create(circuit, matched, unmatched, list_length(query->targetList));
}
