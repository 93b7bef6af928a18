/*
 * compile.c
 *	  Cut a query into operators, in the order in which SQL evaluates its clauses.
 *
 * Each step compiles the lowest clause that is left, and rewrites the query to
 * read the result.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/typcache.h"

#include "compat.h"
#include "ivm/check/check_query.h"
#include "ivm/circuit/affected_keys.h"
#include "ivm/compile/compile.h"
#include "ivm/operators/op_clock.h"
#include "ivm/operators/operators.h"
#include "ivm/tree/clock.h"
#include "ivm/tree/normalize.h"
#include "ivm/tree/recursive_cte.h"
#include "ivm/tree/template.h"

/* What goes into the operator below, besides the columns that are used above it. */
typedef struct QueryCut
{
	Lowering lowering;
	List *whole;		/* these expressions */
	bool aggregates;	/* and all aggregates, if true */
	Bitmapset *windows; /* and the functions over these windows */
} QueryCut;

/* Whether a grouped query has come out of distinct_aggregates_split(), which is done only once. */
typedef enum GroupsStage
{
	GROUPS_WHOLE,
	GROUPS_SPLIT
} GroupsStage;

static Node *
lower_node(Node *node, int depth, void *argument)
{
	QueryCut *cut = argument;
	bool goes = depth == 0 && !IsA(node, Const) && list_member(cut->whole, node);

	if (IsA(node, Var))
		goes = (int) ((Var *) node)->varlevelsup == depth;
	else if (IsA(node, Aggref))
		goes = cut->aggregates && (int) ((Aggref *) node)->agglevelsup == depth;
	else if (IsA(node, WindowFunc))
		goes = depth == 0 && bms_is_member((int) ((WindowFunc *) node)->winref, cut->windows);
	return goes ? (Node *) tree_lower(&cut->lowering, node, depth) : NULL;
}

/* Returns the query's FROM and WHERE with what the cut takes, which read_from() must follow. */
static Query *
cut_below(Query *query, QueryCut cut)
{
	Query *below;

	cut.lowering = (Lowering){1, list_copy(cut.whole)};
	query->targetList = tree_replace(query->targetList, lower_node, &cut);
	query->havingQual = tree_replace(query->havingQual, lower_node, &cut);
	below = tree_select(NIL, cut.lowering.expressions);
	below->rtable = query->rtable;
	below->jointree = query->jointree;
	return below;
}

static void
read_from(Query *query, const Operator *op)
{
	Query *reader = circuit_select(op, 0);

	query->rtable = reader->rtable;
	query->jointree = reader->jointree;
}

/* Returns the query's FROM, WHERE and targets. Those that were hidden become columns too. */
static Query *
rows_of(const Query *query)
{
	Query *rows = tree_select(NIL, NIL);
	ListCell *cell;

	rows->rtable = query->rtable;
	rows->jointree = query->jointree;
	rows->targetList = copyObject(query->targetList);
	foreach(cell, rows->targetList)
		lfirst_node(TargetEntry, cell)->resjunk = false;
	return rows;
}

/* Has the query take each of its targets from the same column of the operator. */
static void
pass_through(Query *query, const Operator *op)
{
	List *columns = tree_columns(1, op->type, list_length(query->targetList));
	ListCell *cell;

	read_from(query, op);
	foreach(cell, query->targetList)
		lfirst_node(TargetEntry, cell)->expr = list_nth(columns, foreach_current_index(cell));
}

/* Adds the keys to the targets, as they are stored with the rows. */
static void
add_key_targets(Query *query, List *keys)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		if (tlist_member(lfirst(cell), query->targetList) == NULL)
			tree_add_target(query, lfirst(cell));
	}
}

