/*
 * join_order.c
 *	  Put the members of a join in an order that starts at one RTE and follows the conditions.
 *
 * The planner searches all orders only of up to join_collapse_limit relations, and joins the
 * first of them before it looks at the rest. A delta that is written ninth would come after
 * a join of eight whole tables.
 *
 * The queries here are linear: no operator is on the nullable side of an outer join. Such a
 * side can be joined at any point after the RTEs that it refers to.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"

#include "ivm/tree/join_order.h"
#include "ivm/tree/query_utils.h"

/* A part of FROM that moves as a whole: an RTE, a full join, or a nullable side. */
typedef struct JoinMember
{
	Node *from;
	JoinExpr *outer_join; /* of which "from" is the nullable side, or NULL */
	Bitmapset *rtes;
	Bitmapset *needs; /* the other RTEs that it refers to */
} JoinMember;

typedef struct JoinCondition
{
	Node *clause;
	Bitmapset *rtes;
} JoinCondition;

typedef struct FlatJoin
{
	List *members;
	List *conditions;
} FlatJoin;

static void
add_member(FlatJoin *flat, const Query *join, Node *from, JoinExpr *outer_join)
{
	JoinMember *member = palloc(sizeof(JoinMember));
	int index = 0;

	*member = (JoinMember){from, outer_join, tree_rtindexes(from), NULL};
	while ((index = bms_next_member(member->rtes, index)) > 0)
		member->needs = bms_join(member->needs, tree_varnos(rt_fetch(index, join->rtable)));
	if (outer_join != NULL)
	{
		member->needs = bms_join(member->needs, tree_varnos(outer_join->quals));
		member->rtes = bms_add_member(member->rtes, outer_join->rtindex);
	}
	member->needs = bms_del_members(member->needs, member->rtes);
	flat->members = lappend(flat->members, member);
}

static void
add_conditions(FlatJoin *flat, Node *clauses)
{
	ListCell *cell;

	foreach(cell, expression_conjuncts(clauses))
	{
		JoinCondition *condition = palloc(sizeof(JoinCondition));

		*condition = (JoinCondition){lfirst(cell), tree_varnos(lfirst(cell))};
		flat->conditions = lappend(flat->conditions, condition);
	}
}

/* Adds the members and conditions of a part of FROM. */
static void
flatten(FlatJoin *flat, const Query *join, Node *from)
{
	JoinExpr *pair = (JoinExpr *) from;
	ListCell *cell;

	check_stack_depth();
	if (IsA(from, FromExpr))
	{
		foreach(cell, ((FromExpr *) from)->fromlist)
			flatten(flat, join, lfirst(cell));
		add_conditions(flat, ((FromExpr *) from)->quals);
	}
	else if (IsA(from, RangeTblRef) || pair->jointype == JOIN_FULL)
		add_member(flat, join, from, NULL);
	else if (pair->jointype == JOIN_INNER)
	{
		flatten(flat, join, pair->larg);
		flatten(flat, join, pair->rarg);
		add_conditions(flat, pair->quals);
	}
	else
	{
		flatten(flat, join, pair->jointype == JOIN_LEFT ? pair->larg : pair->rarg);
		add_member(flat, join, pair->jointype == JOIN_LEFT ? pair->rarg : pair->larg, pair);
	}
}

/* Does a condition tie the member to the RTEs that have been placed, and to no others? */
static bool
is_linked(const JoinMember *member, const Bitmapset *placed, const List *conditions)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		const Bitmapset *rtes = ((const JoinCondition *) lfirst(cell))->rtes;

		if (bms_overlap(rtes, member->rtes) && bms_overlap(rtes, placed) &&
			bms_is_subset(bms_difference(rtes, member->rtes), placed))
			return true;
	}
	return false;
}

/* Returns the first member that is linked to those placed, or else the first that can follow. */
static JoinMember *
choose_next(const FlatJoin *left, const Bitmapset *placed)
{
	JoinMember *unlinked = NULL;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach(cell, left->members)
	{
		JoinMember *member = lfirst(cell);

		if (!bms_is_subset(member->needs, placed))
			continue;
		if (!bms_is_empty(member->needs) || is_linked(member, placed, left->conditions))
			return member;
		if (unlinked == NULL)
			unlinked = member;
	}
	if (unlinked == NULL)
		elog(ERROR, "the members of a join refer to each other");
	return unlinked;
}

