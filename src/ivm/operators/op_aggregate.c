/*
 * op_aggregate.c
 *	  GROUP BY with count, sum, avg, min and max, by adding the delta to the stored groups.
 *
 * That is exact for integers and numeric, to which reduce_aggregates.c brings floats and
 * other aggregates. But it is not always enough: a group is recomputed if it may have lost a
 * NaN or an infinity, the row that gave its sum its scale, or the row that gave its key its
 * binary representation, as in 1.0 or 1.00. A min or max that it may have lost is looked up
 * if an index allows (see ordered_lookup.c), and otherwise the group is recomputed too.
 *
 * The first half of this file writes the merge query, and the second half runs it. It reads
 * the input's delta as t1, and a group's stored row as t2. It has three query levels:
 *
 *	  1. The partial aggregates of the delta, by group. Only this query level is planned.
 *	  2. Each of those combined with its stored value.
 *	  3. The new row, whether the group has any row left, whether to recompute it, and whether
 *	     it may have lost a min or max.
 *
 * The last two are evaluated as expressions, for one group at a time.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "ivm/circuit/index_advice.h"
#include "ivm/circuit/key_types.h"
#include "ivm/circuit/scans.h"
#include "ivm/exec/recomputation.h"
#include "ivm/operators/aggregate_calls.h"
#include "ivm/operators/operators.h"
#include "ivm/tree/template.h"
#include "util/sql.h"

/* Groups are updated in place, which touches no index if their page has room. */
#define GROUPS_FILLFACTOR 70

/* The RTE of t2 in the second level of the merge query. */
#define STORED_RTINDEX 2

typedef struct AggregateOperator
{
	Operator op;
	const char *merge_sql;
	bool has_extremes;	 /* a min or a max */
	bool may_recompute;	 /* see op_aggregate_may_recompute() */
	const List *lookups; /* an OrderedLookup for each of those; NIL if any has none */
} AggregateOperator;

/* A stored column. In the merge query, w is a row's weight, and column n is called pn. */
typedef struct GroupColumn
{
	char *full;		/* computes it from a group's rows */
	char *each;		/* what one row adds; NULL if it follows from other columns */
	char *partial;	/* the partial aggregate of the delta */
	char *combined; /* the partial aggregate with the stored value, which is called stored.cn */
	char *deleted;	/* that of its deleted rows, named "deleted" and n; NULL if not needed */
	char *result;	/* the new value, from what is combined */
} GroupColumn;

typedef struct GroupLayout
{
	int key_count;
	List *columns;		/* the aggregates of the query, then those that are needed to keep them */
	List *recompute_if; /* conditions on which a group is recomputed */
	List *lost_extreme_if;
} GroupLayout;

static bool
is_supported(const Aggref *aggregate)
{
	Oid type;

	if (!IsA(aggregate, Aggref) || aggregate->aggdistinct != NIL)
		return false;
	if (aggregate_is_named(aggregate, "count") || aggregate_is_exact_sum(aggregate))
		return true;
	type = aggregate->aggargtypes != NIL ? linitial_oid(aggregate->aggargtypes) : InvalidOid;
	if (aggregate_is_extreme(aggregate))
		return key_types_can_be_key(linitial_node(TargetEntry, aggregate->args)->expr);
	return (aggregate_is_named(aggregate, "sum") || aggregate_is_named(aggregate, "avg")) &&
		   (type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID);
}

/* Can this operator maintain a grouped query that has these outputs besides its keys? */
bool
op_aggregate_supports(List *keys, List *aggregates)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		if (!key_types_can_be_key(lfirst(cell)))
			return false;
	}
	foreach(cell, aggregates)
	{
		if (!is_supported(lfirst(cell)))
			return false;
	}
	return list_length(keys) <= CIRCUIT_MAX_KEYS && list_length(aggregates) <= MAX_AGGREGATES;
}

/* Finds the column, or adds it, and returns its number. */
static int
find_column(GroupLayout *layout, const char *full, GroupColumn **stored)
{
	ListCell *cell;

	foreach(cell, layout->columns)
	{
		if (strcmp(((GroupColumn *) lfirst(cell))->full, full) == 0)
		{
			*stored = lfirst(cell);
			return layout->key_count + foreach_current_index(cell) + 1;
		}
	}
	*stored = palloc0(sizeof(GroupColumn));
	(*stored)->full = pstrdup(full);
	layout->columns = lappend(layout->columns, *stored);
	return layout->key_count + list_length(layout->columns);
}

static GroupColumn *
column_at(const GroupLayout *layout, int column)
{
	return list_nth(layout->columns, column - layout->key_count - 1);
}

