/*
 * range_lookup.c
 *	  Add a range on a column to a query that looks for a time bucket, or for the rows that
 *	  cross a bound.
 *
 * The range is implied by the query's other conditions, so it changes only the plan. A bucket may
 * be computed by an operator further down, which does not pass its column on. That operator is
 * then written out in the query, with one more target.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/typcache.h"

#include "ivm/circuit/range_lookup.h"
#include "ivm/tree/clock.h"
#include "ivm/tree/time_range.h"

static Expr **
innermost_argument(Expr **expression)
{
	while (time_range_argument(*expression) != NULL)
		expression = time_range_argument(*expression);
	return expression;
}

/* Returns a copy of the RTE's query, if that only joins, filters and projects. Otherwise NULL. */
static Query *
plain_definition(const Circuit *circuit, const RangeTblEntry *rte)
{
	const Operator *op = circuit_resolve(circuit, rte);
	Query *query = rte->rtekind == RTE_SUBQUERY && !rte->lateral ? rte->subquery : NULL;

	if (op != NULL && op->routine->storage == STORAGE_NONE && op->shell == NULL)
		return circuit_definition(op, op->inputs);
	if (query == NULL || query->hasAggs || query->groupClause != NIL || query->havingQual != NULL ||
		query->distinctClause != NIL || query->sortClause != NIL || query->windowClause != NIL ||
		query->setOperations != NULL)
		return NULL;
	return copyObject(query);
}

/* Returns the expression, written over the column that its time bucket is computed from. */
static Expr *
expose_column(const Circuit *circuit, Query *query, Expr *expression)
{
	Expr *result = copyObject(expression);
	Expr **place = innermost_argument(&result);
	Var *column = (Var *) *place;
	Query *below;
	Expr *bucket;
	Expr **argument;

	check_stack_depth();
	if (!IsA(column, Var) || column->varlevelsup > 0 || !time_range_has_type(*place) ||
		(below = plain_definition(circuit, rt_fetch(column->varno, query->rtable))) == NULL)
		return result;
	bucket = expose_column(
		circuit, below, list_nth_node(TargetEntry, below->targetList, column->varattno - 1)->expr);
	argument = innermost_argument(&bucket);
	if (argument == &bucket || !IsA(*argument, Var))
		return result;

	column->varattno = tree_add_target(below, *argument);
	column->vartype = ((Var *) *argument)->vartype;
	column->vartypmod = ((Var *) *argument)->vartypmod;
	*rt_fetch(column->varno, query->rtable) = *tree_subquery(below);
	*argument = (Expr *) column;
	*place = bucket;
	return result;
}

/*
 * Helps a query that has the condition "key = value", if the key is a time bucket. Without a
 * value, the condition is "key IS NULL".
 */
void
range_lookup_add_bucket(const Circuit *circuit, Query *query, Expr *key, Expr *value)
{
	if (!time_range_has_type(key))
		return;
	key = expose_column(circuit, query, key);
	if (time_range_argument(key) != NULL)
		tree_add_condition(query, value != NULL
									  ? time_range_condition(key, (TimeRange){value, value})
									  : tree_is_null(time_range_column(key)));
}

/* Returns the operator's strategy in the default B-tree family of a type, or InvalidStrategy. */
static int
strategy_of(Oid operator, Oid type)
{
	Oid family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	if (get_op_opfamily_strategy(get_negator(operator), family) == BTEqualStrategyNumber)
		return BTEqualStrategyNumber;
	return get_op_opfamily_strategy(operator, family);
}

static void
commute(BoundComparison *comparison)
{
	*comparison = (BoundComparison){
		comparison->bound, BTCommuteStrategyNumber(comparison->strategy), comparison->value};
}

/* Rewrites "a - b < length" as "a < b + length", with the length on the side of the clock. */
static void
move_length(BoundComparison *comparison)
{
	const OpExpr *difference = (OpExpr *) comparison->value;
	Oid function = IsA(difference, OpExpr) ? get_opcode(difference->opno) : InvalidOid;
	int64 length = time_range_units((Const *) comparison->bound);

	if (length == PG_INT64_MAX ||
		(function != F_TIMESTAMPTZ_MI && function != F_TIMESTAMP_MI && function != F_DATE_MI))
		return;
	comparison->value = linitial(difference->args);
	comparison->bound = lsecond(difference->args);
	if (clock_is_read(comparison->value))
		comparison->value = time_range_shift(comparison->value, -length);
	else
		comparison->bound = time_range_shift(comparison->bound, length);
}

/*
 * Casts the sides to one type, as a comparison of two kinds of time does. Local times do not
 * sort as their instants do, so a range of the one is not a range of the other.
 */
static void
unify_types(BoundComparison *comparison)
{
	Oid left = exprType((Node *) comparison->value);
	Oid right = exprType((Node *) comparison->bound);
	Oid common = left == TIMESTAMPTZOID || right == TIMESTAMPTZOID ? TIMESTAMPTZOID : TIMESTAMPOID;

	if (left == right || !time_range_has_type(comparison->value) ||
		!time_range_has_type(comparison->bound))
		return;
	comparison->value = time_range_cast(comparison->value, common);
	comparison->bound = time_range_cast(comparison->bound, common);
}

