/*
 * setops.c
 *	  Compile UNION, INTERSECT and EXCEPT, and FULL JOIN, which becomes a union.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parsetree.h"

#include "compat.h"
#include "ivm/compile/compile.h"
#include "ivm/operators/operators.h"
#include "ivm/tree/template.h"

static Operator *compile_operation(Circuit *circuit, Query *query, const SetOperationStmt *step);

/* Converts the targets of one side of the step to the types and collations of its result. */
void
setops_convert_targets(const SetOperationStmt *step, List *targets)
{
	ListCell *cell;

	foreach(cell, targets)
	{
		TargetEntry *target = lfirst(cell);
		Oid type = list_nth_oid(step->colTypes, target->resno - 1);
		Node *value = coerce_to_common_type(NULL, (Node *) target->expr, type, "UNION");

		assign_expr_collations(NULL, value);
		target->expr = (Expr *) applyRelabelType(
			value, type, list_nth_int(step->colTypmods, target->resno - 1),
			list_nth_oid(step->colCollations, target->resno - 1), COERCE_IMPLICIT_CAST, -1, false);
	}
}

/* Compiles one side of the step, in the types and collations of its result. */
Operator *
setops_compile_side(Circuit *circuit, Query *query, const SetOperationStmt *step, Node *side)
{
	Operator *rows =
		IsA(side, RangeTblRef)
			? compile_query(
				  circuit, rt_fetch(((RangeTblRef *) side)->rtindex, query->rtable)->subquery, NULL)
			: compile_operation(circuit, query, (SetOperationStmt *) side);
	Query *converted = circuit_select(rows, list_length(step->colTypes));

	setops_convert_targets(step, converted->targetList);
	return compile_rows(circuit, converted);
}

/* Appends the operators of a side of a UNION, or those of its own sides if it adds nothing. */
static List *
compile_arms(Circuit *circuit, Query *query, const SetOperationStmt *top, Node *side, List *arms)
{
	const SetOperationStmt *step = (SetOperationStmt *) side;

	check_stack_depth();
	if (!IsA(side, SetOperationStmt) || step->op != SETOP_UNION || (top->all && !step->all) ||
		!equal(step->colTypes, top->colTypes) || !equal(step->colCollations, top->colCollations))
		return lappend(arms, setops_compile_side(circuit, query, top, side));
	arms = compile_arms(circuit, query, top, step->larg, arms);
	return compile_arms(circuit, query, top, step->rarg, arms);
}

/*
 * Compiles a UNION. The arms are paired up level by level, as planning a long chain of them
 * takes cubic time.
 */
static Operator *
compile_union(Circuit *circuit, Query *query, const SetOperationStmt *step)
{
	int width = list_length(step->colTypes);
	List *arms = compile_arms(circuit, query, step, (Node *) step, NIL);

	while (list_length(arms) > 1)
	{
		List *pairs = NIL;

		for (int i = 0; i + 1 < list_length(arms); i += 2)
			pairs = lappend(pairs, op_union_all_create(circuit, list_nth(arms, i),
													   list_nth(arms, i + 1), width));
		arms = list_length(arms) % 2 == 1 ? lappend(pairs, llast(arms)) : pairs;
	}
	if (step->all)
		return linitial(arms);
	return compile_query(circuit,
						 template_query(width > 0 ? "SELECT DISTINCT * FROM t1"
												  : "SELECT FROM t1 HAVING count(*) > 0",
										list_make1(circuit_select(linitial(arms), width))),
						 NULL);
}

static Operator *
compile_operation(Circuit *circuit, Query *query, const SetOperationStmt *step)
{
	int width = list_length(step->colTypes);
	Operator *left;
	Operator *right;
	const char *name;
	List *inputs;

	check_stack_depth();
	if (step->op == SETOP_UNION)
		return compile_union(circuit, query, step);

	left = setops_compile_side(circuit, query, step, step->larg);
	right = setops_compile_side(circuit, query, step, step->rarg);
	name = psprintf("%s%s", step->op == SETOP_EXCEPT ? "EXCEPT" : "INTERSECT",
					step->all ? " ALL" : "");
	inputs = list_make2(circuit_select(left, width), circuit_select(right, width));
	return op_recompute_create(
		circuit, name, inputs,
		template_analyze(psprintf("SELECT * FROM t1 %s SELECT * FROM t2", name), inputs),
		tree_columns(1, left->type, width));
}

/* Compiles the query's set operations. Leaves ORDER BY and LIMIT to the caller. */
Operator *
setops_compile(Circuit *circuit, Query *query)
{
	return compile_operation(circuit, query, castNode(SetOperationStmt, query->setOperations));
}

/*
 * A part of FROM on its way into a subquery. Its RTEs keep their numbers
 * there, and the outer joins that can make a column null are shared out.
 */
typedef struct Extraction
{
	Bitmapset *rtes;
	Lowering lowering;
} Extraction;

static Query *
query_of(const Query *query, Node *from)
{
	Bitmapset *rtes = tree_rtindexes(from);
	Query *result = tree_select(NIL, NIL);
	ListCell *cell;

	result->jointree->fromlist = list_make1(copyObject(from));
	foreach(cell, query->rtable)
		result->rtable =
			lappend(result->rtable, bms_is_member(foreach_current_index(cell) + 1, rtes)
										? copyObject(lfirst(cell))
										: tree_blank());
	return result;
}

