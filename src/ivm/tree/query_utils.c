/*
 * query_utils.c
 *	  TreeWalk, inspect and build analyzed queries.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "ivm/tree/query_utils.h"

typedef struct TreeWalk
{
	TreeVisitor visitor;
	TreeReplacer replacer;
	void *argument;
	int depth;
} TreeWalk;

static bool
search(Node *node, TreeWalk *walk)
{
	TreeWalk inner = {walk->visitor, NULL, walk->argument, walk->depth + 1};

	CHECK_FOR_INTERRUPTS();
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return walk->visitor(node, inner.depth, walk->argument) ||
			   query_tree_walker((Query *) node, search, &inner, QTW_EXAMINE_RTES_BEFORE);
	if (walk->visitor(node, walk->depth, walk->argument))
		return true;
	return !IsA(node, RangeTblEntry) && expression_tree_walker(node, search, walk);
}

/*
 * Visits each node, and returns true if the visitor has stopped the walk. Takes a query or
 * an RTE, whose own expressions are at depth 0, or an expression.
 */
bool
tree_search(void *node, TreeVisitor visitor, void *argument)
{
	TreeWalk walk = {visitor, NULL, argument, node != NULL && IsA(node, Query) ? -1 : 0};

	if (node != NULL && IsA(node, RangeTblEntry))
		return range_table_entry_walker(node, search, &walk, QTW_EXAMINE_RTES_BEFORE);
	return search(node, &walk);
}

static Node *
replace(Node *node, TreeWalk *walk)
{
	TreeWalk inner = {NULL, walk->replacer, walk->argument, walk->depth + 1};
	Node *replacement;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, replace, &inner, 0);
	replacement = walk->replacer(node, walk->depth, walk->argument);
	return replacement != NULL ? replacement : expression_tree_mutator(node, replace, walk);
}

/* Returns a changed copy of a query, an RTE or an expression. */
void *
tree_replace(void *node, TreeReplacer replacer, void *argument)
{
	TreeWalk walk = {NULL, replacer, argument, node != NULL && IsA(node, Query) ? -1 : 0};

	if (node != NULL && IsA(node, RangeTblEntry))
		return linitial(range_table_mutator(list_make1(node), replace, &walk, 0));
	return replace(node, &walk);
}

/*
 * Returns a copy of the view's query, not rewritten. NULL if it has just been dropped. Takes
 * no lock.
 */
Node *
tree_of_view(Oid view)
{
	HeapTuple rule =
		SearchSysCache2(RULERELNAME, ObjectIdGetDatum(view), CStringGetDatum(ViewSelectRuleName));
	bool isnull;
	Node *actions;

	if (rule == NULL)
		return NULL;
	actions = stringToNode(TextDatumGetCString(
		SysCacheGetAttr(RULERELNAME, rule, Anum_pg_rewrite_ev_action, &isnull)));
	ReleaseSysCache(rule);
	return linitial(castNode(List, actions));
}

static bool
is_table(Node *node, int depth, void *argument)
{
	return IsA(node, RangeTblEntry) && (((RangeTblEntry *) node)->rtekind == RTE_RELATION ||
										((RangeTblEntry *) node)->rtekind == RTE_NAMEDTUPLESTORE ||
										((RangeTblEntry *) node)->rtekind == RTE_CTE);
}

/*
 * Does the tree read a table? A named RTE counts, as it stands for an operator over tables. So
 * does a recursive CTE: it might not end for rows that never existed together, and so must not
 * be copied into a join's delta.
 */
bool
tree_reads_tables(void *node)
{
	return tree_search(node, is_table, NULL);
}

static bool
refers_outward(Node *node, int depth, void *argument)
{
	return (IsA(node, Var) && (int) ((Var *) node)->varlevelsup > depth) ||
		   (IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup > depth) ||
		   (IsA(node, RangeTblEntry) && ((RangeTblEntry *) node)->rtekind == RTE_CTE &&
			(int) ((RangeTblEntry *) node)->ctelevelsup > depth);
}

bool
tree_is_correlated(Query *query)
{
	return tree_search(query, refers_outward, NULL);
}

typedef struct ColumnSearch
{
	int rtindex;
	Bitmapset *columns;
} ColumnSearch;

static bool
note_column(Node *node, int depth, void *argument)
{
	ColumnSearch *found = argument;
	const Var *var = (Var *) node;

	if (IsA(node, Var) && (int) var->varlevelsup == depth && var->varno == found->rtindex)
		found->columns = bms_add_member(found->columns, var->varattno);
	return false;
}

/*
 * Returns the RTE's columns that the query uses. Column 0 is the whole row. The query must
 * not use system columns.
 */
Bitmapset *
tree_used_columns(Query *query, int rtindex)
{
	ColumnSearch found = {rtindex, NULL};

	tree_search(query, note_column, &found);
	return found.columns;
}