static int
add_addition(GroupLayout *layout, const char *full, const char *each, const char *type)
{
	GroupColumn *stored;
	int column = find_column(layout, full, &stored);

	stored->each = psprintf("(%s)::%s", each, type);
	stored->partial =
		psprintf("sum(CASE w WHEN 1 THEN p%d ELSE w * p%d END)::%s", column, column, type);
	stored->combined =
		psprintf("coalesce(stored.c%d + p%d, stored.c%d, p%d)", column, column, column, column);
	stored->result = psprintf("p%d", column);
	return column;
}

/* Adds count() of "*" or a column. Floats add counts exactly, and much faster than bigints do. */
static int
add_count(GroupLayout *layout, const char *input)
{
	int column =
		add_addition(layout, psprintf("count(%s)", input),
					 input[0] == '*' ? "1" : psprintf("num_nonnulls(%s)", input), "bigint");

	column_at(layout, column)->partial = psprintf("sum((w * p%d)::float8)::bigint", column);
	return column;
}

/*
 * Recomputes a group unless a remaining row provably has the stored scale. sum(numeric) has
 * the largest scale of its inputs, and subtraction does not lower it: 1.5 + 2.25 - 2.25
 * gives 1.50 where the query gives 1.5.
 */
static void
recompute_on_lost_scale(GroupLayout *layout, const char *input, bool fixed_scale, int sum,
						int count)
{
	char *sound = psprintf("scale(p%d) IS NOT NULL", sum);

	if (!fixed_scale)
	{
		int scales = add_addition(layout, psprintf("sum(scale(%s))", input),
								  psprintf("scale(%s)", input), "bigint");

		column_at(layout, sum)->deleted =
			psprintf("coalesce(max(scale(p%d)) FILTER (WHERE w < 0), -1)", sum);
		sound = psprintf("deleted%d < scale(p%d) OR min_scale(p%d) = scale(p%d) OR "
						 "p%d = scale(p%d) * p%d",
						 sum, sum, sum, sum, scales, sum, count);
	}
	layout->recompute_if =
		lappend(layout->recompute_if,
				psprintf("has_deletes AND p%d > 0 AND (%s) IS NOT TRUE", count, sound));
}

static int
add_sum(GroupLayout *layout, const char *input, const Node *value)
{
	Oid type = exprType(value);
	int count = add_count(layout, input);
	int sum = add_addition(layout, psprintf("sum(%s)", input), input,
						   type == INT2OID || type == INT4OID ? "bigint" : "numeric");

	column_at(layout, sum)->result = psprintf("CASE WHEN p%d > 0 THEN p%d END", count, sum);
	if (type == NUMERICOID)
		recompute_on_lost_scale(layout, input, exprTypmod(value) >= 0, sum, count);
	return sum;
}

/* Adds distbucket.exact_sum(), whose scale does not depend on the rows that it has lost. */
static void
add_exact_sum(GroupLayout *layout, const char *input)
{
	int count = add_count(layout, input);
	int sum = add_addition(layout, psprintf("distbucket.exact_sum(%s)", input), input, "numeric");

	column_at(layout, sum)->result =
		psprintf("CASE WHEN p%d > 0 THEN trim_scale(p%d) END", count, sum);
	recompute_on_lost_scale(layout, input, true, sum, count);
}

/*
 * Adds min() or max(), which may be lost if a deleted row was as good as the result. LEAST
 * and GREATEST give their first argument in a tie, which spares us finding an operator.
 */
static void
add_extreme(GroupLayout *layout, const char *name, const char *input)
{
	const char *better = strcmp(name, "min") == 0 ? "least" : "greatest";
	GroupColumn *stored;
	int column = find_column(layout, psprintf("%s(%s)", name, input), &stored);

	stored->each = pstrdup(input);
	stored->partial = psprintf("%s(p%d) FILTER (WHERE w > 0)", name, column);
	stored->combined = psprintf("%s(stored.c%d, p%d)", better, column, column);
	stored->deleted = psprintf("%s(p%d) FILTER (WHERE w < 0)", name, column);
	stored->result = psprintf("p%d", column);
	layout->lost_extreme_if =
		lappend(layout->lost_extreme_if,
				psprintf("num_nonnulls(deleted%d) = 1 AND "
						 "distbucket.row_hash(%s(deleted%d, p%d)) = distbucket.row_hash(deleted%d)",
						 column, better, column, column, column));
}

