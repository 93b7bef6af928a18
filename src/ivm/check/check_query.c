/*
 * check_query.c
 *	  Decide whether a query's result depends on nothing but logged changes.
 *
 * This is an allow-list: a kind of node or table that is not named here is an
 * obstacle. The query has been rewritten, so views are looked through.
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
#include "ivm/tree/query_utils.h"
#include "ivm/check/volatility.h"

/* Each refresh compiles the query, in a time that grows faster than either of these. */
#define MAX_SUBQUERIES 1000
#define MAX_DEPTH 100

typedef struct Survey
{
	List *levels; /* the queries around the node, outermost first */
	char *obstacle;
	int subqueries;
	Oid name_type;		/* of some value that prints as the name of an object, as a regclass does */
	bool prints_values; /* of any type, as concat() and to_json() do */
} Survey;

static bool
refuse(Survey *survey, const char *obstacle)
{
	survey->obstacle = pstrdup(obstacle);
	return true;
}

static bool
refuse_function(Oid function, void *survey)
{
	((Survey *) survey)->prints_values |=
		func_volatile(function) == PROVOLATILE_STABLE && conversions_takes_any_type(function);
	return !volatility_is_deterministic(function) &&
		   refuse(survey, psprintf("the query %s", volatility_describe_call(function)));
}

/* An aggregate is marked immutable, whatever it calls. */
static bool
refuse_aggregate(Oid aggregate, Survey *survey)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Form_pg_aggregate form = tuple != NULL ? (Form_pg_aggregate) GETSTRUCT(tuple) : NULL;

	if (form == NULL || aggregate < FirstNormalObjectId)
		return false;
	return refuse_function(form->aggtransfn, survey) ||
		   (OidIsValid(form->aggfinalfn) && refuse_function(form->aggfinalfn, survey));
}

static bool refuse_node(Node *node, int depth, void *argument);

static bool
belongs_to_query(Node *node, int depth, void *argument)
{
	return IsA(node, Var) || IsA(node, Query);
}

/* Only the planner fills in the arguments that a call leaves to their defaults. */
static bool
refuse_defaults(Oid function, List *arguments, Oid type, Survey *survey)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	ListCell *cell;

	if (tuple == NULL || ((Form_pg_proc) GETSTRUCT(tuple))->pronargs <= list_length(arguments))
		return false;
	check_stack_depth();
	foreach(cell, expand_function_arguments(arguments, false, type, tuple))
	{
		if (!tree_search(lfirst(cell), belongs_to_query, NULL) &&
			tree_search(lfirst(cell), refuse_node, survey))
			return true;
	}
	return false;
}

