/*
 * aggregate_calls.c
 *	  Tell what a call of an aggregate computes, and from what.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "ivm/operators/aggregate_calls.h"

/* Is the node a call of one of PostgreSQL's own aggregates, without ORDER BY? */
bool
aggregate_is_built_in(const Aggref *aggregate)
{
	return IsA(aggregate, Aggref) && aggregate->aggfnoid < FirstNormalObjectId &&
		   aggregate->aggorder == NIL;
}

/* Is the node a call of the built-in aggregate with this name? */
bool
aggregate_is_named(const Aggref *aggregate, const char *name)
{
	return aggregate_is_built_in(aggregate) &&
		   strcmp(get_func_name(aggregate->aggfnoid), name) == 0;
}

/* Is the node a call of distbucket.exact_sum(), which is trim_scale(sum())? */
bool
aggregate_is_exact_sum(const Aggref *aggregate)
{
	return IsA(aggregate, Aggref) && aggregate->aggorder == NIL &&
		   strcmp(get_func_name(aggregate->aggfnoid), "exact_sum") == 0 &&
		   get_func_namespace(aggregate->aggfnoid) == get_namespace_oid("distbucket", false);
}

bool
aggregate_is_extreme(const Aggref *aggregate)
{
	return aggregate_is_named(aggregate, "min") || aggregate_is_named(aggregate, "max");
}

/* Returns the aggregate's argument, made null where FILTER rejects the row; NULL for count(*). */
Node *
aggregate_value(const Aggref *aggregate)
{
	Expr *value = aggregate->args != NIL ? linitial_node(TargetEntry, aggregate->args)->expr
										 : (Expr *) makeBoolConst(true, false);
	CaseWhen *branch = makeNode(CaseWhen);
	CaseExpr *choice = makeNode(CaseExpr);

	if (aggregate->aggfilter == NULL)
		return aggregate->args != NIL ? (Node *) value : NULL;
	branch->expr = aggregate->aggfilter;
	branch->result = value;
	choice->casetype = exprType((Node *) value);
	choice->casecollid = exprCollation((Node *) value);
	choice->args = list_make1(branch);
	choice->defresult =
		(Expr *) makeNullConst(choice->casetype, exprTypmod((Node *) value), choice->casecollid);
	return (Node *) choice;
}
