/*
 * check_query.c
 *	  Decide whether a query's result depends on nothing but logged changes.
 *
 * This is an allow-list: a kind of node or table that is not named here is
 * unsupported. The query has been rewritten, so views are looked through.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "ivm/check/bodies.h"
#include "ivm/check/check_query.h"
#include "ivm/check/conversions.h"
#include "ivm/check/volatility.h"
#include "ivm/tree/clock.h"
#include "ivm/tree/grouping_sets.h"
#include "ivm/tree/query_utils.h"

/* Compiling the query takes a time that grows faster than either of these. */
#define MAX_SUBQUERIES 1000
#define MAX_DEPTH 100

typedef struct QueryCheck
{
	List *levels; /* the queries around the node, outermost first */
	char *reason;
	int subqueries;
	Oid name_type;		/* of some value that prints as the name of an object, as a regclass does */
	bool prints_values; /* of any type, as concat() and to_json() do */
	bool is_in_default; /* of a function's argument, which the query does not show */
} QueryCheck;

static bool
refuse(QueryCheck *check, const char *reason)
{
	check->reason = pstrdup(reason);
	return true;
}

static bool
refuse_function(Oid function, void *check)
{
	((QueryCheck *) check)->prints_values |=
		func_volatile(function) == PROVOLATILE_STABLE && conversions_takes_any_type(function);
	return !volatility_is_deterministic(function) &&
		   refuse(check, psprintf("the query %s", volatility_describe_call(function)));
}

/*
 * Checks the functions of a user's aggregate. An aggregate is marked immutable, whatever it
 * calls.
 */
static bool
refuse_aggregate(Oid aggregate, QueryCheck *check)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Form_pg_aggregate form = tuple != NULL ? (Form_pg_aggregate) GETSTRUCT(tuple) : NULL;

	if (form == NULL || aggregate < FirstNormalObjectId)
		return false;
	return refuse_function(form->aggtransfn, check) ||
		   (OidIsValid(form->aggfinalfn) && refuse_function(form->aggfinalfn, check));
}

static bool refuse_node(Node *node, int depth, void *argument);

static bool
belongs_to_query(Node *node, int depth, void *argument)
{
	return IsA(node, Var) || IsA(node, Query);
}

/* Checks the arguments that a call leaves to their defaults, which only the planner fills in. */
static bool
refuse_defaults(Oid function, List *arguments, Oid type, QueryCheck *check)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	bool was_in_default = check->is_in_default;
	ListCell *cell;

	if (tuple == NULL || ((Form_pg_proc) GETSTRUCT(tuple))->pronargs <= list_length(arguments))
		return false;
	check_stack_depth();
	foreach(cell, expand_function_arguments(arguments, false, type, tuple))
	{
		check->is_in_default = true;
		if (!tree_search(lfirst(cell), belongs_to_query, NULL) &&
			tree_search(lfirst(cell), refuse_node, check))
			return true;
	}
	check->is_in_default = was_in_default;
	return false;
}

/* Says what is wrong with a source, or with one of its partitions or children. */
static const char *
describe_storage(Oid relation)
{
	if (get_rel_relkind(relation) == RELKIND_FOREIGN_TABLE)
		return "foreign table";
	if (get_rel_relkind(relation) == RELKIND_MATVIEW)
		return "materialized view";
	if (get_rel_relkind(relation) == RELKIND_SEQUENCE)
		return "sequence";
	if (relation < FirstNormalObjectId)
		return "system table";
	if (get_rel_relkind(relation) == RELKIND_PARTITIONED_TABLE)
		return NULL;

	/* A crash empties it, and no trigger fires. */
	if (get_rel_persistence(relation) != RELPERSISTENCE_PERMANENT)
		return "unlogged or temporary table";
	return get_rel_relkind(relation) == RELKIND_RELATION ? NULL : "relation";
}