static Node *
refer_to_extracted(Node *node, int depth, void *argument)
{
	Extraction *extraction = argument;
	Var *inner = (Var *) node;
	Var *outer;

	if (depth == 0 && (IsA(node, JoinExpr) || IsA(node, RangeTblRef)) &&
		bms_equal(tree_rtindexes(node), extraction->rtes))
	{
		RangeTblRef *reference = makeNode(RangeTblRef);

		reference->rtindex = extraction->lowering.rtindex;
		return (Node *) reference;
	}
	if (!IsA(node, Var) || (int) inner->varlevelsup != depth ||
		!bms_is_member(inner->varno, extraction->rtes))
		return NULL;
	inner = copyObject(inner);
	compat_set_nulling(inner, bms_intersect(compat_nulling(inner), extraction->rtes));
	outer = tree_lower(&extraction->lowering, (Node *) inner, depth);
	compat_set_nulling(outer, bms_difference(compat_nulling((Var *) node), extraction->rtes));
	return (Node *) outer;
}

/* Returns the part as a query. The caller appends an RTE for it to the range table. */
static Query *
extract(Query *query, Node *from)
{
	Query *part = query_of(query, from);
	Extraction extraction = {tree_rtindexes(from), {list_length(query->rtable) + 1, NIL}};
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		if (bms_is_member(foreach_current_index(cell) + 1, extraction.rtes))
			lfirst(cell) = tree_blank();
	}
	*query = *(Query *) tree_replace(query, refer_to_extracted, &extraction);
	part->targetList = tree_select(NIL, extraction.lowering.expressions)->targetList;
	return part;
}

static JoinExpr *
join_of(const Query *query)
{
	return linitial_node(JoinExpr, query->jointree->fromlist);
}

/*
 * Returns the query, which selects only columns, with its FULL JOIN made to preserve only
 * one side.
 */
static Query *
with_join_type(const Query *full, JoinType type)
{
	Query *query = copyObject(unconstify(Query *, full));
	JoinExpr *join = join_of(query);
	int preserved = castNode(RangeTblRef, type == JOIN_LEFT ? join->larg : join->rarg)->rtindex;
	ListCell *cell;

	join->jointype = rt_fetch(join->rtindex, query->rtable)->jointype = type;
	foreach(cell, query->targetList)
	{
		Var *column = castNode(Var, lfirst_node(TargetEntry, cell)->expr);

		if (column->varno == preserved)
			compat_set_nulling(column, NULL);
	}
	return query;
}

/*
 * Compiles a FULL JOIN as the LEFT JOIN, and then the rows of the RIGHT JOIN that found
 * nothing on the left.
 */
static Operator *
compile_full_join(Circuit *circuit, Query *query)
{
	Query *side = extract(query, join_of(query)->larg);
	Var *found = makeVar(list_length(query->rtable) + 1,
						 tree_add_target(side, (Expr *) makeBoolConst(true, false)), BOOLOID, -1,
						 InvalidOid, 0);
	Operator *matched;
	Query *unmatched;

	query->rtable = lappend(query->rtable, circuit_reference(compile_query(circuit, side, NULL)));
	side = extract(query, join_of(query)->rarg);
	query->rtable = lappend(query->rtable, circuit_reference(compile_query(circuit, side, NULL)));

	matched = compile_query(circuit, with_join_type(query, JOIN_LEFT), NULL);
	unmatched = with_join_type(query, JOIN_RIGHT);
	compat_set_nulling(found, bms_make_singleton(join_of(query)->rtindex));
	tree_add_condition(unmatched, tree_is_null((Expr *) found));
	return op_union_all_create(circuit, matched, compile_query(circuit, unmatched, NULL),
							   list_length(query->targetList));
}

static bool
uses_other_rte(Node *node, int depth, void *rtes)
{
	return IsA(node, Var) && (int) ((Var *) node)->varlevelsup == depth &&
		   !bms_is_member(((Var *) node)->varno, rtes);
}

typedef struct JoinSearch
{
	Query *query;
	Node *found;
} JoinSearch;

static bool
is_free_full_join(Node *node, int depth, void *argument)
{
	JoinSearch *search = argument;
	Query *alone;

	if (depth > 0 || !IsA(node, JoinExpr) || ((JoinExpr *) node)->jointype != JOIN_FULL)
		return false;
	search->found = node;
	alone = query_of(search->query, node);
	return tree_reads_tables(alone) && !tree_is_correlated(alone) &&
		   !tree_search(alone, uses_other_rte, tree_rtindexes(node));
}

/*
 * Replaces uncorrelated FULL JOINs with operators. A FULL JOIN has no side that every row
 * comes from, so it could not be recomputed by key.
 */
void
setops_replace_full_joins(Circuit *circuit, Query *query)
{
	JoinSearch search = {query, NULL};

	while (tree_search(query->jointree, is_free_full_join, &search))
	{
		Operator *join = compile_full_join(circuit, extract(query, search.found));

		query->rtable = lappend(query->rtable, circuit_reference(join));
	}
}