static void
add_aggregate(GroupLayout *layout, const char *name, const char *input, const Node *value)
{
	GroupColumn *stored;

	if (strcmp(name, "count") == 0)
		add_count(layout, input);
	else if (strcmp(name, "sum") == 0)
		add_sum(layout, input, value);
	else if (strcmp(name, "exact_sum") == 0)
		add_exact_sum(layout, input);
	else if (strcmp(name, "avg") != 0)
		add_extreme(layout, name, input);
	else
	{
		int sum = add_sum(layout, input, value);

		find_column(layout, psprintf("avg(%s)", input), &stored);
		stored->result = psprintf("p%d::numeric / nullif(p%d, 0)", sum, add_count(layout, input));
	}
}

/*
 * Recomputes a group unless all its rows have the binary representation of its stored keys.
 * They do if their hashes add up to as many times the hash of the keys.
 */
static void
recompute_on_lost_representation(GroupLayout *layout, List *keys, List *names)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		char *hash;

		if (key_types_has_equalimage(lfirst(cell)))
			continue;
		hash = psprintf("distbucket.row_hash(%s)", sql_join(names, ", "));
		layout->recompute_if =
			lappend(layout->recompute_if,
					psprintf("has_deletes AND p%d <> %s::numeric * p%d",
							 add_addition(layout, psprintf("sum(%s)", hash), hash, "numeric"), hash,
							 add_count(layout, "*")));
		return;
	}
}

/* Could anything but a NaN or an infinity have a group recomputed? */
bool
op_aggregate_may_recompute(List *keys, List *aggregates)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		if (!key_types_has_equalimage(lfirst(cell)))
			return true;
	}
	foreach(cell, aggregates)
	{
		const Aggref *aggregate = lfirst(cell);
		const Node *value = aggregate_value(aggregate);

		if (aggregate_is_extreme(aggregate) ||
			(aggregate->aggdistinct != NIL && !key_types_has_equalimage(value)) ||
			(!aggregate_is_named(aggregate, "count") && !aggregate_is_exact_sum(aggregate) &&
			 exprType(value) == NUMERICOID && exprTypmod(value) < 0))
			return true;
	}
	return false;
}

static char *
grouping_clause(List *keys)
{
	return keys != NIL ? psprintf(" GROUP BY %s", sql_join(keys, ", ")) : "";
}

/* Writes the merge query. A group keeps the binary representation of its stored keys. */
static char *
merge_query(GroupLayout *layout, List *keys, int row_width)
{
	List *each = lappend(list_copy(keys), psprintf("c%d AS w", row_width + 1));
	List *partial = lappend(list_copy(keys), "min(w) < 0 AS has_deletes");
	List *combined = list_make1("has_deletes");
	List *results = list_copy(keys);
	ListCell *cell;

	foreach(cell, keys)
	{
		const char *key = lfirst(cell);

		combined =
			lappend(combined, psprintf("coalesce(stored.%s, partial.%s) AS %s", key, key, key));
	}
	foreach(cell, layout->columns)
	{
		const GroupColumn *stored = lfirst(cell);
		int column = layout->key_count + foreach_current_index(cell) + 1;

		results = lappend(results, stored->result);
		if (stored->each == NULL)
			continue;
		each = lappend(each, psprintf("%s AS p%d", stored->each, column));
		partial = lappend(partial, psprintf("%s AS p%d", stored->partial, column));
		combined = lappend(combined, psprintf("%s AS p%d", stored->combined, column));
		if (stored->deleted == NULL)
			continue;
		partial = lappend(partial, psprintf("%s AS deleted%d", stored->deleted, column));
		combined = lappend(combined, psprintf("deleted%d", column));
	}

	return psprintf("SELECT %s, %s, (%s) IS TRUE, (%s) IS TRUE FROM (SELECT %s FROM "
					"(SELECT %s FROM (SELECT %s FROM t1) changed%s) partial, t2 stored) combined",
					sql_join(results, ", "),
					keys != NIL ? psprintf("p%d > 0", add_count(layout, "*")) : "true",
					sql_join(lappend(layout->recompute_if, "false"), " OR "),
					sql_join(lappend(list_copy(layout->lost_extreme_if), "false"), " OR "),
					sql_join(combined, ", "), sql_join(partial, ", "), sql_join(each, ", "),
					grouping_clause(keys));
}

typedef struct GroupMerge
{
	Recomputation work;
	ExprContext *context;
	ProjectionInfo *combine;
	ProjectionInfo *conclude;
	TupleTableSlot *absent; /* stands for the stored row of a new group */
	const List *lookups;	/* the operator's, if all have their index; or NIL */
} GroupMerge;

static Query *
level_below(const Query *query)
{
	return linitial_node(RangeTblEntry, query->rtable)->subquery;
}