/* Returns the operator whose first columns the query selects, if that is all it does. */
static Operator *
find_passed_through(Circuit *circuit, const Query *query)
{
	const Operator *op = list_length(query->rtable) == 1 && query->jointree->quals == NULL
							 ? circuit_resolve(circuit, linitial(query->rtable))
							 : NULL;

	if (op == NULL || op->routine->storage == STORAGE_TABLE ||
		list_length(query->targetList) > op->type->natts)
		return NULL;
	return equal(get_tlist_exprs(query->targetList, true),
				 tree_columns(1, op->type, list_length(query->targetList)))
			   ? list_nth(circuit->operators, op->number - 1)
			   : NULL;
}

/* Compiles a bound query that has only FROM, WHERE and targets. */
Operator *
compile_rows(Circuit *circuit, Query *query)
{
	Operator *op = find_passed_through(circuit, query);
	List *keys;

	if (op != NULL)
		return op;
	if (affected_keys_is_linear(query))
		return op_linear_create(circuit, query);
	keys = affected_keys_row_keys(circuit, query);
	add_key_targets(query, keys);
	return op_recompute_create(circuit, "outer join or subquery", list_make1(query), NULL, keys);
}

/* Returns the expressions of the clauses, but for those that compare in a way of their own. */
static List *
keys_of(const Query *query, List *clauses)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);
		Node *key = get_sortgroupclause_expr(clause, query->targetList);

		if (clause->eqop == lookup_type_cache(exprType(key), TYPECACHE_EQ_OPR)->eq_opr)
			keys = lappend(keys, key);
	}
	return keys;
}

/* Has an operator below compute the keys first, if a delta cannot be traced to them. */
static void
expose_keys(Circuit *circuit, Query *query, List *clauses)
{
	List *keys = get_sortgrouplist_exprs(clauses, query->targetList);

	if (!affected_keys_can_reach(query, keys))
		read_from(query, compile_rows(circuit, cut_below(query, (QueryCut){.whole = keys})));
}

/* Makes the query's first targets those that the clauses refer to. */
static void
label_targets(Query *query, List *clauses)
{
	ListCell *cell;

	foreach(cell, clauses)
		list_nth_node(TargetEntry, query->targetList, foreach_current_index(cell))
			->ressortgroupref = lfirst_node(SortGroupClause, cell)->tleSortGroupRef;
}

/*
 * Is op_aggregate.c better for these groups than op_recompute.c? It needs the exact delta of
 * its input, for which an outer join or a subquery would store all its rows. That is a waste
 * if each group is no more than such an operator would recompute anyway.
 */
static bool
is_worth_adding_up(const Circuit *circuit, Query *groups, List *keys)
{
	Query *rows = tree_select(NIL, NIL);
	List *row_keys;

	rows->rtable = groups->rtable;
	rows->jointree = groups->jointree;
	if (affected_keys_is_linear(rows))
		return true;
	row_keys = affected_keys_row_keys(circuit, groups);
	return row_keys == NIL || list_difference(row_keys, keys) != NIL;
}

/* Compiles the input of op_aggregate.c, or returns NULL if that does not suit the groups. */
static Operator *
compile_aggregate_input(Circuit *circuit, Query *groups, List *keys, List *aggregates)
{
	Operator *rows;
	bool may_split;

	/* Recomputing a group would be a lookup, which cannot reach through a split join. */
	may_split = !op_aggregate_may_recompute(keys, aggregates);
	if (!(may_split && outer_join_can_split(groups)) && !is_worth_adding_up(circuit, groups, keys))
		return NULL;
	groups->targetList = tree_select(NIL, op_aggregate_input_columns(keys, aggregates))->targetList;
	rows = may_split && outer_join_can_split(groups) ? outer_join_compile(circuit, groups)
													 : compile_rows(circuit, groups);
	rows->feeds_aggregate = true;
	return rows;
}

static void compile_groups(Circuit *circuit, Query *query, GroupsStage stage);

