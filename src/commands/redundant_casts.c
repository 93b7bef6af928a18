/*
 * redundant_casts.c
 *	  Keep a cast that PostgreSQL has spelled out from changing a result when types change.
 *
 * A query that is printed and read again, as in a dump and restore, has its implicit casts as
 * explicit ones. "a + b::bigint" is harmless while b is an integer, but rounds once it is numeric.
 * Nothing tells such a cast from one that the user wrote. So a cast without which the query is
 * the same counts as doubtful, and a new type is refused if it makes that cast matter.
 *
 * User: the view's owner, as analysis puts literals through their domains' checks.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/view.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/ruleutils.h"

#include "catalog/run_as.h"
#include "commands/commands.h"
#include "commands/query_view.h"
#include "commands/redundant_casts.h"
#include "util/sql.h"

typedef struct Reading
{
	const char *text;
	char *meaning;
} Reading;

/* Returns the field that says how a node is printed, or NULL if the node cannot be a cast. */
static CoercionForm *
form_of(Node *node)
{
	switch (nodeTag(node))
	{
		case T_FuncExpr:
			return &((FuncExpr *) node)->funcformat;
		case T_RelabelType:
			return &((RelabelType *) node)->relabelformat;
		case T_CoerceViaIO:
			return &((CoerceViaIO *) node)->coerceformat;
		case T_ArrayCoerceExpr:
			return &((ArrayCoerceExpr *) node)->coerceformat;
		default:
			return NULL;
	}
}

/* Appends the explicit casts in a tree to a list. */
static bool
collect_casts(Node *node, void *casts)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_casts, casts, QTW_IGNORE_JOINALIASES);
	if (form_of(node) != NULL && *form_of(node) == COERCE_EXPLICIT_CAST)
		*(List **) casts = lappend(*(List **) casts, node);
	return expression_tree_walker(node, collect_casts, casts);
}

static List *
explicit_casts(Query *query)
{
	List *casts = NIL;

	(void) collect_casts((Node *) query, &casts);
	return casts;
}

static void
read_text(void *argument)
{
	Reading *reading = argument;
	Statement statement = {.text = reading->text, .query = sql_parse(reading->text)};

	reading->meaning = pg_get_querydef(create_analyze_query(&statement), false);
}

/* Returns a query's text with its casts spelled out, or an empty one if the query is in error. */
static const char *
meaning_of(const char *text)
{
	Reading reading = {.text = text};

	return scope_try_optional(read_text, &reading) == NULL ? reading.meaning : "";
}

/* Lists the view's RedundantCasts. Its sources must still have their former types. */
List *
redundant_casts_find(Oid view)
{
	Scope owner = run_as_owner(view);
	Scope scope = query_view_enter_text_scope();
	Query *query = query_view_read(view);
	List *casts = explicit_casts(query);
	const char *text = query_view_print_without_casts(query);
	const char *meaning = casts != NIL ? meaning_of(text) : NULL;
	List *redundant = NIL;
	ListCell *cell;

	foreach(cell, casts)
	{
		RedundantCast *cast = palloc(sizeof(RedundantCast));

		*form_of(lfirst(cell)) = COERCE_IMPLICIT_CAST;
		*cast = (RedundantCast){exprType(lfirst(cell)), query_view_print_without_casts(query)};
		*form_of(lfirst(cell)) = COERCE_EXPLICIT_CAST;
		if (strcmp(cast->query, text) != 0 && strcmp(meaning_of(cast->query), meaning) == 0)
			redundant = lappend(redundant, cast);
	}
	scope_leave(scope);
	scope_leave(owner);
	return redundant;
}

/*
 * Refuses a query if one of the casts is no longer redundant, now that types have changed.
 * The caller is the owner, in query_view_enter_text_scope().
 */
void
redundant_casts_check(List *casts, const char *query)
{
	const char *meaning = casts != NIL ? meaning_of(query) : NULL;
	ListCell *cell;

	foreach(cell, casts)
	{
		const RedundantCast *cast = lfirst(cell);

		if (strcmp(meaning_of(cast->query), meaning) != 0)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("its query has a redundant cast to %s, which the new type would give "
						   "an effect",
						   format_type_be(cast->type)),
					errhint("A restore, or a change of columns upstream, spells out implicit "
							"casts. First give the table its query without that cast, with ALTER "
							"MATERIALIZED TABLE ... AS."));
	}
}

/* Stores a query that means the same as the view's, if they differ in which casts are explicit. */
void
redundant_casts_match(Oid view, Query *query)
{
	if (list_length(explicit_casts(query_view_read(view))) == list_length(explicit_casts(query)))
		return;
	StoreViewQuery(view, copyObject(query), true);
	CommandCounterIncrement();
}