/* Compiles a query level. The level below is its scan tuple, and the stored row its inner one. */
static ProjectionInfo *
make_projection(const Query *level, ExprContext *context)
{
	List *targets = (List *) expression_planner((Expr *) level->targetList);

	ChangeVarNodes((Node *) targets, STORED_RTINDEX, INNER_VAR, 0);
	return ExecBuildProjectionInfo(
		targets, context, MakeSingleTupleTableSlot(ExecTypeFromTL(targets), &TTSOpsVirtual), NULL,
		NULL);
}

/* Adds a group's partial aggregates to its stored row, or schedules the group's recomputation. */
static void
merge_group(TupleTableSlot *partial, void *argument)
{
	GroupMerge *merge = argument;
	StoreUpdate *update = merge->work.update;
	ExprContext *context = merge->context;
	int width = update->op->type->natts;
	TupleTableSlot *stored = store_find(update, partial);
	TupleTableSlot *row;
	bool has_rows;
	bool is_doubtful;

	ResetExprContext(context);
	context->ecxt_scantuple = partial;
	context->ecxt_innertuple = stored != NULL ? stored : merge->absent;
	context->ecxt_scantuple = ExecProject(merge->combine);
	row = ExecProject(merge->conclude);
	has_rows = DatumGetBool(row->tts_values[width]);
	is_doubtful = DatumGetBool(row->tts_values[width + 1]);
	if (!has_rows || (!is_doubtful && !DatumGetBool(row->tts_values[width + 2])))
	{
		store_replace(update, stored, has_rows ? row : NULL);
		return;
	}
	if (stored != NULL)
		store_fetch_row(update, stored);
	if (is_doubtful || merge->lookups == NIL)
		recomputation_schedule(&merge->work, partial);
	else
		recomputation_schedule_extremes(&merge->work, row, merge->lookups);
}

/* Returns the operator's lookups, or NIL if any lacks its index. */
static const List *
usable_lookups(const OperatorState *state)
{
	const List *lookups = ((const AggregateOperator *) state->op)->lookups;
	ListCell *cell;

	foreach(cell, lookups)
	{
		if (!recomputation_can_look_up(state, lfirst(cell)))
			return NIL;
	}
	return lookups;
}

static StepResult
aggregate_step(OperatorState *state)
{
	const Operator *op = state->op;
	const Delta *delta = circuit_state_input_delta(state);
	GroupMerge merge;
	Query *query;

	if (delta == NULL)
		return STEP_DONE;
	merge.work = recomputation_begin(state);
	query =
		circuit_state_template(state->parent, ((const AggregateOperator *) op)->merge_sql,
							   list_make2(delta_query(delta), circuit_select(op, op->type->natts)));
	merge.lookups = usable_lookups(state);
	merge.context = CreateStandaloneExprContext();
	merge.combine = make_projection(level_below(query), merge.context);
	merge.conclude = make_projection(query, merge.context);
	merge.absent = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(op->type, &TTSOpsVirtual));
	circuit_state_run(state->parent, level_below(level_below(query)), merge_group, &merge);
	FreeExprContext(merge.context, true);
	recomputation_end(&merge.work);
	return STEP_DONE;
}

static void
aggregate_plan_lookups(const Operator *op, IndexAdvice *advice)
{
	const AggregateOperator *aggregate = (const AggregateOperator *) op;
	ListCell *cell;

	foreach(cell, aggregate->lookups)
		index_advice_add_ordered(advice, lfirst(cell));
	if (aggregate->has_extremes && aggregate->lookups == NIL)
		index_advice_add_keys(advice, circuit_first_input(op), circuit_key_expressions(op));
}

/* Is a group that loses its min or max recomputed, for want of an index? */
static bool
recomputes_extremes(const AggregateOperator *aggregate)
{
	ListCell *cell;

	foreach(cell, aggregate->lookups)
	{
		if (ordered_lookup_lacks_source_index(lfirst(cell)))
			return true;
	}
	return aggregate->has_extremes && aggregate->lookups == NIL;
}

static void
aggregate_find_scans(const Operator *op, ScanSearch *search)
{
	if (recomputes_extremes((const AggregateOperator *) op))
		scans_add_keys(search, circuit_first_input(op), circuit_key_expressions(op));
}

static char *
aggregate_explain(const Operator *op, const char *label)
{
	const AggregateOperator *aggregate = (const AggregateOperator *) op;
	const char *more = "";

	if (recomputes_extremes(aggregate))
		more = ", and all rows of a group that loses its min or max";
	else if (aggregate->has_extremes)
		more = ", and an index entry for a lost min or max";
	else if (aggregate->may_recompute)
		more = ", and all rows of a group if a delete may change a scale or a key's spelling";
	return psprintf("%s: reads one stored group%s", label, more);
}

