/*
 * inline_functions.c
 *	  Replace calls of users' STABLE SQL functions with their bodies.
 *
 * The label says only that a function may read tables, settings or the clock. Its body says
 * whether it does, and is checked and compiled as a part of the query.
 *
 * The planner's own code does the inlining. So a function stays a call, which check_query.c
 * refuses, if it is SECURITY DEFINER, has a SET clause, or may not be executed by the current
 * user. The signature takes in the calls, so that replacing a function is noticed.
 *
 * Locks: the tables and views that the bodies read, in AccessShareLock.
 * User: the table's owner, under the refresh's search path.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ivm/check/bodies.h"
#include "ivm/compile/inline_functions.h"
#include "ivm/compile/signature.h"
#include "ivm/tree/query_utils.h"
#include "query/query_owner.h"

/* These keep functions that call each other from growing the query without bound. */
#define MAX_CALLS_IN_FROM 250
#define MAX_COPIED_NODES 500

static bool
is_users_stable(Oid function, void *context)
{
	return function >= FirstNormalObjectId && func_volatile(function) == PROVOLATILE_STABLE;
}

/* Replaces a set-returning function in FROM with a subquery, in place. */
static bool
inline_in_from(Node *node, int depth, void *argument)
{
	Inlining *inlining = argument;
	RangeTblEntry *rte = (RangeTblEntry *) node;
	PlannerInfo root = {.type = T_PlannerInfo};
	FuncExpr *call;
	HeapTuple function;
	Query *body;

	if (!IsA(node, RangeTblEntry) || rte->rtekind != RTE_FUNCTION ||
		list_length(inlining->calls) >= MAX_CALLS_IN_FROM)
		return false;
	call = (FuncExpr *) linitial_node(RangeTblFunction, rte->functions)->funcexpr;
	if (!IsA(call, FuncExpr) || !is_users_stable(call->funcid, NULL) ||
		(function = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(call->funcid))) == NULL)
		return false;
	call->args = expand_function_arguments(call->args, false, call->funcresulttype, function);
	root.glob = makeNode(PlannerGlobal);
	if ((body = inline_set_returning_function(&root, rte)) == NULL)
		return false;
	inlining->calls = lappend(inlining->calls, call);
	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = body;
	rte->functions = NIL;

	/* Refreshes are ordered and locked by pg_depend, which knows nothing of a quoted body. */
	tree_search(body, inline_in_from, inlining);
	if (heap_attisnull(function, Anum_pg_proc_prosqlbody, NULL) && tree_reads_tables(body))
		inlining->unsupported_reason =
			psprintf("the query uses %s(), which reads a table from a body in quotes; write the "
					 "body as BEGIN ATOMIC ... END, to have the table's changes followed",
					 get_func_name(call->funcid));
	return inlining->unsupported_reason != NULL;
}

static List **
arguments_of(Node *call)
{
	return IsA(call, FuncExpr) ? &((FuncExpr *) call)->args : &((OpExpr *) call)->args;
}

/*
 * Replaces the call's arguments with parameters, and returns them. The planner would simplify
 * the arguments, which then might no longer match the query's GROUP BY.
 */
static List *
take_arguments(Node *call)
{
	List *arguments = NIL;
	ListCell *cell;

	foreach(cell, *arguments_of(call))
	{
		Node **value = IsA(lfirst(cell), NamedArgExpr)
						   ? (Node **) &lfirst_node(NamedArgExpr, cell)->arg
						   : (Node **) &lfirst(cell);
		Param *parameter = makeNode(Param);

		arguments = lappend(arguments, *value);
		parameter->paramkind = PARAM_EXTERN;
		parameter->paramid = list_length(arguments);
		parameter->paramtype = exprType(*value);
		parameter->paramtypmod = exprTypmod(*value);
		parameter->paramcollid = exprCollation(*value);
		parameter->location = -1;
		*value = (Node *) parameter;
	}
	return arguments;
}

