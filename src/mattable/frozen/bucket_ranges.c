/*
 * bucket_ranges.c
 *	  Let a query for some of a table's rows read only their share of the sources.
 *
 * PostgreSQL pushes "day = '2030-01-05'" below GROUP BY, where it becomes
 * "date_trunc('day', at) = '2030-01-05'". No index on "at" serves that, and no partition is pruned
 * by it. So the range of "at" that it implies is added there. That changes only the plan.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "ivm/circuit/range_lookup.h"
#include "ivm/tree/time_range.h"
#include "mattable/frozen/bucket_ranges.h"

static Expr *implied_range(Expr *condition);

/* Returns the range that a comparison with a time bucket implies, or NULL. */
static Expr *
range_of_comparison(OpExpr *test)
{
	BoundComparison comparison;
	BoolExpr *ends;
	Expr *bound;

	if (get_oprrest(test->opno) == F_NEQSEL || !range_lookup_parse((Expr *) test, &comparison) ||
		time_range_argument(comparison.value) == NULL ||
		!IsA(time_range_column(comparison.value), Var) || !time_range_has_type(comparison.bound))
		return NULL;
	bound = comparison.bound;
	if (comparison.strategy == BTLessStrategyNumber)
		bound = time_range_shift(bound, -1);
	else if (comparison.strategy == BTGreaterStrategyNumber)
		bound = time_range_shift(bound, 1);
	ends = castNode(BoolExpr, time_range_condition(comparison.value, (TimeRange){bound, bound}));
	if (comparison.strategy == BTEqualStrategyNumber)
		return (Expr *) ends;
	return comparison.strategy > BTEqualStrategyNumber ? linitial(ends->args) : lsecond(ends->args);
}

/* Returns the range that an AND or an OR of the conditions implies, or NULL. */
static Expr *
range_of_list(BoolExprType kind, const List *conditions)
{
	List *ranges = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		Expr *range = implied_range(lfirst(cell));

		if (range != NULL)
			ranges = lappend(ranges, range);
		else if (kind == OR_EXPR)
			return NULL;
	}
	if (list_length(ranges) <= 1)
		return ranges != NIL ? linitial(ranges) : NULL;
	return makeBoolExpr(kind, ranges, -1);
}

/* Returns the range that "bucket IN (values)" implies, or NULL. */
static Expr *
range_of_values(const ScalarArrayOpExpr *test)
{
	const ArrayExpr *values = lsecond(test->args);
	List *comparisons = NIL;
	ListCell *cell;

	if (!test->useOr || !IsA(values, ArrayExpr) || values->multidims)
		return NULL;
	foreach(cell, values->elements)
		comparisons =
			lappend(comparisons, make_opclause(test->opno, BOOLOID, false, linitial(test->args),
											   lfirst(cell), InvalidOid, test->inputcollid));
	return range_of_list(OR_EXPR, comparisons);
}

/*
 * Returns a condition on plain columns that holds wherever the given one does, or NULL. If there
 * is one, the given condition rejects the nulls of an outer join.
 */
static Expr *
implied_range(Expr *condition)
{
	check_stack_depth();
	if (is_andclause(condition) || is_orclause(condition))
		return range_of_list(((BoolExpr *) condition)->boolop, ((BoolExpr *) condition)->args);
	if (IsA(condition, ScalarArrayOpExpr))
		return range_of_values((ScalarArrayOpExpr *) condition);
	return IsA(condition, OpExpr) ? range_of_comparison((OpExpr *) condition) : NULL;
}

/* Would leaving out some of the query's input leave the rows from the rest as they are? */
static bool
commutes_with_filter(const Query *query)
{
	return query->limitCount == NULL && query->limitOffset == NULL && !query->hasWindowFuncs &&
		   !query->hasDistinctOn && !query->hasTargetSRFs && query->groupingSets == NIL;
}

typedef struct TargetSubstitution
{
	const List *targets;
	bool failed;
} TargetSubstitution;

static Node *
substitute_target(Node *node, int depth, void *argument)
{
	TargetSubstitution *substitution = argument;
	Node *target;

	if (!IsA(node, Var))
		return NULL;
	if (((Var *) node)->varattno <= 0)
	{
		substitution->failed = true;
		return node;
	}
	target =
		(Node *) list_nth_node(TargetEntry, substitution->targets, ((Var *) node)->varattno - 1)
			->expr;
	substitution->failed |= exprType(target) != exprType(node) || checkExprHasSubLink(target) ||
							contain_aggs_of_level(target, 0) || contain_volatile_functions(target);
	return copyObject(target);
}

static void push_into_from(Query *query, Expr *condition);

/* Adds the ranges that a condition on the RTE's columns implies inside it. */
static void
push_into_subquery(const RangeTblEntry *rte, Expr *condition)
{
	Query *query = rte->subquery;
	TargetSubstitution substitution = {0};
	Query flat;
	Expr *range;
	ListCell *cell;

	check_stack_depth();
	if (rte->rtekind != RTE_SUBQUERY || rte->lateral || rte->security_barrier ||
		!commutes_with_filter(query))
		return;
	if (query->setOperations != NULL)
	{
		foreach(cell, query->rtable)
			push_into_subquery(lfirst(cell), condition);
		return;
	}
	flat = *query;
	compat_flatten_groups(&flat);
	substitution.targets = flat.targetList;
	condition = tree_replace(condition, substitute_target, &substitution);
	if (substitution.failed)
		return;
	range = implied_range(condition);
	if (range != NULL)
		tree_add_condition(query, range);
	else
		push_into_from(query, condition);
}

/* Follows a condition on the query's FROM clause, if it concerns one item of that. */
static void
push_into_from(Query *query, Expr *condition)
{
	int rtindex;

	if (bms_get_singleton_member(tree_varnos(condition), &rtindex))
		push_into_subquery(rt_fetch(rtindex, query->rtable), condition);
}

/* Adds to the subqueries of a rewritten query the ranges that its WHERE clause implies. */
void
bucket_ranges_add(Query *query)
{
	ListCell *cell;

	foreach(cell, expression_conjuncts(query->jointree->quals))
	{
		if (!checkExprHasSubLink(lfirst(cell)))
			push_into_from(query, lfirst(cell));
	}
}
