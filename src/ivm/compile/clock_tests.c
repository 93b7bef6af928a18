/*
 * clock_tests.c
 *	  Compile the comparisons with the clock, so that no other operator needs to know of it.
 *
 * First each bound becomes a scalar subquery on an operator of op_clock.c, which is right
 * wherever it stands. Then each test on the columns of one input becomes a column of that input,
 * which op_crossing.c computes:
 *
 *	  SELECT count(*) FILTER (WHERE ts > now() - '1 day') FROM events
 *	  SELECT count(*) FILTER (WHERE ts > (SELECT * FROM bound)) FROM events
 *	  SELECT count(*) FILTER (WHERE c2) FROM (SELECT ts, ts > $1 - '1 day' FROM events)
 *
 * So does a comparison of a column with any other uncorrelated scalar subquery, which stays in the
 * test, if an index on the column could find the rows that cross.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "ivm/circuit/affected_keys.h"
#include "ivm/circuit/index_advice.h"
#include "ivm/circuit/range_lookup.h"
#include "ivm/compile/compile.h"
#include "ivm/operators/op_clock.h"
#include "ivm/tree/clock.h"

static Node *
bind_bound(Node *node, int depth, void *circuit)
{
	SubLink *value;

	if (!clock_is_bound(node))
		return NULL;
	value = makeNode(SubLink);
	value->subLinkType = EXPR_SUBLINK;
	value->subselect = (Node *) circuit_select(op_clock_create(circuit, (Expr *) node), 1);
	value->location = -1;
	return (Node *) value;
}

/* Replaces each bound of a normalized query with a subquery, in place and at every query level. */
void
clock_tests_bind(Circuit *circuit, Query *query)
{
	if (clock_is_read(query))
		*query = *(Query *) tree_replace(query, bind_bound, circuit);
}

/* An expression on its way into the operator over one RTE. */
typedef struct Extraction
{
	const Circuit *circuit;
	int rtindex;
	int depth; /* of the expression, below the RTE's query level */
	List *bounds;
	const Var *column; /* any that it uses */
	bool has_subquery; /* other than on the clock */
	bool failed;
} Extraction;

/* Returns the operator of which the subquery takes just the value, or NULL. */
static const Operator *
bound_of(const Circuit *circuit, const SubLink *sublink)
{
	const Query *query = (Query *) sublink->subselect;
	const RangeTblEntry *rte = tree_only_rte(query);
	const Operator *op = rte != NULL ? circuit_resolve(circuit, rte) : NULL;

	if (op == NULL || op_clock_bound(op) != NULL)
		return op;
	return sublink->subLinkType == EXPR_SUBLINK && op->type->natts > 0 &&
				   equal(query, circuit_select(op, 1))
			   ? op
			   : NULL;
}

static Node *
extract_node(Node *node, int depth, void *argument)
{
	Extraction *extraction = argument;
	const Var *var = (Var *) node;
	const Operator *bound =
		IsA(node, SubLink) ? bound_of(extraction->circuit, (SubLink *) node) : NULL;

	if (bound != NULL)
	{
		extraction->bounds =
			list_append_unique_ptr(extraction->bounds, unconstify(Operator *, bound));
		extraction->has_subquery |= op_clock_bound(bound) == NULL;
		return copyObject(op_clock_bound(bound) != NULL ? (Node *) op_clock_bound(bound) : node);
	}
	if (IsA(node, Var) && var->varno == extraction->rtindex &&
		(int) var->varlevelsup == extraction->depth && var->varattno > 0)
	{
		extraction->column = var;
		return (Node *) makeVar(1, var->varattno, var->vartype, var->vartypmod, var->varcollid, 0);
	}
	if (IsA(node, Var) || IsA(node, SubLink) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
		IsA(node, Param) || IsA(node, CaseTestExpr))
	{
		extraction->failed = true;
		return node;
	}
	return NULL;
}

/* Returns the expression as one of RTE 1 and the clock; NULL if it needs more, or no column. */
static Expr *
extract(Extraction *extraction, Node *expression)
{
	Node *result = tree_replace(expression, extract_node, extraction);

	return extraction->failed || extraction->column == NULL || expression_returns_set(result)
			   ? NULL
			   : (Expr *) result;
}

typedef struct TestLowering
{
	const Circuit *circuit;
	const Operator *input;
	int rtindex;
	bool is_nullable;
	int width; /* of the RTE, as far as it is used */
	List *tests;
} TestLowering;

/* A comparison with ALL of an empty array is true even for a null. */
static bool
compares_with_array(Node *node, int depth, void *argument)
{
	return IsA(node, ScalarArrayOpExpr);
}

/*
 * Is the test null for a row of nulls? Only then can it be computed below an outer join that
 * makes such rows.
 */
static bool
is_strict(Expr *test)
{
	return !contain_nonstrict_functions((Node *) test) &&
		   !tree_search(test, compares_with_array, NULL);
}

static Node *
blank_bound(Node *node, int depth, void *argument)
{
	return clock_is_bound(node) ? (Node *) makeNullConst(exprType(node), -1, InvalidOid) : NULL;
}

/* Could an index on the input find the rows that cross at the test? */
static bool
has_range(const Operator *input, Expr *test)
{
	const Var *column = range_lookup_column(test);

	return column != NULL && (OidIsValid(input->table) ||
							  index_advice_fits_btree(input, list_make1_int(column->varattno)));
}