/* Compiles a query whose aggregates have been rewritten, and whose first targets are its keys. */
static Operator *
compile_rewritten_groups(Circuit *circuit, Query *groups, List *clauses, GroupsStage stage)
{
	groups->groupClause = clauses;
	label_targets(groups, clauses);
	compile_groups(circuit, groups, stage);
	return compile_rows(circuit, rows_of(groups));
}

/* Compiles groups that changes can be added to, or returns NULL if these are not such. */
static Operator *
compile_aggregate(Circuit *circuit, Query *groups, List *clauses, List *keys, List *aggregates,
				  GroupsStage stage)
{
	bool has_distinct = distinct_aggregates_can_split(keys, aggregates);
	Operator *rows = has_distinct || op_aggregate_supports(keys, aggregates)
						 ? compile_aggregate_input(circuit, groups, keys, aggregates)
						 : NULL;
	List *extremes = NIL;

	if (rows == NULL)
		return NULL;
	if (stage == GROUPS_WHOLE)
		extremes = distinct_aggregates_extremes(circuit, rows, keys, aggregates);
	if (!has_distinct && extremes == NIL)
		return op_aggregate_create(circuit, rows, keys, aggregates);
	return compile_rewritten_groups(
		circuit, distinct_aggregates_split(circuit, rows, keys, aggregates, extremes), clauses,
		GROUPS_SPLIT);
}

static void
compile_groups(Circuit *circuit, Query *query, GroupsStage stage)
{
	List *clauses = query->groupClause;
	List *expressions = get_sortgrouplist_exprs(clauses, query->targetList);
	List *keys = keys_of(query, clauses);
	Query *groups = cut_below(query, (QueryCut){.whole = expressions, .aggregates = true});
	List *outputs = list_copy_tail(get_tlist_exprs(groups->targetList, true), list_length(clauses));
	Operator *op = NULL;

	if (reduce_aggregates(groups->targetList))
		op = compile_rewritten_groups(circuit, groups, clauses, stage);
	else if (list_length(keys) == list_length(clauses))
		op = compile_aggregate(circuit, groups, clauses, keys, outputs, stage);
	if (op == NULL)
	{
		groups->groupClause = clauses;
		label_targets(groups, clauses);
		expose_keys(circuit, groups, clauses);
		op = op_recompute_create(circuit, "aggregate", list_make1(groups), NULL,
								 keys_of(groups, clauses));
	}
	read_from(query, op);
	query->jointree->quals = query->havingQual;
	query->havingQual = NULL;
	query->groupClause = NIL;
	clock_tests_lower(circuit, query);
}

static bool
note_window(Node *node, int depth, void *argument)
{
	Bitmapset **used = argument;

	if (depth == 0 && IsA(node, WindowFunc))
		*used = bms_add_member(*used, (int) ((WindowFunc *) node)->winref);
	return false;
}

/* Drops the windows that no function is over, and returns the keys that the rest all have. */
static List *
shared_partitioning(Query *query)
{
	Bitmapset *used = NULL;
	List *shared = NIL;
	List *windows = NIL;
	ListCell *cell;

	tree_search(query->targetList, note_window, &used);
	foreach(cell, query->windowClause)
	{
		WindowClause *window = lfirst(cell);

		if (!bms_is_member((int) window->winref, used))
			continue;
		shared = windows == NIL ? window->partitionClause
								: list_intersection(shared, window->partitionClause);
		windows = lappend(windows, window);
	}
	query->windowClause = windows;
	return shared;
}

static bool
renumber_function(Node *node, int depth, void *windows)
{
	ListCell *cell;

	if (depth != 0 || !IsA(node, WindowFunc))
		return false;
	foreach(cell, (List *) windows)
	{
		if (lfirst_node(WindowClause, cell)->winref != ((WindowFunc *) node)->winref)
			continue;
		((WindowFunc *) node)->winref = foreach_current_index(cell) + 1;
		break;
	}
	return false;
}

