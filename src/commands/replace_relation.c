/*
 * replace_relation.c
 *	  Write a view's query with one relation in the place of another.
 *
 * The query is printed and analyzed again, so columns are matched by name.
 *
 * User: one with the rights of the view's owner, as analysis runs the checks of domains.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "catalog/pg_catalog_access.h"
#include "commands/commands.h"
#include "commands/query_view.h"
#include "commands/redundant_casts.h"
#include "commands/replace_relation.h"
#include "util/scope.h"
#include "util/sql.h"

typedef struct Replacement
{
	Oid relation;
	Oid replacement;
	int positional_joins; /* how many of the enclosing joins have a list of column aliases */
} Replacement;

static List *
column_names(Oid relation_oid)
{
	Relation relation = relation_open(relation_oid, AccessShareLock);
	List *names = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (!column->attisdropped)
			names = lappend(names, makeString(pstrdup(NameStr(column->attname))));
	}
	relation_close(relation, NoLock);
	return names;
}

static bool
has_column_aliases(const Alias *alias)
{
	return alias != NULL && alias->colnames != NIL;
}

/* Points a FROM item at the replacement, under an alias that keeps its column references good. */
static void
replace_range_var(RangeVar *item, const Replacement *context)
{
	if ((context->positional_joins > 0 || has_column_aliases(item->alias)) &&
		!equal(column_names(context->relation), column_names(context->replacement)))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a list of column aliases needs the same columns in the same order"));
	if (item->alias == NULL)
		item->alias = makeAlias(item->relname, NIL);
	item->schemaname = get_namespace_name(get_rel_namespace(context->replacement));
	item->relname = get_rel_name(context->replacement);
}

/* Replaces the relation in a raw parse tree, where only a CTE has a name without a schema. */
static bool
replace_in_raw_tree(Node *node, Replacement *context)
{
	bool positional;

	if (node == NULL)
		return false;
	if (IsA(node, RangeVar) && ((RangeVar *) node)->schemaname != NULL &&
		catalog_find((RangeVar *) node) == context->relation)
		replace_range_var((RangeVar *) node, context);

	positional = IsA(node, JoinExpr) && has_column_aliases(((JoinExpr *) node)->alias);
	context->positional_joins += positional;
	(void) raw_expression_tree_walker(node, replace_in_raw_tree, context);
	context->positional_joins -= positional;
	return false;
}

/*
 * Removes the aliases of replace_range_var() from the analyzed query. Refuses a query that would
 * still depend on the relation, through its row type or its OID.
 */
static bool
finish_query(Node *node, Replacement *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, finish_query, context, QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;
		const char *name = get_rel_name(context->relation); /* a second use has "_1" after it */

		if (rte->relid == context->replacement && rte->alias != NULL &&
			!has_column_aliases(rte->alias) &&
			strncmp(rte->alias->aliasname, name, strlen(name)) == 0)
			rte->alias = NULL;
		return false;
	}
	if ((IsA(node, Const) && ((Const *) node)->consttype == REGCLASSOID &&
		 DatumGetObjectId(((Const *) node)->constvalue) == context->relation) ||
		((IsA(node, Const) || IsA(node, RowExpr)) &&
		 exprType(node) == get_rel_type_id(context->relation)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the query uses the row type or the OID of \"%s\"",
					   get_rel_name(context->relation)));
	return expression_tree_walker(node, finish_query, context);
}

static Query *
analyze_replaced(const char *text, Replacement *context)
{
	Statement statement = {.text = text, .query = sql_parse(text)};
	Query *query;

	(void) replace_in_raw_tree(statement.query, context);
	query = create_analyze_query(&statement);
	(void) finish_query((Node *) query, context);
	return query;
}

/* Returns the text of the view's query, reading the replacement wherever it read the relation. */
char *
replace_relation_in_view(Oid view, Oid relation, Oid replacement, ImplicitCasts casts)
{
	Replacement context = {.relation = relation, .replacement = replacement};
	List *redundant;
	ListCell *cell;
	char *text;

	Assert(strcmp(namespace_search_path, SCOPE_FIXED_PATH) == 0);
	if (casts == IMPLICIT_CASTS_KEPT)
		return pg_get_querydef(analyze_replaced(catalog_view_query(view), &context), false);

	text = query_view_print_without_casts(
		analyze_replaced(query_view_text_without_casts(view), &context));
	redundant = redundant_casts_find(view);
	foreach(cell, redundant)
	{
		RedundantCast *cast = lfirst(cell);

		cast->query = query_view_print_without_casts(analyze_replaced(cast->query, &context));
	}
	redundant_casts_check(redundant, text);
	return text;
}