static const OperatorRoutine aggregate_routine = {
	.id = OPERATOR_AGGREGATE,
	.size = sizeof(AggregateOperator),
	.storage = STORAGE_STORE,
	.fillfactor = GROUPS_FILLFACTOR,
	.has_unique_keys = true,
	.plan_lookups = aggregate_plan_lookups,
	.find_scans = aggregate_find_scans,
	.fill = recomputation_of_all,
	.step = aggregate_step,
	.explain = aggregate_explain,
};

/* Returns what the operator reads from a row: the keys, then the aggregates' distinct arguments. */
List *
op_aggregate_input_columns(List *keys, List *aggregates)
{
	Lowering lowering = {1, list_copy(keys)};
	ListCell *cell;

	foreach(cell, aggregates)
	{
		Node *value = aggregate_value(lfirst(cell));

		if (value != NULL)
			tree_lower(&lowering, value, 0);
	}
	return lowering.expressions;
}

/* Returns a lookup for each min or max among the aggregates, or NIL if any can have none. */
static List *
lookups_of_extremes(const Circuit *circuit, const Operator *op, List *aggregates)
{
	List *lookups = NIL;
	ListCell *cell;

	foreach(cell, aggregates)
	{
		AttrNumber column = (AttrNumber) (list_length(op->keys) + foreach_current_index(cell) + 1);

		if (aggregate_is_extreme(lfirst(cell)))
			lookups = lappend(lookups, ordered_lookup_of_extreme(circuit, op, column));
	}
	return list_member_ptr(lookups, NULL) ? NIL : lookups;
}

/*
 * Returns an operator that groups the rows, which begin with op_aggregate_input_columns().
 * Its own columns begin with the keys and the aggregates.
 */
Operator *
op_aggregate_create(Circuit *circuit, const Operator *rows, List *keys, List *aggregates)
{
	GroupLayout layout = {.key_count = list_length(keys)};
	Lowering lowering = {1, list_copy(keys)};
	List *inputs = NIL;
	List *names = NIL;
	List *columns;
	Query *groups;
	AggregateOperator *result;
	ListCell *cell;

	foreach(cell, keys)
		names = lappend(names, psprintf("c%d", foreach_current_index(cell) + 1));
	foreach(cell, aggregates)
	{
		Node *value = aggregate_value(lfirst(cell));
		GroupColumn *stored = palloc0(sizeof(GroupColumn));

		inputs = lappend(inputs, value != NULL
									 ? psprintf("c%d", tree_lower(&lowering, value, 0)->varattno)
									 : "*");
		stored->full =
			psprintf("%s%s(%s)", aggregate_is_exact_sum(lfirst(cell)) ? "distbucket." : "",
					 get_func_name(lfirst_node(Aggref, cell)->aggfnoid), (char *) llast(inputs));
		layout.columns = lappend(layout.columns, stored);
	}
	foreach(cell, aggregates)
		add_aggregate(&layout, get_func_name(lfirst_node(Aggref, cell)->aggfnoid),
					  list_nth(inputs, foreach_current_index(cell)), aggregate_value(lfirst(cell)));
	add_count(&layout, "*");
	recompute_on_lost_representation(&layout, keys, names);

	/* Two aggregates may have come to the same. */
	columns = list_copy(names);
	foreach(cell, layout.columns)
	{
		GroupColumn *first;

		find_column(&layout, ((GroupColumn *) lfirst(cell))->full, &first);
		((GroupColumn *) lfirst(cell))->result = first->result;
		columns = lappend(columns, first->full);
	}

	groups = template_analyze(
		psprintf("SELECT %s FROM t1%s", sql_join(columns, ", "), grouping_clause(names)),
		list_make1(circuit_select(rows, list_length(lowering.expressions))));
	linitial(groups->rtable) = circuit_reference(rows);

	result = (AggregateOperator *) circuit_add(circuit, &aggregate_routine, "aggregate",
											   list_make1(groups), NULL);
	result->merge_sql = merge_query(&layout, names, rows->type->natts);
	result->may_recompute = op_aggregate_may_recompute(keys, aggregates);
	result->has_extremes = layout.lost_extreme_if != NIL;
	circuit_set_keys(&result->op, tree_columns(1, rows->type, layout.key_count));
	result->lookups = lookups_of_extremes(circuit, &result->op, aggregates);
	return &result->op;
}
