/*
 * distinct_aggregates.c
 *	  Aggregates with DISTINCT, as plain ones over a counted set of each group's values.
 *
 *	  SELECT k, sum(a), count(DISTINCT b) FROM t GROUP BY k
 *
 * becomes
 *
 *	  SELECT k, sum(a), count(b)
 *	  FROM (SELECT k, a, NULL AS b FROM t UNION ALL SELECT k, NULL, b FROM t GROUP BY k, b)
 *	  GROUP BY k
 *
 * There is an arm for each argument with DISTINCT, and one for all other aggregates, if any.
 *
 * A min or max is the same with DISTINCT. So where no index of a source could find a lost one, as
 * through a join, its values are counted too, and an index of that store finds it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/circuit/key_types.h"
#include "ivm/circuit/ordered_lookup.h"
#include "ivm/compile/compile.h"
#include "ivm/operators/aggregate_calls.h"
#include "ivm/operators/operators.h"
#include "ivm/tree/time_range.h"

/* Can a store tell these values apart by their hash? Otherwise each search would read a group. */
static bool
can_be_counted(Node *value)
{
	return key_types_can_be_key((Expr *) value) &&
		   (key_types_has_equalimage(value) ||
			OidIsValid(lookup_type_cache(exprType(value), TYPECACHE_HASH_EXTENDED_PROC)
						   ->hash_extended_proc));
}

/* Has one of the aggregates DISTINCT, and could all be added up without it? */
bool
distinct_aggregates_can_split(List *keys, List *aggregates)
{
	List *plain = NIL;
	bool found = false;
	ListCell *cell;

	foreach(cell, aggregates)
	{
		Aggref *aggregate = copyObject(lfirst(cell));
		Node *value;

		if (!IsA(aggregate, Aggref) || list_length(aggregate->args) > 1)
			return false;
		value = aggregate_value(aggregate);
		if (aggregate->aggdistinct != NIL
				? !can_be_counted(value)
				: value != NULL && get_typtype(exprType(value)) == TYPTYPE_PSEUDO)
			return false;
		found |= aggregate->aggdistinct != NIL;
		aggregate->aggdistinct = NIL;
		if (!reduce_aggregates_knows(aggregate))
			plain = lappend(plain, aggregate);
	}
	return found && list_length(keys) < CIRCUIT_MAX_KEYS &&
		   list_length(aggregates) <= MAX_AGGREGATES && op_aggregate_supports(keys, plain);
}

/*
 * Returns the calls of min and max whose values are worth counting. That takes a stored row for
 * each, which is a waste if a group is a time bucket and thus a range of a source's index, or if
 * any extreme would still have its group recomputed. The rows begin with
 * op_aggregate_input_columns().
 */
List *
distinct_aggregates_extremes(const Circuit *circuit, const Operator *rows, List *keys,
							 List *aggregates)
{
	Lowering inputs = {1, list_copy(keys)};
	List *columns = NIL;
	List *extremes = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		if (time_range_argument(lfirst(cell)) != NULL)
			return NIL;
		columns = lappend_int(columns, foreach_current_index(cell) + 1);
	}
	foreach(cell, aggregates)
	{
		Node *value = aggregate_value(lfirst(cell));
		AttrNumber column;

		if (value == NULL)
			continue;
		column = tree_lower(&inputs, value, 0)->varattno;
		if (get_typtype(exprType(value)) == TYPTYPE_PSEUDO)
			return NIL;
		if (!aggregate_is_extreme(lfirst(cell)) ||
			ordered_lookup_can_trace(circuit, rows, list_length(keys), column))
			continue;
		if (column <= list_length(keys) || !can_be_counted(value) ||
			!index_advice_fits_btree(rows, lappend_int(list_copy(columns), column)))
			return NIL;
		extremes = lappend(extremes, lfirst(cell));
	}
	return extremes;
}

static bool
is_counted(const Aggref *aggregate, const List *extremes)
{
	return aggregate->aggdistinct != NIL || list_member_ptr(extremes, aggregate);
}

static Operator *
project(Circuit *circuit, const Operator *op, List *expressions)
{
	return compile_rows(circuit, tree_select(list_make1(circuit_reference(op)), expressions));
}

