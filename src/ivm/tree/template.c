/*
 * template.c
 *	  Analyze SQL in which t1, t2 and so on stand for given queries.
 *
 * Their columns are called c1, c2 and so on. So no name or expression of a user's
 * is ever printed and parsed again. The search path must be pg_catalog's.
 */
#include "postgres.h"

#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/queryenvironment.h"

#include "ivm/tree/normalize.h"
#include "ivm/tree/query_utils.h"
#include "ivm/tree/template.h"
#include "util/sql.h"

/* Returns a shell, which has yet to be filled with the inputs or with others of their types. */
Query *
template_analyze(const char *sql, List *inputs)
{
	ErrorContextCallback callback = {error_context_stack, sql_hide_cursor, NULL};
	QueryEnvironment *environment = create_queryEnv();
	Query *shell;
	ListCell *cell;

	foreach(cell, inputs)
	{
		EphemeralNamedRelation input = palloc0(sizeof(EphemeralNamedRelationData));

		input->md.name = psprintf("t%d", foreach_current_index(cell) + 1);
		input->md.tupdesc = tree_row_type(lfirst_node(Query, cell)->targetList);
		input->md.enrtype = ENR_NAMED_TUPLESTORE;
		register_ENR(environment, input);
	}
	error_context_stack = &callback;
	shell = parse_analyze_fixedparams(linitial(raw_parser(sql, RAW_PARSE_DEFAULT)), sql, NULL, 0,
									  environment);
	error_context_stack = callback.previous;
	normalize_query(shell);
	return shell;
}

static bool
note_placeholder(Node *node, int depth, void *argument)
{
	List **placeholders = argument;

	if (IsA(node, RangeTblEntry) && ((RangeTblEntry *) node)->rtekind == RTE_NAMEDTUPLESTORE)
		*placeholders = lappend(*placeholders, node);
	return false;
}

/* Returns a copy of the shell that reads the inputs, which must not be correlated. */
Query *
template_fill(const Query *shell, const List *inputs)
{
	Query *query = copyObject(unconstify(Query *, shell));
	List *placeholders = NIL;
	ListCell *cell;

	tree_search(query, note_placeholder, &placeholders);
	foreach(cell, placeholders)
	{
		RangeTblEntry *rte = lfirst(cell);
		int number = (int) strtol(rte->enrname + 1, NULL, 10);

		*rte = *tree_subquery(copyObject(list_nth_node(Query, inputs, number - 1)));
	}
	return query;
}

Query *
template_query(const char *sql, List *inputs)
{
	return template_fill(template_analyze(sql, inputs), inputs);
}