/* Numbers the windows from 1 without a gap, as the planner wants. */
static void
renumber_windows(Query *query)
{
	ListCell *cell;

	tree_search(query->targetList, renumber_function, query->windowClause);
	query->windowClause = copyObject(query->windowClause);
	foreach(cell, query->windowClause)
		lfirst_node(WindowClause, cell)->winref = foreach_current_index(cell) + 1;
}

static Operator *
add_windows(Circuit *circuit, Query *rows, List *partitioning, Node *filter)
{
	Query *shell = NULL;

	renumber_windows(rows);
	expose_keys(circuit, rows, partitioning);
	if (filter != NULL)
	{
		shell = template_analyze("SELECT * FROM t1", list_make1(rows));
		shell->jointree->quals = filter;
	}
	return op_recompute_create(circuit, "window", list_make1(rows), shell,
							   keys_of(rows, partitioning));
}

/*
 * Computes the functions over the first window apart from the others. Windows that differ
 * from it only in their frame come along, as SQL promises that they break ties alike.
 */
static void
compile_first_window(Circuit *circuit, Query *query)
{
	WindowClause *window = linitial(query->windowClause);
	List *clauses = list_concat_copy(window->partitionClause, window->orderClause);
	List *targets = query->targetList;
	List *alike = NIL;
	QueryCut cut = {0};
	Query *rows;
	ListCell *cell;

	foreach(cell, query->windowClause)
	{
		WindowClause *other = lfirst(cell);

		if (!equal(other->partitionClause, window->partitionClause) ||
			!equal(other->orderClause, window->orderClause))
			continue;
		alike = lappend(alike, other);
		cut.windows = bms_add_member(cut.windows, (int) other->winref);
	}
	rows = cut_below(query, cut);
	foreach(cell, clauses)
	{
		TargetEntry *target = get_sortgroupclause_tle(lfirst(cell), targets);

		tree_add_target(rows, target->expr);
		llast_node(TargetEntry, rows->targetList)->ressortgroupref = target->ressortgroupref;
	}
	rows->windowClause = alike;
	read_from(query, add_windows(circuit, rows, window->partitionClause, NULL));
}

/*
 * Are set-returning functions expanded after DISTINCT ON? PostgreSQL does that if it can
 * sort without them.
 */
static bool
expands_late(const Query *query)
{
	List *clauses = list_concat_copy(query->sortClause, query->distinctClause);

	return query->hasDistinctOn && query->sortClause != NIL &&
		   expression_returns_set((Node *) query->targetList) &&
		   !expression_returns_set((Node *) get_sortgrouplist_exprs(clauses, query->targetList));
}

static void
compile_windows(Circuit *circuit, Query *query, Node *filter)
{
	List *shared = shared_partitioning(query);
	Query *rows;

	while (query->windowClause != NIL &&
		   (expands_late(query) || (shared == NIL && list_length(query->windowClause) > 1)))
	{
		compile_first_window(circuit, query);
		shared = shared_partitioning(query);
	}
	if (query->windowClause == NIL)
		return;
	rows = rows_of(query);
	rows->windowClause = query->windowClause;
	if (query->distinctClause != NIL || query->limitCount != NULL)
		filter = NULL;
	pass_through(query, add_windows(circuit, rows, shared, filter));
	query->windowClause = NIL;
}

static void
compile_distinct(Circuit *circuit, Query *query)
{
	pass_through(query, compile_rows(circuit, rows_of(query)));
	query->groupClause = query->distinctClause;
	compile_groups(circuit, query, GROUPS_WHOLE);
}

static void
compile_distinct_on(Circuit *circuit, Query *query)
{
	List *clauses = list_concat_unique(list_copy(query->sortClause), query->distinctClause);
	bool late = expands_late(query);
	Query *first = rows_of(query);
	Operator *op;

	if (late)
	{
		first = cut_below(query,
						  (QueryCut){.whole = get_sortgrouplist_exprs(clauses, query->targetList)});
		label_targets(first, clauses);
	}
	pass_through(first, compile_rows(circuit, rows_of(first)));
	first->distinctClause = query->distinctClause;
	first->hasDistinctOn = true;
	first->sortClause = query->sortClause;
	op = op_recompute_create(circuit, "DISTINCT ON", list_make1(first), NULL,
							 keys_of(first, first->distinctClause));
	if (late)
		read_from(query, op);
	else
		pass_through(query, op);
}