static bool
note_rtindex(Node *node, int depth, void *argument)
{
	Bitmapset **rtes = argument;

	if (depth == 0 && IsA(node, RangeTblRef))
		*rtes = bms_add_member(*rtes, ((RangeTblRef *) node)->rtindex);
	if (depth == 0 && IsA(node, JoinExpr))
		*rtes = bms_add_member(*rtes, ((JoinExpr *) node)->rtindex);
	return false;
}

/* Returns the indexes of the RTEs in a part of FROM or of a set operation, joins included. */
Bitmapset *
tree_rtindexes(Node *from)
{
	Bitmapset *rtes = NULL;

	tree_search(from, note_rtindex, &rtes);
	return rtes;
}

static bool
note_varno(Node *node, int depth, void *argument)
{
	Bitmapset **rtes = argument;

	if (IsA(node, Var) && (int) ((Var *) node)->varlevelsup == depth)
		*rtes = bms_add_member(*rtes, ((Var *) node)->varno);
	return false;
}

/* Returns the indexes of the RTEs whose columns an expression or a lateral RTE uses. */
Bitmapset *
tree_varnos(void *node)
{
	Bitmapset *rtes = NULL;

	tree_search(node, note_varno, &rtes);
	return rtes;
}

/* Returns the RTE that is all of FROM, or NULL. */
RangeTblEntry *
tree_only_rte(const Query *query)
{
	int index = expression_only_entry(query);

	return index > 0 ? rt_fetch(index, query->rtable) : NULL;
}

static bool
note_sublink(Node *node, int depth, void *argument)
{
	List **sublinks = argument;

	if (depth == 0 && IsA(node, SubLink) && tree_reads_tables(((SubLink *) node)->subselect))
		*sublinks = lappend(*sublinks, node);
	return false;
}

/* Returns the subqueries in the expressions of this query level that read tables. */
List *
tree_sublinks(void *node)
{
	List *sublinks = NIL;

	tree_search(node, note_sublink, &sublinks);
	return sublinks;
}

static bool
note_equated(Node *node, int depth, void *argument)
{
	const OpExpr *test = (OpExpr *) node;
	List **values = argument;

	if (depth == 0 && IsA(node, OpExpr) && list_length(test->args) == 2 &&
		op_mergejoinable(test->opno, exprType(linitial(test->args))) &&
		contain_vars_of_level(linitial(test->args), 0) &&
		contain_vars_of_level(lsecond(test->args), 0))
		*values = list_concat(*values, test->args);
	return false;
}

/*
 * Returns both sides of each equality between columns, or expressions of such, in a join's
 * conditions.
 */
List *
tree_equated(const Query *query)
{
	List *values = NIL;

	if (list_length(query->rtable) > 1)
		tree_search(query->jointree, note_equated, &values);
	return values;
}

/* Returns the row type of the targets, with columns called c1, c2 and so on. */
TupleDesc
tree_row_type(List *targets)
{
	TupleDesc type = CreateTemplateTupleDesc(ExecCleanTargetListLength(targets));

	for (int i = 0; i < type->natts; i++)
	{
		Node *value = (Node *) list_nth_node(TargetEntry, targets, i)->expr;
		AttrNumber column = (AttrNumber) (i + 1);

		TupleDescInitEntry(type, column, psprintf("c%d", column), exprType(value),
						   exprTypmod(value), 0);
		if (OidIsValid(exprCollation(value)))
			TupleDescInitEntryCollation(type, column, exprCollation(value));
	}
	return type;
}

/* SELECT the expressions FROM the RTEs. */
Query *
tree_select(List *rtes, List *expressions)
{
	Query *query = makeNode(Query);
	ListCell *cell;

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = rtes;
	query->jointree = makeFromExpr(NIL, NULL);
	foreach(cell, rtes)
	{
		RangeTblRef *reference = makeNode(RangeTblRef);

		reference->rtindex = foreach_current_index(cell) + 1;
		query->jointree->fromlist = lappend(query->jointree->fromlist, reference);
	}
	foreach(cell, expressions)
		tree_add_target(query, lfirst(cell));
	return query;
}

static RangeTblEntry *
make_rte(RTEKind kind, const char *name, int width)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = kind;
	rte->eref = makeAlias(name, NIL);
	rte->inFromCl = true;
	for (int i = 1; i <= width; i++)
		rte->eref->colnames = lappend(rte->eref->colnames, makeString(psprintf("c%d", i)));
	return rte;
}

RangeTblEntry *
tree_subquery(Query *query)
{
	RangeTblEntry *rte =
		make_rte(RTE_SUBQUERY, "subquery", ExecCleanTargetListLength(query->targetList));

	rte->subquery = query;
	return rte;
}

/*
 * Returns an RTE for rows that the executor finds by name, or that are put in its place
 * beforehand.
 */