/* Replaces a test on the RTE and the clock with a new column of the RTE. */
static Node *
lower_test(Node *node, int depth, void *argument)
{
	TestLowering *lowering = argument;
	Extraction extraction = {
		.circuit = lowering->circuit, .rtindex = lowering->rtindex, .depth = depth};
	int position = 0;
	Expr *expression;
	Var *result;

	if (!(IsA(node, OpExpr) || IsA(node, ScalarArrayOpExpr) || IsA(node, DistinctExpr) ||
		  IsA(node, RowCompareExpr) || IsA(node, FuncExpr)) ||
		exprType(node) != BOOLOID || (expression = extract(&extraction, node)) == NULL ||
		extraction.bounds == NIL ||
		(extraction.has_subquery && !has_range(lowering->input, expression)) ||
		(lowering->is_nullable && !is_strict(tree_replace(expression, blank_bound, NULL))))
		return NULL;

	while (position < list_length(lowering->tests) &&
		   !equal(((ClockTest *) list_nth(lowering->tests, position))->expression, expression))
		position++;
	if (position == list_length(lowering->tests))
	{
		ClockTest *test = palloc(sizeof(ClockTest));

		*test = (ClockTest){expression, extraction.bounds};
		lowering->tests = lappend(lowering->tests, test);
	}

	/* It is nulled by the same joins as the columns that it is computed from. */
	result = copyObject(unconstify(Var *, extraction.column));
	result->varattno = result->varattnosyn = (AttrNumber) (lowering->width + position + 1);
	result->vartype = BOOLOID;
	result->vartypmod = -1;
	result->varcollid = InvalidOid;
	return (Node *) result;
}

typedef struct AggregateLowering
{
	TestLowering *lowering;
	int depth;
} AggregateLowering;

static Node *
lower_test_below(Node *node, int depth, void *argument)
{
	const AggregateLowering *inside = argument;

	return lower_test(node, inside->depth + depth, inside->lowering);
}

/* Lowers the tests inside an aggregate. Outside, a new column would not be among the keys. */
static Node *
lower_in_aggregate(Node *node, int depth, void *argument)
{
	AggregateLowering inside = {argument, depth};
	Aggref *aggregate = (Aggref *) node;

	if (!IsA(node, Aggref) || (int) aggregate->agglevelsup != depth)
		return NULL;
	aggregate = copyObject(aggregate);
	aggregate->args = tree_replace(aggregate->args, lower_test_below, &inside);
	aggregate->aggfilter = tree_replace(aggregate->aggfilter, lower_test_below, &inside);
	return (Node *) aggregate;
}

/*
 * Moves the conditions of WHERE that are on the RTE alone into the operator's query. They spare
 * it rows, may suit an index, and may keep a test away from rows for which it fails.
 */
static void
move_conditions(const TestLowering *lowering, Query *query, Query *rows)
{
	List *conditions = expression_conjuncts(query->jointree->quals);
	ListCell *cell;

	query->jointree->quals = NULL;
	foreach(cell, conditions)
	{
		Extraction extraction = {.circuit = lowering->circuit, .rtindex = lowering->rtindex};
		Expr *condition = extract(&extraction, lfirst(cell));
		Query *alone = tree_select(NIL, list_make1(lfirst(cell)));

		if (condition != NULL && extraction.bounds == NIL &&
			bms_prev_member(tree_used_columns(alone, lowering->rtindex), -1) <= lowering->width)
			tree_add_condition(rows, condition);
		else
			tree_add_condition(query, lfirst(cell));
	}
}

/* Has the query read an operator that adds the tests on one of its RTEs to that, if it has any. */
static void
lower_tests_on(Circuit *circuit, Query *query, int rtindex, const Operator *input)
{
	bool is_grouped = query->groupClause != NIL || query->havingQual != NULL ||
					  contain_aggs_of_level((Node *) query->targetList, 0);
	TreeReplacer lower_output = is_grouped ? lower_in_aggregate : lower_test;
	TestLowering lowering = {
		.circuit = circuit,
		.input = input,
		.rtindex = rtindex,
		.is_nullable = bms_is_member(rtindex, affected_keys_nullable_rtindexes(query)),
		.width = Max(bms_prev_member(tree_used_columns(query, rtindex), -1), 0)};
	Query lowered = *query;
	Bitmapset *used;
	Query *rows;
	ListCell *cell;

	lowered.rtable = NIL;
	foreach(cell, query->rtable)
		lowered.rtable = lappend(lowered.rtable, tree_replace(lfirst(cell), lower_test, &lowering));
	lowered.jointree = tree_replace(query->jointree, lower_test, &lowering);
	lowered.targetList = tree_replace(query->targetList, lower_output, &lowering);
	lowered.havingQual = tree_replace(query->havingQual, lower_output, &lowering);
	if (lowering.tests == NIL)
		return;

	*query = lowered;
	rows = circuit_select(input, lowering.width);
	if (!lowering.is_nullable)
		move_conditions(&lowering, query, rows);
	used = tree_used_columns(query, rtindex);
	foreach(cell, rows->targetList)
	{
		if (!bms_is_member(lfirst_node(TargetEntry, cell)->resno, used))
			lfirst_node(TargetEntry, cell)->expr = (Expr *) makeBoolConst(false, true);
	}
	*rt_fetch(rtindex, query->rtable) =
		*circuit_reference(op_crossing_create(circuit, rows, lowering.tests));
}

/* Turns the tests on each operator that a bound query reads into columns, in place. */
void
clock_tests_lower(Circuit *circuit, Query *query)
{
	for (int index = 1; index <= list_length(query->rtable); index++)
	{
		const Operator *input = circuit_resolve(circuit, rt_fetch(index, query->rtable));

		if (input != NULL)
			lower_tests_on(circuit, query, index, input);
	}
}