static bool
refuse_table(const RangeTblEntry *rte, QueryCheck *check)
{
	const char *name = get_rel_name(rte->relid);
	List *members;
	ListCell *cell;

	/* Before version 16, an expanded view keeps an RTE for the privileges on it. */
	if (rte->relkind == RELKIND_VIEW)
		return false;
	members = find_all_inheritors(rte->relid, AccessShareLock, NULL);
	foreach(cell, members)
	{
		const char *kind = describe_storage(lfirst_oid(cell));

		if (kind != NULL)
			return refuse(
				check, psprintf("the query reads %s \"%s\"", kind, get_rel_name(lfirst_oid(cell))));
	}
	if (rte->tablesample != NULL)
		return refuse(check, "the query uses TABLESAMPLE");
	if (!rte->inh && (list_length(members) > 1 || rte->relkind != RELKIND_RELATION))
		return refuse(check, psprintf("the query reads ONLY \"%s\", which has children", name));
	if (rte->securityQuals != NIL)
		return refuse(check, psprintf("row-level security applies to table \"%s\"", name));
	if (pg_class_aclcheck(rte->relid, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK)
		return refuse(check,
					  psprintf("the owner lacks the TRIGGER privilege on table \"%s\"", name));
	return false;
}

/*
 * Refuses a table that a security barrier hides. Our queries do not keep the barrier, which
 * is harmless if it hides nothing from the owner.
 */
static bool
refuse_hidden_table(Node *node, int depth, void *check)
{
	const RangeTblEntry *rte = (RangeTblEntry *) node;

	return IsA(node, RangeTblEntry) && rte->rtekind == RTE_RELATION &&
		   rte->relkind != RELKIND_VIEW &&
		   pg_class_aclcheck(rte->relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		   refuse(check, psprintf("the owner can read table \"%s\" only through a security barrier",
								  get_rel_name(rte->relid)));
}

static bool
refuse_column(const Var *var, int depth, QueryCheck *check)
{
	const Query *query = list_nth(check->levels, depth - (int) var->varlevelsup);
	const RangeTblEntry *rte = rt_fetch(var->varno, query->rtable);
	bool is_virtual = false;

	if (var->varattno < 0)
		return refuse(check, "the query reads a system column");
	if (var->varattno == 0 && rte->rtekind == RTE_JOIN)
		return refuse(check, "the query uses the whole row of a join");
	if (rte->rtekind == RTE_RELATION)
	{
		Relation table = table_open(rte->relid, NoLock);

		for (int i = 0; i < RelationGetDescr(table)->natts; i++)
			is_virtual |= (var->varattno == 0 || var->varattno == i + 1) &&
						  TupleDescAttr(RelationGetDescr(table), i)->attgenerated == 'v';
		table_close(table, NoLock);
	}
	return is_virtual && refuse(check, "the query reads a virtual generated column");
}

/*
 * Is this the working table of a recursive CTE that is more than *levels outside the search?
 * The inputs of CTEs and of grouping sets get copied, and PostgreSQL can scan a working table in
 * only one place.
 */
static bool
is_outer_working_table(Node *node, int depth, void *levels)
{
	const RangeTblEntry *rte = (RangeTblEntry *) node;

	return IsA(node, RangeTblEntry) && rte->rtekind == RTE_CTE && rte->self_reference &&
		   (int) rte->ctelevelsup > depth + *(int *) levels;
}

/* Refuses a use of the clock that clock_parameterize_conditions() has left. */
static bool
refuse_clock(const Node *node, QueryCheck *check)
{
	const char *use = IsA(node, FuncExpr)
						  ? psprintf("calls %s()", get_func_name(((const FuncExpr *) node)->funcid))
						  : "uses CURRENT_DATE or the like";

	return refuse(
		check,
		psprintf("the query %s outside a condition; keep the clock to WHERE, ON, HAVING "
				 "and an aggregate's FILTER or CASE, and compute the rest in a view over the table",
				 use));
}

static bool
refuse_clauses(Query *query, QueryCheck *check)
{
	List *bounds = list_make2(query->limitCount, query->limitOffset);
	ListCell *cell;

	foreach(cell, query->cteList)
	{
		if (tree_search(lfirst_node(CommonTableExpr, cell)->ctequery, is_outer_working_table,
						&(int){1}))
			return refuse(check, "a recursive query refers to itself inside another WITH query");
	}
	if (query->groupingSets != NIL && tree_search(query, is_outer_working_table, &(int){0}))
		return refuse(check,
					  "a recursive query refers to itself under GROUPING SETS, ROLLUP or CUBE");
	if (grouping_sets_repeat_doubtful_key(query))
		return refuse(check,
					  "a key of grouping sets that has a subquery, or no column, may be used "
					  "a second time; compute the key in FROM");
	if (query->rowMarks != NIL)
		return refuse(check, "the query uses FOR UPDATE or FOR SHARE");
	foreach(cell, query->windowClause)
		bounds = lappend(lappend(bounds, lfirst_node(WindowClause, cell)->startOffset),
						 lfirst_node(WindowClause, cell)->endOffset);
	return checkExprHasSubLink((Node *) bounds) &&
		   refuse(check, "the query has a subquery in LIMIT, OFFSET or a window frame");
}

static bool
refuse_node(Node *node, int depth, void *argument)
{
	QueryCheck *check = argument;
	Oid parsed = conversions_parsed_unstable_type(node);

	if (OidIsValid(parsed))
		return refuse(check, psprintf("the query %s", conversions_describe_parsing(parsed)));
	if (clock_is_named(node) && !check->is_in_default)
		return refuse_clock(node, check);
	if (check_functions_in_node(node, refuse_function, check))
		return true;
	if (!OidIsValid(check->name_type))
		check->name_type = conversions_name_type(node);
	check->prints_values |=
		IsA(node, CoerceViaIO) || IsA(node, XmlExpr) || compat_is_json_node(node);
	switch (nodeTag(node))
	{
		case T_Query:
			check->levels = lappend(list_truncate(check->levels, depth), node);
			return refuse_clauses((Query *) node, check);
		case T_RangeTblEntry:
			if (((RangeTblEntry *) node)->security_barrier)
				return tree_search(node, refuse_hidden_table, check);
			return ((RangeTblEntry *) node)->rtekind == RTE_RELATION &&
				   refuse_table((RangeTblEntry *) node, check);
		case T_Var:
			return refuse_column((Var *) node, depth, check);
		case T_FuncExpr:
			return refuse_defaults(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args,
								   exprType(node), check);
		case T_Aggref:
			return refuse_aggregate(((Aggref *) node)->aggfnoid, check);
		case T_WindowFunc:
			return refuse_aggregate(((WindowFunc *) node)->winfnoid, check);
		case T_SQLValueFunction:
			return refuse(check, "the query uses CURRENT_DATE, CURRENT_USER or the like");
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CTECycleClause:
		case T_CTESearchClause:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CoerceToDomain:
		case T_CoerceViaIO:
		case T_CollateExpr:
		case T_CommonTableExpr:
		case T_Const:
		case T_ConvertRowtypeExpr:
		case T_DistinctExpr:
		case T_FieldSelect:
		case T_FromExpr:
		case T_GroupingFunc:
		case T_JoinExpr:
		case T_List:
		case T_MinMaxExpr:
		case T_NamedArgExpr:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_Param:
		case T_RangeTblFunction:
		case T_RangeTblRef:
		case T_RelabelType:
		case T_RowCompareExpr:
		case T_RowExpr:
		case T_ScalarArrayOpExpr:
		case T_SetOperationStmt:
		case T_SortGroupClause:
		case T_SubLink:
		case T_SubscriptingRef:
		case T_TableFunc:
		case T_TargetEntry:
		case T_XmlExpr:
			return false;
		default:
			return !compat_is_json_node(node) &&
				   refuse(check, "the query has an expression of an unknown kind");
	}
}

/* A place in the query as it will be once each use of a CTE has been replaced with a copy. */
typedef struct Nesting
{
	QueryCheck *check;
	List *levels; /* whose CTEs are in scope, innermost first */
	int depth;
	int copies; /* one for each grouping set of each query around it */
} Nesting;

static bool
refuse_size(Node *node, Nesting *outer)
{
	Nesting inner = *outer;
	const RangeTblEntry *rte = (RangeTblEntry *) node;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		if (++inner.depth > MAX_DEPTH)
			return refuse(outer->check,
						  psprintf("the query nests subqueries more than %d deep", MAX_DEPTH));
		inner.copies *= grouping_sets_count((Query *) node);
		outer->check->subqueries += inner.copies;
		if (outer->check->subqueries > MAX_SUBQUERIES)
			return refuse(outer->check,
						  psprintf("the query has more than %d subqueries, counting each use of a "
								   "view or CTE, and each grouping set",
								   MAX_SUBQUERIES));
		inner.levels = lcons(node, list_copy(outer->levels));
		return query_tree_walker((Query *) node, refuse_size, &inner,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_CTE_SUBQUERIES);
	}
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, refuse_size, outer);
	if (rte->rtekind != RTE_CTE || rte->self_reference)
		return false;

	inner.levels = list_copy_tail(outer->levels, (int) rte->ctelevelsup);
	foreach(cell, linitial_node(Query, inner.levels)->cteList)
	{
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, rte->ctename) == 0)
			return refuse_size(lfirst_node(CommonTableExpr, cell)->ctequery, &inner);
	}
	return false;
}

