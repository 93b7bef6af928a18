/*
 * bodies.c
 *	  Find a function that is called immutable, but plainly reads a table or the clock.
 *
 * PostgreSQL takes the label on trust. We look where we can be sure: at all of an SQL-standard
 * body or a view, and at what a quoted body calls or selects from. What is hidden from us,
 * such as a function in C, is covered by the label of the function that the query calls.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ivm/check/bodies.h"
#include "ivm/check/conversions.h"
#include "ivm/check/quoted_body.h"
#include "ivm/check/volatility.h"
#include "ivm/tree/query_utils.h"

typedef struct Inspection
{
	Oid function;	 /* the innermost that is being looked at; InvalidOid in the query itself */
	List *functions; /* that have been looked at */
	List *inlined;	 /* that have been looked at as parts of the query */
	List *views;
	char *reason;
} Inspection;

static bool inspect_node(Node *node, int depth, void *argument);
static bool inspect_function(Oid function, void *argument);

static bool
refuse(Inspection *inspection, const char *deed)
{
	inspection->reason =
		psprintf("the query uses %s(), which %s", get_func_name(inspection->function), deed);
	return true;
}

static bool
inspect_relation(Oid relation, Inspection *inspection)
{
	if (get_rel_relkind(relation) != RELKIND_VIEW)
		return refuse(inspection,
					  psprintf("reads table \"%s\"; name that in the query instead, to have its "
							   "changes followed",
							   get_rel_name(relation)));
	if (list_member_oid(inspection->views, relation))
		return false;
	inspection->views = lappend_oid(inspection->views, relation);
	return tree_search(tree_of_view(relation), inspect_node, inspection);
}

static bool
inspect_body(HeapTuple function, Inspection *inspection)
{
	bool isnull;
	Datum body = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosqlbody, &isnull);
	BodyReads reads;
	ListCell *cell;

	if (!isnull)
		return tree_search(stringToNode(TextDatumGetCString(body)), inspect_node, inspection);

	reads = quoted_body_reads(function);
	foreach(cell, reads.relations)
	{
		if (OidIsValid(inspection->function) && inspect_relation(lfirst_oid(cell), inspection))
			return true;
	}
	foreach(cell, reads.functions)
	{
		if (lfirst_oid(cell) >= FirstNormalObjectId &&
			inspect_function(lfirst_oid(cell), inspection))
			return true;
	}
	return false;
}

static bool
inspect_aggregate(Oid function, Inspection *inspection)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(function));
	Form_pg_aggregate form = tuple != NULL ? (Form_pg_aggregate) GETSTRUCT(tuple) : NULL;

	return form != NULL &&
		   (inspect_function(form->aggtransfn, inspection) ||
			(OidIsValid(form->aggfinalfn) && inspect_function(form->aggfinalfn, inspection)));
}

static bool
inspect_function(Oid function, void *argument)
{
	Inspection *inspection = argument;
	Oid caller = inspection->function;
	HeapTuple tuple;
	bool found;

	check_stack_depth();
	if (function < FirstNormalObjectId)
		return OidIsValid(caller) && !volatility_is_deterministic(function) &&
			   refuse(inspection, volatility_describe_call(function));
	if (list_member_oid(inspection->functions, function) ||
		(tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function))) == NULL)
		return false;

	/* A stable function that the query calls has been inlined, and checked as a part of it. */
	if (OidIsValid(caller) || func_volatile(function) != PROVOLATILE_STABLE)
	{
		inspection->functions = lappend_oid(inspection->functions, function);
		inspection->function = function;
	}
	else if (list_member_oid(inspection->inlined, function))
		return false;
	else
		inspection->inlined = lappend_oid(inspection->inlined, function);
	found = inspect_aggregate(function, inspection) || inspect_body(tuple, inspection);
	inspection->function = caller;
	return found;
}

static bool
inspect_node(Node *node, int depth, void *argument)
{
	Inspection *inspection = argument;
	Oid parsed;

	if (check_functions_in_node(node, inspect_function, inspection))
		return true;
	if (!OidIsValid(inspection->function))
		return false;

	if (IsA(node, RangeTblEntry) && ((RangeTblEntry *) node)->rtekind == RTE_RELATION)
		return inspect_relation(((RangeTblEntry *) node)->relid, inspection);
	if (IsA(node, SQLValueFunction))
		return refuse(inspection, "uses CURRENT_DATE, CURRENT_USER or the like");
	parsed = conversions_parsed_unstable_type(node);
	return OidIsValid(parsed) && refuse(inspection, conversions_describe_parsing(parsed));
}

/* Looks only inside the functions that the query calls. Returns NULL if it finds nothing. */
char *
bodies_unsupported_reason(Query *query)
{
	Inspection inspection = {0};

	tree_search(query, inspect_node, &inspection);
	return inspection.reason;
}
