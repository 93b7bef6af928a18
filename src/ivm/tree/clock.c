/*
 * clock.c
 *	  Make the clock a parameter of a query, and evaluate its expressions at a given time.
 *
 * now(), CURRENT_DATE and their kin all become expressions of $1, a timestamptz. A *bound* is an
 * expression of $1 and constants, such as date_trunc('day', $1) - interval '7 days'. Its value
 * depends on TimeZone, which the caller has pinned.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "ivm/tree/clock.h"
#include "ivm/tree/query_utils.h"
#include "settings.h"

/* Returns what a refresh takes for now() at a time: that time, unless a test has set another. */
TimestampTz
clock_reading(TimestampTz time)
{
	if (settings_debug_clock[0] == '\0')
		return time;
	return DatumGetTimestampTz(
		DirectFunctionCall3(timestamptz_in, CStringGetDatum(settings_debug_clock),
							ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

/* Is the node now(), CURRENT_DATE, LOCALTIMESTAMP or the like? */
bool
clock_is_named(const Node *node)
{
	Oid function = IsA(node, FuncExpr) ? ((const FuncExpr *) node)->funcid : InvalidOid;

	if (IsA(node, SQLValueFunction))
		return TypeCategory(exprType(node)) == TYPCATEGORY_DATETIME;
	return function == F_NOW || function == F_TRANSACTION_TIMESTAMP ||
		   function == F_STATEMENT_TIMESTAMP;
}

static Node *
make_parameter(ClockReading reading)
{
	Param *clock = makeNode(Param);

	clock->paramkind = PARAM_EXTERN;
	clock->paramid = reading;
	clock->paramtype = TIMESTAMPTZOID;
	clock->paramtypmod = -1;
	clock->location = -1;
	return (Node *) clock;
}

static bool
is_clock(Node *node, int depth, void *argument)
{
	return IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN;
}

static Node *
parameterize_node(Node *node, int depth, void *argument)
{
	if (depth > 0)
		return node;
	if (clock_is_named(node))
		return coerce_to_target_type(NULL, make_parameter(CLOCK_PRESENT), TIMESTAMPTZOID,
									 exprType(node), exprTypmod(node), COERCION_EXPLICIT,
									 COERCE_EXPLICIT_CAST, -1);
	return NULL;
}

/* Returns the expression with $1 for the clock, but for its subqueries. */
void *
clock_parameterize(void *expression)
{
	return tree_replace(expression, parameterize_node, NULL);
}

/* Parameterizes the conditions in an aggregate's arguments. */
static Node *
parameterize_test(Node *node, int depth, void *argument)
{
	if (depth > 0)
		return node;
	if (IsA(node, CaseWhen))
		((CaseWhen *) node)->expr = clock_parameterize(((CaseWhen *) node)->expr);
	return IsA(node, OpExpr) && exprType(node) == BOOLOID ? clock_parameterize(node) : NULL;
}

static bool
parameterize_clauses(Node *node, int depth, void *argument)
{
	if (IsA(node, Query))
		((Query *) node)->havingQual = clock_parameterize(((Query *) node)->havingQual);
	else if (IsA(node, FromExpr))
		((FromExpr *) node)->quals = clock_parameterize(((FromExpr *) node)->quals);
	else if (IsA(node, JoinExpr))
		((JoinExpr *) node)->quals = clock_parameterize(((JoinExpr *) node)->quals);
	else if (IsA(node, Aggref))
	{
		Aggref *call = (Aggref *) node;

		call->aggfilter = clock_parameterize(call->aggfilter);
		call->args = tree_replace(call->args, parameterize_test, NULL);
	}
	else if (IsA(node, WindowFunc))
	{
		WindowFunc *call = (WindowFunc *) node;

		call->aggfilter = clock_parameterize(call->aggfilter);
		call->args = tree_replace(call->args, parameterize_test, NULL);
	}
	return false;
}

static bool
names_clock(Node *node, int depth, void *argument)
{
	return clock_is_named(node);
}

/*
 * Puts $1 for the clock in WHERE, ON and HAVING, and in the conditions inside aggregates, in
 * place and at every query level. Anywhere else it would change each row at each refresh.
 */
void
clock_parameterize_conditions(Query *query)
{
	if (tree_search(query, names_clock, NULL))
		tree_search(query, parameterize_clauses, NULL);
}

/* Does a parameterized query or expression read the clock? */
bool
clock_is_read(void *node)
{
	return tree_search(node, is_clock, NULL);
}

/* Does the node have a value that comes from outside it, other than the clock? */
static bool
needs_context(Node *node, void *has_case_value)
{
	if (node == NULL)
		return false;
	if (IsA(node, CaseTestExpr))
		return has_case_value == NULL;
	if (IsA(node, Param))
		return !is_clock(node, 0, NULL);
	if (IsA(node, Var) || IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, GroupingFunc) ||
		IsA(node, SubLink))
		return true;
	if (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg != NULL)
		return needs_context((Node *) ((CaseExpr *) node)->arg, has_case_value) ||
			   expression_tree_walker(node, needs_context, node);
	return expression_tree_walker(node, needs_context, has_case_value);
}

/* Is the node a bound? Of the kinds of expression that are not listed, the parts are bounds. */
bool
clock_is_bound(Node *node)
{
	switch (nodeTag(node))
	{
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CoalesceExpr:
		case T_CoerceViaIO:
		case T_FuncExpr:
		case T_MinMaxExpr:
		case T_NullIfExpr:
		case T_OpExpr:
		case T_Param:
		case T_RelabelType:
		case T_ScalarArrayOpExpr:
			return !needs_context(node, NULL) && clock_is_read(node) &&
				   !expression_returns_set(node) && get_typtype(exprType(node)) != TYPTYPE_PSEUDO;
		default:
			return false;
	}
}

static Node *
replace_clock(Node *node, int depth, void *value)
{
	return is_clock(node, depth, NULL) ? copyObject((Node *) value) : NULL;
}

/* Returns a copy of the tree that reads the clock of the previous refresh. */
void *
clock_as_previous(void *node)
{
	return tree_replace(node, replace_clock, make_parameter(CLOCK_PREVIOUS));
}

/* Returns a copy of the tree with a constant for the clock. */
void *
clock_fix(void *node, TimestampTz clock)
{
	return tree_replace(node, replace_clock,
						makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(TimestampTz),
								  TimestampTzGetDatum(clock), false, FLOAT8PASSBYVAL));
}

/* Returns the value of a bound at a time. */
Const *
clock_evaluate(Expr *bound, TimestampTz clock)
{
	Node *type = (Node *) bound;

	return castNode(Const, evaluate_expr(expression_planner(clock_fix(bound, clock)),
										 exprType(type), exprTypmod(type), exprCollation(type)));
}

/* Returns the values with which to run a plan that reads the clock. */
ParamListInfo
clock_parameters(TimestampTz present, TimestampTz previous)
{
	ParamListInfo list = makeParamList(CLOCK_PREVIOUS);

	list->params[CLOCK_PRESENT - 1] =
		(ParamExternData){.value = TimestampTzGetDatum(present), .ptype = TIMESTAMPTZOID};
	list->params[CLOCK_PREVIOUS - 1] =
		(ParamExternData){.value = TimestampTzGetDatum(previous), .ptype = TIMESTAMPTZOID};
	return list;
}