/* Returns the reason why the current user cannot have the query maintained, or NULL. */
char *
check_query_unsupported_reason(Query *query)
{
	QueryCheck check = {0};

	if (tree_search(query, refuse_node, &check))
		return check.reason;
	if (check.prints_values && OidIsValid(check.name_type))
		return psprintf("the query may print a %s, whose text follows renames",
						format_type_be(check.name_type));
	if (refuse_size((Node *) query, &(Nesting){&check, NIL, 0, 1}))
		return check.reason;
	return bodies_unsupported_reason(query);
}

/*
 * Starts the executor on a plan that has the level's tables and does nothing. Calling its check
 * of privileges directly would crash hooks, such as pgaudit's, that expect a statement around it.
 */
static bool
check_level(Node *node, int depth, void *argument)
{
	PlannedStmt *plan;
	QueryDesc *execution;

	if (!IsA(node, Query))
		return false;
	plan = makeNode(PlannedStmt);
	plan->commandType = CMD_SELECT;
	plan->planTree = (Plan *) makeNode(Result);
	plan->rtable = ((Query *) node)->rtable;
	plan->stmt_location = -1;
	compat_copy_rights(plan, (Query *) node);

	execution = CreateQueryDesc(plan, "privileges of a materialized table",
								ActiveSnapshotSet() ? GetActiveSnapshot() : InvalidSnapshot,
								InvalidSnapshot, None_Receiver, NULL, NULL, 0);
	ExecutorStart(execution, EXEC_FLAG_EXPLAIN_ONLY);
	ExecutorEnd(execution);
	FreeQueryDesc(execution);
	return false;
}

/* Raises the error that running the query would raise for want of a privilege on a table. */
void
check_query_privileges(Query *query)
{
	tree_search(query, check_level, NULL);
}
