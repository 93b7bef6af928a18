/*
 * query_view.c
 *	  Replace the view that holds a materialized table's query, and keep it out of messages.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_trigger.h"
#include "commands/tablecmds.h"
#include "commands/view.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "catalog/definition_io.h"
#include "catalog/definition_trigger.h"
#include "catalog/dependency_graph.h"
#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/run_as.h"
#include "commands/commands.h"
#include "commands/query_view.h"
#include "distribution/partition/propagate.h"
#include "util/sql.h"

/* Returns the materialized table whose query the view holds, or InvalidOid. */
Oid
query_view_table(Oid view)
{
	ListCell *cell;

	foreach(cell, catalog_dependents(RelationRelationId, view, TriggerRelationId))
	{
		const DefinitionTrigger *def_trigger = definition_trigger_by_oid(lfirst_oid(cell));

		if (def_trigger != NULL &&
			definition_owned_view(def_trigger->table, catalog_owner(def_trigger->table)) == view)
			return def_trigger->table;
	}
	return InvalidOid;
}

/* Gives the table a new view, of the statement's query. */
void
query_view_replace(const Statement *statement, Oid table)
{
	MatTableDef *materialization = definition_read_materialization(table);
	Oid old_view = definition_owned_view(table, catalog_owner(table));

	materialization->view = materialized_create_view(statement, get_rel_namespace(table));
	ATExecChangeOwner(materialization->view, catalog_owner(table), true, AccessExclusiveLock);
	definition_write_materialization(table, materialization);
	if (OidIsValid(old_view))
		performDeletion(&(ObjectAddress){RelationRelationId, old_view, 0}, DROP_RESTRICT,
						PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
	propagate_names(table);
	graph_check_no_cycle(table);
}

/*
 * Gives a view a query that reads nothing, for the time in which its sources are retyped. With
 * its own, it would take their values for those of the former types.
 */
void
query_view_empty(Oid view)
{
	Relation relation = table_open(view, AccessExclusiveLock);
	Query *query = makeNode(Query);
	Scope scope;

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, makeBoolConst(false, false));
	for (int i = 0; i < RelationGetDescr(relation)->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);
		Const *null = makeNullConst(column->atttypid, column->atttypmod, column->attcollation);

		query->targetList =
			lappend(query->targetList, makeTargetEntry((Expr *) null, column->attnum,
													   pstrdup(NameStr(column->attname)), false));
	}
	table_close(relation, NoLock);
	scope = run_as_owner(view);
	StoreViewQuery(view, query, true);
	scope_leave(scope);
	CommandCounterIncrement();
}

/* Enters a scope in which a query's text means the same, whoever prints or reads it. */
Scope
query_view_enter_text_scope(void)
{
	Scope scope = scope_enter_portable();

	scope_set("search_path", SCOPE_FIXED_PATH);
	scope_set("transform_null_equals", "off");
	return scope;
}

/* Removes the casts that the parser has put on anything but a constant. */
static Node *
strip_casts(Node *node, void *context)
{
	Node *stripped;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, strip_casts, context,
										   QTW_IGNORE_JOINALIASES);
	stripped = strip_implicit_coercions(node);
	return expression_tree_mutator(IsA(stripped, Const) ? node : stripped, strip_casts, context);
}

/* Prints a query as query_view_text_without_casts() does a view's. */
char *
query_view_print_without_casts(Query *query)
{
	return pg_get_querydef((Query *) strip_casts((Node *) query, NULL), false);
}

/* Names a query's output like the view's columns. A set operation has its first arm's names. */
static void
name_output(Query *query, TupleDesc columns)
{
	Node *arm = query->setOperations;

	for (int i = 0; i < columns->natts; i++)
		list_nth_node(TargetEntry, query->targetList, i)->resname =
			pstrdup(NameStr(TupleDescAttr(columns, i)->attname));
	if (arm == NULL)
		return;
	while (IsA(arm, SetOperationStmt))
		arm = ((SetOperationStmt *) arm)->larg;
	name_output(rt_fetch(castNode(RangeTblRef, arm)->rtindex, query->rtable)->subquery, columns);
}

/* Returns a copy of the view's query, with the present names of its columns. */
Query *
query_view_read(Oid view)
{
	Relation relation = table_open(view, AccessShareLock);
	Query *query = copyObject(get_view_query(relation));

	name_output(query, RelationGetDescr(relation));
	table_close(relation, NoLock);
	return query;
}

/*
 * Returns the view's query as text that suits sources of other types too. pg_get_viewdef()
 * would spell out implicit casts: "a + b" with b::bigint in it would round once b is numeric.
 */
char *
query_view_text_without_casts(Oid view)
{
	return query_view_print_without_casts(query_view_read(view));
}

/* Returns a line of a list of dependents in users' terms, or NULL if it is of no use to them. */
static char *
reword_line(char *line, List *def_triggers)
{
	ListCell *cell;

	foreach(cell, def_triggers)
	{
		const DefinitionTrigger *def_trigger = lfirst(cell);
		Oid table = def_trigger->table;
		ObjectAddress view = {RelationRelationId,
							  definition_owned_view(table, catalog_owner(table)), 0};
		ObjectAddress trigger = {TriggerRelationId, def_trigger->trigger, 0};
		const char *trigger_name = getObjectDescription(&trigger, true);
		const char *view_name = getObjectDescription(&view, true);
		const char *name;

		if (trigger_name == NULL || view_name == NULL)
			continue;
		name = RelationIsVisible(table) ? quote_identifier(get_rel_name(table)) : sql_table(table);

		/* The trigger depends on the view, and on what the condition uses. */
		if (strstr(line, psprintf("%s ", trigger_name)) == line)
			return strstr(line, view_name) != NULL
					   ? NULL
					   : psprintf("FROZEN WHERE of materialized table %s%s", name,
								  line + strlen(trigger_name));
		if (strstr(line, psprintf("%s ", view_name)) == line)
			return psprintf("materialized table %s%s", name, line + strlen(view_name));
	}
	return line;
}

/*
 * Throws the error being caught anew if it refuses a DROP, with materialized tables in the
 * place of their views and triggers. Otherwise returns. PostgreSQL raises that error between
 * two catalog lookups, so it is safe to make more. "context" is the one outside of PG_TRY.
 */
void
query_view_reword_error(MemoryContext context)
{
	MemoryContext caught;
	ErrorData *error;
	List *def_triggers;
	List *lines = NIL;
	char *rest = NULL;

	if (geterrcode() != ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST)
		return;
	caught = MemoryContextSwitchTo(context);
	error = CopyErrorData();
	if (error->detail == NULL || error->funcname == NULL ||
		strcmp(error->funcname, "reportDependentObjects") != 0)
	{
		MemoryContextSwitchTo(caught);
		return;
	}
	FlushErrorState();

	def_triggers =
		extension_is_installed() ? definition_trigger_list(DEFINITION_MATERIALIZED) : NIL;
	for (char *line = strtok_r(error->detail, "\n", &rest); line != NULL;
		 line = strtok_r(NULL, "\n", &rest))
	{
		char *reworded = reword_line(line, def_triggers);

		if (reworded != NULL)
			lines = lappend(lines, reworded);
	}

	/* DROP VIEW of the view itself lists only the trigger. */
	error->detail = lines != NIL ? sql_join(lines, "\n")
								 : pstrdup("The view holds the query of a materialized table.");
	ReThrowError(error);
}