static Node *
put_argument(Node *node, int depth, void *arguments)
{
	return IsA(node, Param) ? copyObjectImpl(list_nth(arguments, ((Param *) node)->paramid - 1))
							: NULL;
}

/* What decides whether an argument can be put into a body. */
typedef struct ExpressionTraits
{
	int nodes;
	List *parameters;	/* their numbers, once for each use */
	bool has_case_test; /* which would take its value from the nearest CASE around it */
	bool affects_query; /* by being there, even if its value is unused */
} ExpressionTraits;

static bool
note_traits(Node *node, int depth, void *argument)
{
	ExpressionTraits *traits = argument;

	traits->nodes++;
	if (IsA(node, Param))
		traits->parameters = lappend_int(traits->parameters, ((Param *) node)->paramid);
	traits->has_case_test |= IsA(node, CaseTestExpr);
	traits->affects_query |= IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, SubLink);
	return false;
}

/* Does the body with the arguments in place mean the same as the call, and stay small? */
static bool
can_take_arguments(Node *body, List *arguments)
{
	ExpressionTraits outer = {0};
	ListCell *argument;
	ListCell *cell;

	tree_search(body, note_traits, &outer);
	foreach(argument, arguments)
	{
		ExpressionTraits inner = {0};
		int uses = 0;

		tree_search(lfirst(argument), note_traits, &inner);
		foreach(cell, outer.parameters)
			uses += lfirst_int(cell) == foreach_current_index(argument) + 1;
		if ((uses == 0 && inner.affects_query) || (uses > 1 && inner.nodes > MAX_COPIED_NODES) ||
			(inner.has_case_test && outer.has_case_test))
			return false;
	}
	return !expression_returns_set((Node *) arguments);
}

static bool
calls_users_stable(Node *node, int depth, void *argument)
{
	return check_functions_in_node(node, is_users_stable, NULL);
}

/* Returns the body for a call of a scalar function, or of an operator's; or NULL. */
static Node *
inline_in_expression(Node *node, int depth, void *argument)
{
	Inlining *inlining = argument;
	List *arguments;
	Node *call;
	Node *body;

	if (!(IsA(node, FuncExpr) || IsA(node, OpExpr)) || !calls_users_stable(node, depth, NULL))
		return NULL;
	call = copyObject(node);
	arguments = take_arguments(call);
	body = eval_const_expressions(NULL, call);
	if (tree_search(body, calls_users_stable, NULL))
		return NULL;
	arguments = tree_replace(arguments, inline_in_expression, inlining);
	if (!can_take_arguments(body, arguments))
		return node;
	inlining->calls = lappend(inlining->calls, call);
	return tree_replace(body, put_argument, arguments);
}

/* Inlines what can be, at every level of a rewritten query, in place. */
Inlining
inline_functions(Query *query)
{
	ErrorContextCallback callback = {error_context_stack, query_owner_hint_at_path, NULL};
	Inlining inlining = {NIL, NULL};

	if (!tree_search(query, calls_users_stable, NULL))
		return inlining;
	error_context_stack = &callback;
	tree_search(query, inline_in_from, &inlining);
	*query = *(Query *) tree_replace(query, inline_in_expression, &inlining);
	error_context_stack = callback.previous;
	return inlining;
}

/*
 * Makes the circuit of the inlined query answer for the calls too. Inlining has computed the
 * immutable functions that a body calls with constants, so the query no longer shows those.
 */
void
inline_functions_account(Circuit *circuit, Inlining inlining)
{
	const char *reason = inlining.unsupported_reason;

	if (inlining.calls == NIL)
		return;
	if (reason == NULL)
		reason = bodies_unsupported_reason(tree_select(NIL, inlining.calls));
	if (reason != NULL)
		circuit_refuse(circuit, reason);
	if (circuit->unsupported_reason == NULL)
		signature_add_calls(circuit, inlining.calls);
}