RangeTblEntry *
tree_named(const char *name, TupleDesc type)
{
	RangeTblEntry *rte = make_rte(RTE_NAMEDTUPLESTORE, name, type->natts);

	rte->enrname = pstrdup(name);
	for (int i = 0; i < type->natts; i++)
	{
		rte->coltypes = lappend_oid(rte->coltypes, TupleDescAttr(type, i)->atttypid);
		rte->coltypmods = lappend_int(rte->coltypmods, TupleDescAttr(type, i)->atttypmod);
		rte->colcollations = lappend_oid(rte->colcollations, TupleDescAttr(type, i)->attcollation);
	}
	return rte;
}

/* Returns a stand-in for an RTE that is no longer used, so that the others keep their numbers. */
RangeTblEntry *
tree_blank(void)
{
	return make_rte(RTE_RESULT, "unused", 0);
}

static Expr *
column_of(int rtindex, TupleDesc type, int index)
{
	Form_pg_attribute column = TupleDescAttr(type, index);

	return (Expr *) makeVar(rtindex, (AttrNumber) (index + 1), column->atttypid, column->atttypmod,
							column->attcollation, 0);
}

/* Returns Vars for the first columns of an RTE. */
List *
tree_columns(int rtindex, TupleDesc type, int count)
{
	List *columns = NIL;

	for (int i = 0; i < count; i++)
		columns = lappend(columns, column_of(rtindex, type, i));
	return columns;
}

/*
 * Reads a table's first columns, with a null for each that is not in the set. No
 * privilege is needed and no policy applies: the caller has seen to both.
 */
Query *
tree_scan(Oid relation, const Bitmapset *columns, int width)
{
	ParseState *state = make_parsestate(NULL);
	Relation table = table_open(relation, AccessShareLock);
	Query *query;

	addRangeTableEntryForRelation(state, table, AccessShareLock, NULL, true, true);
	query = tree_select(state->p_rtable, NIL);
	compat_check_rights_as(query, state, BOOTSTRAP_SUPERUSERID);
	for (int i = 0; i < width; i++)
		tree_add_target(query, bms_is_member(i + 1, columns)
								   ? column_of(1, RelationGetDescr(table), i)
								   : (Expr *) makeBoolConst(false, true));
	table_close(table, NoLock);
	return query;
}

AttrNumber
tree_add_target(Query *query, Expr *expression)
{
	AttrNumber column = (AttrNumber) (list_length(query->targetList) + 1);

	query->targetList = lappend(
		query->targetList, makeTargetEntry(expression, column, psprintf("c%d", column), false));
	return column;
}

void
tree_add_condition(Query *query, Expr *condition)
{
	query->jointree->quals = make_and_qual(query->jointree->quals, (Node *) condition);
}

static Node *
make_bound(int64 rows)
{
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(rows), false,
							  FLOAT8PASSBYVAL);
}

/*
 * Adds OFFSET 0, which keeps the planner from moving outer conditions and expressions into
 * the query.
 */
void
tree_add_fence(Query *query)
{
	if (query->limitCount != NULL || query->limitOffset != NULL)
		return;
	query->limitOffset = make_bound(0);
	query->limitOption = LIMIT_OPTION_COUNT;
}

void
tree_add_limit(Query *query, int64 count)
{
	Assert(query->limitCount == NULL);
	query->limitCount = make_bound(count);
	query->limitOption = LIMIT_OPTION_COUNT;
}

/* Tests the value itself, also if it is a row. */
Expr *
tree_is_null(Expr *expression)
{
	NullTest *test = makeNode(NullTest);

	test->arg = expression;
	test->nulltesttype = IS_NULL;
	test->location = -1;
	return (Expr *) test;
}

static bool
is_own_sublink(Node *node, int depth, void *argument)
{
	return depth == 0 && IsA(node, SubLink);
}

/* Makes the query's flags tell what its expressions now hold. */
void
tree_set_flags(Query *query)
{
	query->hasAggs = contain_aggs_of_level((Node *) query->targetList, 0) ||
					 contain_aggs_of_level(query->havingQual, 0);
	query->hasWindowFuncs = contain_windowfuncs((Node *) query->targetList);
	query->hasTargetSRFs = expression_returns_set((Node *) query->targetList);
	query->hasSubLinks = tree_search(query, is_own_sublink, NULL);
}

/* Has the subquery compute an expression that was found at this depth, and refers to the result. */
Var *
tree_lower(Lowering *lowering, Node *expression, int depth)
{
	int column = 0;

	expression = copyObject(expression);
	if (depth > 0)
		IncrementVarSublevelsUp(expression, -depth, depth);
	while (column < list_length(lowering->expressions) &&
		   !equal(list_nth(lowering->expressions, column), expression))
		column++;
	if (column == list_length(lowering->expressions))
		lowering->expressions = lappend(lowering->expressions, expression);
	return makeVar(lowering->rtindex, (AttrNumber) (column + 1), exprType(expression),
				   exprTypmod(expression), exprCollation(expression), depth);
}