/* Returns the operator's keys and its values, which stand at this offset among nulls. */
static Operator *
make_arm(Circuit *circuit, const Operator *op, int key_count, List *values, int offset, List *all)
{
	List *columns = tree_columns(1, op->type, key_count);
	ListCell *cell;

	foreach(cell, all)
	{
		int own = foreach_current_index(cell) - offset;
		const Node *value = lfirst(cell);

		columns = lappend(
			columns, own >= 0 && own < list_length(values)
						 ? list_nth(values, own)
						 : makeNullConst(exprType(value), exprTypmod(value), exprCollation(value)));
	}
	return project(circuit, op, columns);
}

/* Returns the union of the arms. Its columns are the keys, the plain values and the distinct. */
static Operator *
compile_arms(Circuit *circuit, const Operator *rows, int key_count, List *plain, List *distinct)
{
	List *all = list_concat_copy(plain, distinct);
	Operator *result = plain != NIL ? make_arm(circuit, rows, key_count, plain, 0, all) : NULL;
	ListCell *cell;

	foreach(cell, distinct)
	{
		Operator *pairs =
			project(circuit, rows, lappend(tree_columns(1, rows->type, key_count), lfirst(cell)));
		Operator *set;
		Operator *arm;

		pairs->feeds_aggregate = true;
		set = op_aggregate_create(circuit, pairs, tree_columns(1, pairs->type, key_count + 1), NIL);
		arm = make_arm(circuit, set, key_count,
					   list_make1(llast(tree_columns(1, set->type, key_count + 1))),
					   list_length(plain) + foreach_current_index(cell), all);
		result = result != NULL
					 ? op_union_all_create(circuit, result, arm, key_count + list_length(all))
					 : arm;
	}
	return result;
}

/* Returns the aggregate over this column, without DISTINCT or FILTER. */
static Aggref *
aggregate_over(const Aggref *original, Expr *column)
{
	Aggref *aggregate = copyObject(unconstify(Aggref *, original));

	if (aggregate->aggstar)
	{
		aggregate->aggfnoid = F_COUNT_ANY;
		aggregate->aggargtypes = list_make1_oid(BOOLOID);
		aggregate->aggstar = false;
	}
	aggregate->args = list_make1(makeTargetEntry(column, 1, NULL, false));
	aggregate->aggdistinct = NIL;
	aggregate->aggfilter = NULL;
	return aggregate;
}

/*
 * Returns a query for the keys and the aggregates, none with DISTINCT, which has yet to be
 * grouped. The extremes count as having DISTINCT. The rows begin with op_aggregate_input_columns().
 */
Query *
distinct_aggregates_split(Circuit *circuit, const Operator *rows, List *keys, List *aggregates,
						  const List *extremes)
{
	int key_count = list_length(keys);
	Lowering inputs = {1, list_copy(keys)};
	Lowering plain = {1, NIL};
	Lowering distinct = {1, NIL};
	List *places = NIL;
	const Operator *arms;
	List *columns;
	Query *groups;
	ListCell *cell;

	foreach(cell, aggregates)
	{
		const Aggref *aggregate = lfirst(cell);
		Node *value = aggregate_value(aggregate);

		value = value != NULL ? (Node *) tree_lower(&inputs, value, 0) : makeBoolConst(true, false);
		places = lappend_int(
			places,
			tree_lower(is_counted(aggregate, extremes) ? &distinct : &plain, value, 0)->varattno);
	}
	arms = compile_arms(circuit, rows, key_count, plain.expressions, distinct.expressions);
	columns = tree_columns(1, arms->type, arms->type->natts);
	groups = circuit_select(arms, key_count);
	foreach(cell, aggregates)
	{
		const Aggref *aggregate = lfirst(cell);
		int column = key_count + list_nth_int(places, foreach_current_index(cell)) +
					 (is_counted(aggregate, extremes) ? list_length(plain.expressions) : 0);

		tree_add_target(groups, (Expr *) aggregate_over(aggregate, list_nth(columns, column - 1)));
	}
	return groups;
}