/* Finds the comparison that a test against a bound amounts to. Returns false if there is none. */
bool
range_lookup_parse(Expr *test, BoundComparison *comparison)
{
	const OpExpr *call = (OpExpr *) test;

	if (!IsA(test, OpExpr) || list_length(call->args) != 2 || OidIsValid(call->inputcollid))
		return false;
	*comparison = (BoundComparison){linitial(call->args),
									strategy_of(call->opno, exprType(lsecond(call->args))),
									lsecond(call->args)};
	if (comparison->strategy == InvalidStrategy)
		return false;
	if (IsA(comparison->value, Const))
		commute(comparison);
	if (IsA(comparison->bound, Const))
		move_length(comparison);
	if (clock_is_read(comparison->value) || !contain_var_clause((Node *) comparison->value))
		commute(comparison);
	if (clock_is_read(comparison->value) || contain_var_clause((Node *) comparison->bound))
		return false;
	unify_types(comparison);
	return time_range_compare(comparison->value, BTLessStrategyNumber, comparison->bound) != NULL &&
		   time_range_compare(comparison->value, BTLessEqualStrategyNumber, comparison->bound) !=
			   NULL &&
		   time_range_compare(comparison->value, BTGreaterEqualStrategyNumber, comparison->bound) !=
			   NULL &&
		   time_range_compare(comparison->value, BTGreaterStrategyNumber, comparison->bound) !=
			   NULL;
}

/* Returns the compared value, but an integer without its cast to numeric, as beside an avg(). */
Expr *
range_lookup_key(const BoundComparison *comparison)
{
	const FuncExpr *cast = (FuncExpr *) comparison->value;

	if (IsA(cast, FuncExpr) && (cast->funcid == F_NUMERIC_INT2 || cast->funcid == F_NUMERIC_INT4 ||
								cast->funcid == F_NUMERIC_INT8))
		return linitial(cast->args);
	return comparison->value;
}

/* Returns the column of which a range holds the rows that cross at the test, or NULL. */
const Var *
range_lookup_column(Expr *test)
{
	BoundComparison comparison;
	const Node *column;

	if (!range_lookup_parse(test, &comparison))
		return NULL;
	column =
		expression_without_relabeling((Node *) time_range_column(range_lookup_key(&comparison)));
	return IsA(column, Var) ? (const Var *) column : NULL;
}

static Const *
numeric_constant(int64 value)
{
	return makeConst(NUMERICOID, -1, InvalidOid, -1, NumericGetDatum(int64_to_numeric(value)),
					 false, false);
}

/* Returns the bigint that is nearest to the numeric, once the function has rounded that. */
static Expr *
nearest_bigint(Expr *number, Oid rounding)
{
	number = (Expr *) makeFuncExpr(rounding, NUMERICOID, list_make1(number), InvalidOid, InvalidOid,
								   COERCE_EXPLICIT_CALL);
	number = time_range_extreme(IS_GREATEST, list_make2(number, numeric_constant(PG_INT64_MIN)));
	number = time_range_extreme(IS_LEAST, list_make2(number, numeric_constant(PG_INT64_MAX)));
	return (Expr *) makeFuncExpr(F_INT8_NUMERIC, INT8OID, list_make1(number), InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CAST);
}

/*
 * Restricts a query to the rows whose value is between the bound's previous and present ones,
 * whichever is the earlier. Neither may be null.
 */
void
range_lookup_add_crossing(const Circuit *circuit, Query *query, const BoundComparison *comparison,
						  Expr *previous)
{
	List *bounds = list_make2(comparison->bound, previous);
	Expr *low = time_range_extreme(IS_LEAST, bounds);
	Expr *high = time_range_extreme(IS_GREATEST, bounds);
	Expr *value = expose_column(circuit, query, comparison->value);

	/* "value > bound" is false both times for a value that equals the lower bound. */
	bool skips_low = comparison->strategy == BTGreaterStrategyNumber ||
					 comparison->strategy == BTLessEqualStrategyNumber;
	bool skips_high = comparison->strategy == BTGreaterEqualStrategyNumber ||
					  comparison->strategy == BTLessStrategyNumber;

	if (time_range_argument(value) != NULL && time_range_has_type(low))
	{
		TimeRange range = {time_range_shift(low, skips_low ? 1 : 0),
						   time_range_shift(high, skips_high ? -1 : 0)};

		tree_add_condition(query, time_range_condition(value, range));
		return;
	}
	if (range_lookup_key(comparison) != comparison->value)
	{
		value = range_lookup_key(comparison);
		low = nearest_bigint(low, F_CEIL_NUMERIC);
		high = nearest_bigint(high, F_FLOOR_NUMERIC);
		skips_low = skips_high = false;
	}
	if (comparison->strategy == BTEqualStrategyNumber)
	{
		tree_add_condition(query, make_orclause(list_make2(
									  time_range_compare(value, BTEqualStrategyNumber, low),
									  time_range_compare(value, BTEqualStrategyNumber, high))));
		return;
	}
	tree_add_condition(
		query, time_range_compare(
				   value, skips_low ? BTGreaterStrategyNumber : BTGreaterEqualStrategyNumber, low));
	tree_add_condition(
		query, time_range_compare(
				   value, skips_high ? BTLessStrategyNumber : BTLessEqualStrategyNumber, high));
}
