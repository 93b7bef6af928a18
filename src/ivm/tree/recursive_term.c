/*
 * recursive_term.c
 *	  Make a recursive term an inner join of its working table with one subquery.
 *
 *	  FROM r JOIN e ON e.src = r.id LEFT JOIN l ON l.id = e.dst WHERE NOT EXISTS (... e.dst ...)
 *
 * becomes
 *
 *	  FROM r, (SELECT ... FROM e LEFT JOIN l ON ... WHERE NOT EXISTS (...)) s WHERE s.src = r.id
 *
 * The parser never lets the working table be on the nullable side of an outer join, so the
 * conditions of the inner joins around it can be applied last.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"

#include "ivm/tree/query_utils.h"
#include "ivm/tree/recursive_cte.h"
#include "ivm/tree/recursive_term.h"

typedef struct TermSplit
{
	int working_table;
	List *conditions; /* on the working table */
	Lowering lowering;
	bool failed;
} TermSplit;

/* Takes the conditions on the working table, and returns the others. */
static Node *
take_conditions(TermSplit *split, Node *conditions)
{
	List *others = NIL;
	ListCell *cell;

	foreach(cell, expression_conjuncts(conditions))
	{
		if (bms_is_member(split->working_table, tree_varnos(lfirst(cell))))
			split->conditions = lappend(split->conditions, lfirst(cell));
		else
			others = lappend(others, lfirst(cell));
	}
	return others != NIL ? (Node *) make_ands_explicit(others) : NULL;
}

/* Returns a part of FROM without the working table, or NULL if that is all of it. */
static Node *
remove_working_table(TermSplit *split, Node *from)
{
	JoinExpr *join = (JoinExpr *) from;
	List *rest = NIL;
	ListCell *cell;

	check_stack_depth();
	if (!bms_is_member(split->working_table, tree_rtindexes(from)))
		return from;
	if (IsA(from, RangeTblRef))
		return NULL;
	if (IsA(from, JoinExpr) && join->jointype != JOIN_INNER)
	{
		join->larg = remove_working_table(split, join->larg);
		join->rarg = remove_working_table(split, join->rarg);
		split->failed |= join->larg == NULL || join->rarg == NULL;
		return split->failed ? NULL : from;
	}
	if (IsA(from, JoinExpr))
		from = (Node *) makeFromExpr(list_make2(join->larg, join->rarg), join->quals);
	foreach(cell, ((FromExpr *) from)->fromlist)
		rest = lappend(rest, remove_working_table(split, lfirst(cell)));
	rest = list_delete_ptr(rest, NULL);
	split->failed |= rest == NIL;
	return (Node *) makeFromExpr(rest, take_conditions(split, ((FromExpr *) from)->quals));
}

/* Is a part of FROM built on one RTE? Two might be joined only through the working table. */
static bool
has_one_mandatory_rte(const Node *from)
{
	const JoinExpr *join = (const JoinExpr *) from;

	check_stack_depth();
	if (IsA(from, FromExpr))
		return list_length(((const FromExpr *) from)->fromlist) == 1 &&
			   has_one_mandatory_rte(linitial(((const FromExpr *) from)->fromlist));
	if (IsA(from, JoinExpr))
		return (join->jointype == JOIN_LEFT && has_one_mandatory_rte(join->larg)) ||
			   (join->jointype == JOIN_RIGHT && has_one_mandatory_rte(join->rarg));
	return true;
}

static Node *
read_split_column(Node *node, int depth, void *argument)
{
	TermSplit *split = argument;
	const Var *var = (Var *) node;

	if (!IsA(node, Var) || (int) var->varlevelsup != depth)
		return NULL;
	if (var->varno != split->working_table)
		return (Node *) tree_lower(&split->lowering, node, depth);
	return (Node *) makeVar(1, var->varattno, var->vartype, var->vartypmod, var->varcollid, depth);
}

/*
 * Returns the term with the working table as RTE 1 and a subquery as RTE 2, or NULL if an outer
 * join or a subquery depends on the working table, or the select list has a subquery. The term
 * must have only FROM, WHERE and targets.
 */
Query *
recursive_term_split(const Query *term)
{
	Query *rest = copyObject(unconstify(Query *, term));
	TermSplit split = {.working_table = recursive_cte_working_table(term), .lowering = {2, NIL}};
	RangeTblEntry *working_table = rt_fetch(split.working_table, rest->rtable);
	List *targets = rest->targetList;
	Bitmapset *used;
	Query *join;

	rest->targetList = NIL;
	rest->jointree = (FromExpr *) remove_working_table(&split, (Node *) rest->jointree);
	if (split.failed || !has_one_mandatory_rte((Node *) rest->jointree) ||
		tree_used_columns(rest, split.working_table) != NULL ||
		tree_reads_tables(list_make2(targets, split.conditions)))
		return NULL;
	used = tree_rtindexes((Node *) rest->jointree);
	for (int index = 1; index <= list_length(rest->rtable); index++)
	{
		if (!bms_is_member(index, used))
			lfirst(list_nth_cell(rest->rtable, index - 1)) = tree_blank();
	}

	targets = tree_replace(targets, read_split_column, &split);
	split.conditions = tree_replace(split.conditions, read_split_column, &split);
	rest->targetList = tree_select(NIL, split.lowering.expressions)->targetList;
	join = tree_select(list_make2(working_table, tree_subquery(rest)), NIL);
	join->targetList = targets;
	if (split.conditions != NIL)
		tree_add_condition(join, make_ands_explicit(split.conditions));
	return join;
}
