/*
 * grouping_sets.c
 *	  Rewrite ROLLUP, CUBE and GROUPING SETS as a UNION ALL of plain aggregates.
 *
 *	  SELECT a, grouping(a), sum(x) FROM t GROUP BY ROLLUP (a) HAVING sum(x) > 0
 *
 * becomes, with "input" standing for (SELECT a, x FROM t),
 *
 *	  SELECT * FROM (SELECT a, 0, sum(x) FROM input GROUP BY a
 *					 UNION ALL SELECT NULL, 1, sum(x) FROM input) sets WHERE c3 > 0
 *
 * The copies of the input compile to one operator, so its delta is derived once. One aggregate
 * over a row for each set would take fewer operators, but its keys would be CASE expressions,
 * by which no index can find the rows of a group that must be recomputed.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "ivm/tree/grouping_sets.h"
#include "ivm/tree/query_utils.h"

typedef struct SetExpansion
{
	List *clauses;	  /* a SortGroupClause for each key of any set */
	List *keys;		  /* their expressions */
	Lowering outputs; /* the columns of each set's aggregate; the keys come first */
	Lowering inputs;  /* the columns of the input; the keys come first */
	List *set;		  /* the sortgrouprefs of the set that is being written */
} SetExpansion;

static List *
list_sets(const Query *query)
{
	return expand_grouping_sets(query->groupingSets, query->groupDistinct, -1);
}

/* Returns how many copies of its FROM clause the query will have. */
int
grouping_sets_count(const Query *query)
{
	return query->groupingSets != NIL ? list_length(list_sets(query)) : 1;
}

/*
 * Could a part of the expression, outside aggregates, stand for one of the keys? Any subquery
 * counts for a key that has one, as their columns may be written through different joins.
 */
static bool
repeats_key(Node *node, List *keys)
{
	if (node == NULL || IsA(node, Aggref) || IsA(node, GroupingFunc))
		return false;
	return list_member(keys, node) || (IsA(node, SubLink) && checkExprHasSubLink((Node *) keys)) ||
		   expression_tree_walker(node, repeats_key, keys);
}

/*
 * Does the query make a second use of a key that has a subquery, or no column? Whether that use
 * is null in the sets that lack the key depends on PostgreSQL's version and plan, and a subquery
 * may even be run for an arbitrary row of the group.
 */
bool
grouping_sets_repeat_doubtful_key(const Query *query)
{
	Query flat = *query;
	List *keys = NIL;
	List *others = NIL;
	ListCell *cell;

	if (query->groupingSets == NIL)
		return false;
	compat_flatten_groups(&flat);
	foreach(cell, flat.targetList)
	{
		const TargetEntry *target = lfirst(cell);
		Node *value = (Node *) target->expr;

		if (get_sortgroupref_clause_noerr(target->ressortgroupref, flat.groupClause) == NULL)
			others = lappend(others, value);
		else if (checkExprHasSubLink(value) || !contain_vars_of_level(value, 0))
			keys = lappend(keys, value);
	}
	return repeats_key((Node *) lappend(others, flat.havingQual), keys);
}

/* Is the RTE the input of a grouping set? It must compile the same for each of the sets. */
bool
grouping_sets_is_input(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_SUBQUERY && !rte->inFromCl;
}

static bool
is_own_column(const Node *node, int depth)
{
	return IsA(node, Var) && (int) ((const Var *) node)->varlevelsup == depth;
}

static bool
is_own_grouping(const Node *node, int depth)
{
	return IsA(node, GroupingFunc) && (int) ((const GroupingFunc *) node)->agglevelsup == depth;
}

/* Does the node stand for a key, which is null in the sets that lack it, or for a column? */
static bool
is_key_or_column(const SetExpansion *expansion, Node *node, int depth)
{
	return is_own_column(node, depth) ||
		   (depth == 0 && list_member(expansion->keys, node) && contain_vars_of_level(node, 0));
}