/* Returns the bound, or NULL for LIMIT ALL and OFFSET 0, which do nothing. */
static Node *
simplify_bound(Node *bound, bool is_offset)
{
	Const *value = (Const *) eval_const_expressions(NULL, bound);

	if (value != NULL && IsA(value, Const) &&
		(value->constisnull || (is_offset && DatumGetInt64(value->constvalue) == 0)))
		return NULL;
	return bound;
}

static Operator *
compile_limit(Circuit *circuit, Query *query)
{
	Query *first;

	pass_through(query, compile_rows(circuit, rows_of(query)));
	first = rows_of(query);
	first->sortClause = query->sortClause;
	first->limitCount = query->limitCount;
	first->limitOffset = query->limitOffset;
	first->limitOption = query->limitOption;
	return op_limit_create(circuit, first);
}

/*
 * Compiles a normalized query that is not correlated, and uses it up. The reader
 * will apply the filter, if there is one, so rows that fail it may be left out.
 */
Operator *
compile_query(Circuit *circuit, Query *query, Node *filter)
{
	check_stack_depth();
	if (recursive_cte_is_isolated(query))
		return recursion_compile(circuit, query);
	query->limitCount = simplify_bound(query->limitCount, false);
	query->limitOffset = simplify_bound(query->limitOffset, true);
	if (query->limitCount == NULL && query->limitOffset != NULL)
		circuit_refuse(circuit, "the query has OFFSET without LIMIT");

	if (query->setOperations != NULL)
		pass_through(query, setops_compile(circuit, query));
	else
		bind_inputs(circuit, query);
	if (query->hasAggs || query->groupClause != NIL || query->havingQual != NULL)
		compile_groups(circuit, query, GROUPS_WHOLE);
	compile_windows(circuit, query, filter);
	if (query->hasDistinctOn)
		compile_distinct_on(circuit, query);
	else if (query->distinctClause != NIL)
		compile_distinct(circuit, query);
	if (query->limitCount != NULL)
		return compile_limit(circuit, query);
	return compile_rows(circuit, rows_of(query));
}

static bool
note_relation(Node *node, int depth, void *argument)
{
	Circuit *circuit = argument;

	if (IsA(node, RangeTblEntry) && OidIsValid(((RangeTblEntry *) node)->relid))
		circuit->relations =
			list_append_unique_oid(circuit->relations, ((RangeTblEntry *) node)->relid);
	return false;
}

/* Compiles a rewritten query, and uses it up. The current user is the one it will run as. */
Circuit *
compile_circuit(Query *query)
{
	Circuit *circuit = palloc0(sizeof(Circuit));
	int width = list_length(query->targetList);
	Operator *result;

	tree_search(query, note_relation, circuit);
	clock_parameterize_conditions(query);
	circuit->unsupported_reason = check_query_unsupported_reason(query);
	if (circuit->unsupported_reason != NULL)
		return circuit;

	normalize_query(query);
	clock_tests_bind(circuit, query);
	recursion_refuse_endless(circuit, query);
	result = compile_query(circuit, query, NULL);

	/* Rows with all their unique keys are distinct, so their delta needs no consolidation. */
	if (result->routine->has_unique_keys && list_length(result->keys) <= width)
		result->hidden_columns = result->type->natts - width;
	else if (result->type->natts != width || circuit_has_store(result))
		result = op_linear_create(circuit, circuit_select(result, width));
	result->feeds_aggregate = false;
	circuit->result = result;
	op_clock_note_readers(circuit);
	signature_compute(circuit);
	return circuit;
}