/* Returns the join's members in an order that starts at the RTE, which is one by itself. */
static FlatJoin
order_from(const Query *join, int rtindex)
{
	FlatJoin left = {0};
	List *ordered = NIL;
	Bitmapset *placed = NULL;
	JoinMember *next = NULL;
	ListCell *cell;

	flatten(&left, join, (Node *) join->jointree);
	foreach(cell, left.members)
	{
		if (bms_is_member(rtindex, ((JoinMember *) lfirst(cell))->rtes))
			next = lfirst(cell);
	}
	Assert(next != NULL && IsA(next->from, RangeTblRef) && next->outer_join == NULL);
	while (next != NULL)
	{
		ordered = lappend(ordered, next);
		placed = bms_add_members(placed, next->rtes);
		left.members = list_delete_ptr(left.members, next);
		next = left.members != NIL ? choose_next(&left, placed) : NULL;
	}
	return (FlatJoin){ordered, left.conditions};
}

/* Makes the query's FROM a left-deep tree of the members, and blanks its other RTEs. */
static void
assemble(Query *query, FlatJoin flat)
{
	Bitmapset *used = NULL;
	Node *from = NULL;
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, flat.members)
	{
		const JoinMember *member = lfirst(cell);
		JoinExpr *pair = member->outer_join;

		used = bms_add_members(used, member->rtes);
		if (pair != NULL)
		{
			*(pair->jointype == JOIN_LEFT ? &pair->larg : &pair->rarg) = from;
			from = (Node *) pair;
		}
		else if (from != NULL)
			from = (Node *) makeFromExpr(list_make2(from, member->from), NULL);
		else
			from = member->from;
	}
	foreach(cell, flat.conditions)
		clauses = lappend(clauses, ((JoinCondition *) lfirst(cell))->clause);
	query->jointree = makeFromExpr(list_make1(from),
								   clauses != NIL ? (Node *) make_ands_explicit(clauses) : NULL);
	foreach(cell, query->rtable)
	{
		if (!bms_is_member(foreach_current_index(cell) + 1, used))
			lfirst(cell) = tree_blank();
	}
}

/* Reorders a linear query's FROM to start at the RTE. Returns the number of its members. */
int
join_order_start_at(Query *join, int rtindex)
{
	FlatJoin flat;

	if (tree_only_rte(join) != NULL)
		return 1;
	flat = order_from(join, rtindex);
	assemble(join, flat);
	return list_length(flat.members);
}

typedef struct SplitColumns
{
	Lowering lowering;
	Bitmapset *lower_rtes;
} SplitColumns;

static Node *
lower_column(Node *node, int depth, void *argument)
{
	SplitColumns *columns = argument;
	const Var *var = (Var *) node;

	if (!IsA(node, Var) || (int) var->varlevelsup != depth ||
		!bms_is_member(var->varno, columns->lower_rtes))
		return NULL;
	return (Node *) tree_lower(&columns->lowering, node, depth);
}

/*
 * Splits a linear query so that the upper step has just one of the RTEs, of which there are at
 * least two. The lower step yields the columns that the upper one uses.
 */
JoinSplit
join_order_split(const Query *join, const List *rtindexes)
{
	Query *upper = copyObject(unconstify(Query *, join));
	FlatJoin all = order_from(upper, linitial_int(rtindexes));
	JoinSplit split = {tree_select(NIL, NIL), NULL, list_length(join->rtable) + 1, 0};
	SplitColumns columns = {{split.lower_index, NIL}, NULL};
	RangeTblRef *reference = makeNode(RangeTblRef);
	FlatJoin below = {0};
	FlatJoin above = {0};
	int position = 0;
	ListCell *cell;

	Assert(list_length(rtindexes) > 1);
	foreach(cell, all.members)
	{
		const RangeTblRef *from = (RangeTblRef *) ((JoinMember *) lfirst(cell))->from;

		if (!IsA(from, RangeTblRef) || !list_member_int(rtindexes, from->rtindex))
			continue;
		position = foreach_current_index(cell);
		split.last = from->rtindex;
	}
	split.lower->rtable = list_copy(upper->rtable);
	upper->rtable = lappend(upper->rtable, tree_blank());
	reference->rtindex = split.lower_index;
	add_member(&above, upper, (Node *) reference, NULL);
	above.members = list_concat(above.members, list_copy_tail(all.members, position));
	below.members = list_truncate(all.members, position);

	foreach(cell, below.members)
		columns.lower_rtes =
			bms_add_members(columns.lower_rtes, ((JoinMember *) lfirst(cell))->rtes);
	foreach(cell, all.conditions)
	{
		FlatJoin *step = bms_is_subset(((JoinCondition *) lfirst(cell))->rtes, columns.lower_rtes)
							 ? &below
							 : &above;

		step->conditions = lappend(step->conditions, lfirst(cell));
	}
	assemble(split.lower, below);
	assemble(upper, above);
	split.upper = tree_replace(upper, lower_column, &columns);
	foreach(cell, columns.lowering.expressions)
		tree_add_target(split.lower, lfirst(cell));
	return split;
}