static Node *
lower_output(Node *node, int depth, void *argument)
{
	SetExpansion *expansion = argument;

	if (is_key_or_column(expansion, node, depth) || is_own_grouping(node, depth) ||
		(IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup == depth))
		return (Node *) tree_lower(&expansion->outputs, node, depth);
	return NULL;
}

static Node *
lower_direct_argument(Node *node, int depth, void *argument)
{
	SetExpansion *expansion = argument;

	return is_key_or_column(expansion, node, depth)
			   ? (Node *) tree_lower(&expansion->inputs, node, depth)
			   : NULL;
}

static Node *
lower_column(Node *node, int depth, void *argument)
{
	SetExpansion *expansion = argument;

	return is_own_column(node, depth) ? (Node *) tree_lower(&expansion->inputs, node, depth) : NULL;
}

/* Returns an output other than a key, written over the columns of the input. */
static Node *
read_input(SetExpansion *expansion, Node *output)
{
	Aggref *aggregate = (Aggref *) output;
	List *direct;

	if (IsA(output, GroupingFunc))
		return output;
	if (!IsA(output, Aggref))
		return tree_replace(output, lower_column, expansion);
	direct = tree_replace(aggregate->aggdirectargs, lower_direct_argument, expansion);
	aggregate->aggdirectargs = NIL;
	aggregate = tree_replace(aggregate, lower_column, expansion);
	aggregate->aggdirectargs = direct;
	return (Node *) aggregate;
}

/* Returns the value of grouping(), which has a bit for each of its keys that the set lacks. */
static Node *
grouping_value(List *references, List *set)
{
	int32 bits = 0;
	ListCell *cell;

	foreach(cell, references)
		bits = (bits << 1) | !list_member_int(set, lfirst_int(cell));
	return (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(bits), false,
							  true);
}

/* Replaces a column of the input with a null, if it is a key that the set lacks. */
static Node *
blank_absent_key(Node *node, int depth, void *argument)
{
	const SetExpansion *expansion = argument;
	const Var *column = (Var *) node;
	const SortGroupClause *clause;

	if (!is_own_column(node, depth) || column->varattno > list_length(expansion->keys))
		return NULL;
	clause = list_nth(expansion->clauses, column->varattno - 1);
	return list_member_int(expansion->set, (int) clause->tleSortGroupRef)
			   ? NULL
			   : (Node *) makeNullConst(column->vartype, column->vartypmod, column->varcollid);
}

/* Returns the aggregate for the current set. "values" are its columns after the keys. */
static Query *
aggregate_set(SetExpansion *expansion, Query *input, List *values)
{
	Query *query = tree_select(list_make1(tree_subquery(copyObject(input))), NIL);
	ListCell *cell;

	linitial_node(RangeTblEntry, query->rtable)->inFromCl = false;
	foreach(cell, expansion->clauses)
	{
		SortGroupClause *clause = lfirst(cell);
		Var *key =
			makeVarFromTargetEntry(1, list_nth(input->targetList, foreach_current_index(cell)));

		tree_add_target(query, tree_replace(key, blank_absent_key, expansion));
		if (!list_member_int(expansion->set, (int) clause->tleSortGroupRef))
			continue;
		llast_node(TargetEntry, query->targetList)->ressortgroupref = clause->tleSortGroupRef;
		query->groupClause = lappend(query->groupClause, copyObject(clause));
	}
	foreach(cell, values)
	{
		Node *value = copyObject(lfirst(cell));

		if (IsA(value, GroupingFunc))
			value = grouping_value(((GroupingFunc *) value)->refs, expansion->set);
		else if (IsA(value, Aggref))
			((Aggref *) value)->aggdirectargs =
				tree_replace(((Aggref *) value)->aggdirectargs, blank_absent_key, expansion);
		tree_add_target(query, (Expr *) value);
	}
	tree_set_flags(query);

	/* The empty set has its one row even if nothing is aggregated. */
	if (query->groupClause == NIL && !query->hasAggs)
		query->havingQual = makeBoolConst(true, false);
	return query;
}