/* What is wrong with a source, or with one of its partitions or children. */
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
refuse_table(const RangeTblEntry *entry, Survey *survey)
{
	const char *name = get_rel_name(entry->relid);
	List *members;
	ListCell *cell;

	/* Before version 16, an expanded view keeps an entry for the privileges on it. */
	if (entry->relkind == RELKIND_VIEW)
		return false;
	members = find_all_inheritors(entry->relid, AccessShareLock, NULL);
	foreach(cell, members)
	{
		const char *kind = describe_storage(lfirst_oid(cell));

		if (kind != NULL)
			return refuse(survey, psprintf("the query reads %s \"%s\"", kind,
										   get_rel_name(lfirst_oid(cell))));
	}
	if (entry->tablesample != NULL)
		return refuse(survey, "the query uses TABLESAMPLE");
	if (!entry->inh && (list_length(members) > 1 || entry->relkind != RELKIND_RELATION))
		return refuse(survey, psprintf("the query reads ONLY \"%s\", which has children", name));
	if (entry->securityQuals != NIL)
		return refuse(survey, psprintf("row-level security applies to table \"%s\"", name));
	if (pg_class_aclcheck(entry->relid, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK)
		return refuse(survey,
					  psprintf("the owner lacks the TRIGGER privilege on table \"%s\"", name));
	return false;
}

/* Our queries do not keep the barrier, which is harmless if it hides nothing from the owner. */
static bool
refuse_hidden_table(Node *node, int depth, void *survey)
{
	const RangeTblEntry *entry = (RangeTblEntry *) node;

	return IsA(node, RangeTblEntry) && entry->rtekind == RTE_RELATION &&
		   entry->relkind != RELKIND_VIEW &&
		   pg_class_aclcheck(entry->relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		   refuse(survey,
				  psprintf("the owner can read table \"%s\" only through a security barrier",
						   get_rel_name(entry->relid)));
}

static bool
refuse_column(const Var *var, int depth, Survey *survey)
{
	const Query *query = list_nth(survey->levels, depth - (int) var->varlevelsup);
	const RangeTblEntry *entry = rt_fetch(var->varno, query->rtable);
	bool is_virtual = false;

	if (var->varattno < 0)
		return refuse(survey, "the query reads a system column");
	if (var->varattno == 0 && entry->rtekind == RTE_JOIN)
		return refuse(survey, "the query uses the whole row of a join");
	if (entry->rtekind == RTE_RELATION)
	{
		Relation table = table_open(entry->relid, NoLock);

		for (int i = 0; i < RelationGetDescr(table)->natts; i++)
			is_virtual |= (var->varattno == 0 || var->varattno == i + 1) &&
						  TupleDescAttr(RelationGetDescr(table), i)->attgenerated == 'v';
		table_close(table, NoLock);
	}
	return is_virtual && refuse(survey, "the query reads a virtual generated column");
}

static bool
refuse_clauses(Query *query, Survey *survey)
{
	List *bounds = list_make2(query->limitCount, query->limitOffset);
	ListCell *cell;

	foreach(cell, query->cteList)
	{
		if (lfirst_node(CommonTableExpr, cell)->cterecursive)
			return refuse(survey, "the query uses WITH RECURSIVE");
	}
	if (query->groupingSets != NIL)
		return refuse(survey, "the query uses GROUPING SETS, ROLLUP or CUBE");
	if (query->rowMarks != NIL)
		return refuse(survey, "the query uses FOR UPDATE or FOR SHARE");
	foreach(cell, query->windowClause)
		bounds = lappend(lappend(bounds, lfirst_node(WindowClause, cell)->startOffset),
						 lfirst_node(WindowClause, cell)->endOffset);
	return checkExprHasSubLink((Node *) bounds) &&
		   refuse(survey, "the query has a subquery in LIMIT, OFFSET or a window frame");
}

static bool
refuse_node(Node *node, int depth, void *argument)
{
	Survey *survey = argument;
	Oid parsed = conversions_parsed_time_type(node);

	if (OidIsValid(parsed))
		return refuse(survey, psprintf("the query %s", conversions_describe_parsing(parsed)));
	if (check_functions_in_node(node, refuse_function, survey))
		return true;
	if (!OidIsValid(survey->name_type))
		survey->name_type = conversions_name_type(node);
	survey->prints_values |=
		IsA(node, CoerceViaIO) || IsA(node, XmlExpr) || compat_is_json_node(node);
	switch (nodeTag(node))
	{
		case T_Query:
			survey->levels = lappend(list_truncate(survey->levels, depth), node);
			return refuse_clauses((Query *) node, survey);
		case T_RangeTblEntry:
			if (((RangeTblEntry *) node)->security_barrier)
				return tree_search(node, refuse_hidden_table, survey);
			return ((RangeTblEntry *) node)->rtekind == RTE_RELATION &&
				   refuse_table((RangeTblEntry *) node, survey);
		case T_Var:
			return refuse_column((Var *) node, depth, survey);
		case T_FuncExpr:
			return refuse_defaults(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args,
								   exprType(node), survey);
		case T_Aggref:
			return refuse_aggregate(((Aggref *) node)->aggfnoid, survey);
		case T_WindowFunc:
			return refuse_aggregate(((WindowFunc *) node)->winfnoid, survey);
		case T_GroupingFunc:
			return refuse(survey, "the query uses GROUPING");
		case T_SQLValueFunction:
			return refuse(survey, "the query uses CURRENT_DATE, CURRENT_USER or the like");
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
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
				   refuse(survey, "the query has an expression of an unknown kind");
	}
}

/* A place in the query as it will be once each use of a CTE has been replaced with a copy. */
typedef struct Nesting
{
	Survey *survey;
	List *levels; /* whose CTEs are in scope, innermost first */
	int depth;
} Nesting;

static bool
refuse_size(Node *node, Nesting *outer)
{
	Nesting inner = *outer;
	const RangeTblEntry *entry = (RangeTblEntry *) node;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		if (++inner.depth > MAX_DEPTH)
			return refuse(outer->survey,
						  psprintf("the query nests subqueries more than %d deep", MAX_DEPTH));
		if (++outer->survey->subqueries > MAX_SUBQUERIES)
			return refuse(outer->survey,
						  psprintf("the query has more than %d subqueries, counting each use of a "
								   "view or CTE",
								   MAX_SUBQUERIES));
		inner.levels = lcons(node, list_copy(outer->levels));
		return query_tree_walker((Query *) node, refuse_size, &inner,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_CTE_SUBQUERIES);
	}
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, refuse_size, outer);
	if (entry->rtekind != RTE_CTE)
		return false;

	inner.levels = list_copy_tail(outer->levels, (int) entry->ctelevelsup);
	foreach(cell, linitial_node(Query, inner.levels)->cteList)
	{
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, entry->ctename) == 0)
			return refuse_size(lfirst_node(CommonTableExpr, cell)->ctequery, &inner);
	}
	return false;
}

/* Returns the reason why the current user cannot have the query maintained, or NULL. */
char *
check_query_unsupported_reason(Query *query)
{
	Survey survey = {0};

	if (tree_search(query, refuse_node, &survey))
		return survey.obstacle;
	if (survey.prints_values && OidIsValid(survey.name_type))
		return psprintf("the query may print a %s, whose text follows renames",
						format_type_be(survey.name_type));
	if (refuse_size((Node *) query, &(Nesting){&survey, NIL, 0}))
		return survey.obstacle;
	return bodies_find_obstacle(query);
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