/* Returns the UNION ALL of queries whose columns have the same types. */
static Query *
union_all(List *arms)
{
	Query *query = tree_select(NIL, NIL);
	SetOperationStmt model = {.type = T_SetOperationStmt, .op = SETOP_UNION, .all = true};
	ListCell *cell;

	if (list_length(arms) == 1)
		return linitial(arms);
	foreach(cell, linitial_node(Query, arms)->targetList)
	{
		Var *column = makeVarFromTargetEntry(1, lfirst(cell));

		tree_add_target(query, (Expr *) column);
		model.colTypes = lappend_oid(model.colTypes, column->vartype);
		model.colTypmods = lappend_int(model.colTypmods, column->vartypmod);
		model.colCollations = lappend_oid(model.colCollations, column->varcollid);
	}
	foreach(cell, arms)
	{
		RangeTblRef *reference = makeNode(RangeTblRef);

		IncrementVarSublevelsUp(lfirst(cell), 1, 1);
		query->rtable = lappend(query->rtable, tree_subquery(lfirst(cell)));
		reference->rtindex = list_length(query->rtable);
		model.larg = query->setOperations;
		model.rarg = (Node *) reference;
		query->setOperations = model.larg != NULL ? copyObjectImpl(&model) : model.rarg;
	}
	return query;
}

/* Has the select list and HAVING read the sets' outputs, and notes what those are. */
static void
read_outputs(SetExpansion *expansion, Query *query)
{
	ListCell *target_cell;
	ListCell *cell;

	foreach(target_cell, query->targetList)
	{
		TargetEntry *target = lfirst(target_cell);
		Var *key = NULL;

		/* A key is known by its label first, as two keys may be equal, or constant. */
		foreach(cell, expansion->clauses)
		{
			if (lfirst_node(SortGroupClause, cell)->tleSortGroupRef != target->ressortgroupref)
				continue;
			key = tree_lower(&expansion->outputs, (Node *) target->expr, 0);
			key->varattno = (AttrNumber) (foreach_current_index(cell) + 1);
		}
		target->expr = key != NULL ? key : tree_replace(target->expr, lower_output, expansion);
	}
	query->havingQual = tree_replace(query->havingQual, lower_output, expansion);
}

static Node *
replace_plain_grouping(Node *node, int depth, void *argument)
{
	return is_own_grouping(node, depth) ? grouping_value(NIL, NIL) : NULL;
}

/* Rids a query level of grouping sets and grouping(), in place. It is otherwise normalized. */
void
grouping_sets_expand(Query *query)
{
	List *keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);
	SetExpansion expansion = {.clauses = query->groupClause,
							  .keys = keys,
							  .outputs = {1, list_copy(keys)},
							  .inputs = {1, list_copy(keys)}};
	List *values = NIL;
	List *arms = NIL;
	Query *input;
	ListCell *cell;

	if (query->groupingSets == NIL)
	{
		if (query->groupClause == NIL)
			return;
		query->targetList = tree_replace(query->targetList, replace_plain_grouping, NULL);
		query->havingQual = tree_replace(query->havingQual, replace_plain_grouping, NULL);
		return;
	}

	read_outputs(&expansion, query);
	for_each_from(cell, expansion.outputs.expressions, list_length(keys))
		values = lappend(values, read_input(&expansion, lfirst(cell)));
	input = tree_select(NIL, expansion.inputs.expressions);
	input->rtable = query->rtable;
	input->jointree = query->jointree;
	input = copyObject(input);
	tree_set_flags(input);
	IncrementVarSublevelsUp((Node *) input, 1, 1);

	foreach(cell, list_sets(query))
	{
		expansion.set = lfirst(cell);
		arms = lappend(arms, aggregate_set(&expansion, input, values));
		IncrementVarSublevelsUp(llast(arms), 1, 1);
	}
	input = tree_select(list_make1(tree_subquery(union_all(arms))), NIL);
	query->rtable = input->rtable;
	query->jointree = makeFromExpr(input->jointree->fromlist, query->havingQual);
	query->havingQual = NULL;
	query->groupClause = query->groupingSets = NIL;
	query->groupDistinct = false;
	tree_set_flags(query);
}
