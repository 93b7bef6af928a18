/*
 * column_readers.c
 *	  Look after the views and materialized tables that read a table whose columns change.
 *
 * A stored query knows columns by number. So each view is printed before the numbers change,
 * and analyzed again afterwards, as in a dump and restore. Other stored queries are refused.
 *
 * Locks: the caller holds an exclusive lock on the table.
 * User: each view's owner, as analysis puts literals through their domains' checks.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "commands/view.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/definition_trigger.h"
#include "catalog/dependency_graph.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/run_as.h"
#include "commands/column_change.h"
#include "commands/commands.h"
#include "commands/query_view.h"
#include "distribution/rewrite/renumber.h"
#include "mattable/refresh/incremental.h"
#include "util/sql.h"

/* Returns the view or materialized view that the rule defines, or InvalidOid. */
Oid
column_readers_view_of_rule(Oid rule)
{
	List *rows =
		catalog_rows(RewriteRelationId, RewriteOidIndexId, Anum_pg_rewrite_oid, rule, NULL);
	Form_pg_rewrite form =
		rows != NIL ? (Form_pg_rewrite) GETSTRUCT((HeapTuple) linitial(rows)) : NULL;

	if (form == NULL || strcmp(NameStr(form->rulename), ViewSelectRuleName) != 0)
		return InvalidOid;
	return form->ev_class;
}

/* Lists the rules that use a column. */
List *
column_readers_rules(Oid table, const char *column)
{
	AttrNumber number = get_attnum(table, column);
	List *rules = NIL;
	ListCell *cell;

	foreach(cell, catalog_dependencies(false, RelationRelationId, table))
	{
		Form_pg_depend edge = lfirst(cell);

		if (edge->classid == RewriteRelationId && number > 0 && edge->refobjsubid == number)
			rules = list_append_unique_oid(rules, edge->objid);
	}
	return rules;
}

/* Returns what users call an object that depends on a table. */
static char *
describe_dependent(Oid class, Oid object)
{
	Oid view = class == RewriteRelationId ? column_readers_view_of_rule(object) : InvalidOid;
	Oid reader = OidIsValid(view) ? query_view_table(view) : InvalidOid;

	if (OidIsValid(reader))
		return psprintf("materialized table %s", sql_table(reader));
	return getObjectDescription(OidIsValid(view) ? &(ObjectAddress){RelationRelationId, view, 0}
												 : &(ObjectAddress){class, object, 0},
								false);
}

/* Refuses to drop a column that a view or a materialized table reads. */
void
column_readers_refuse_drop(Oid table, const char *column)
{
	List *rules = column_readers_rules(table, column);

	if (rules != NIL)
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop column \"%s\" of materialized table \"%s\" because %s reads it",
					   column, get_rel_name(table),
					   describe_dependent(RewriteRelationId, linitial_oid(rules))),
				errhint("Change that query first. To rename the column, use RENAME COLUMN."));
}

/*
 * Makes the materialized tables that read a table start over with a full refresh. That drops
 * their stores and the table's log, which hold values of the former columns.
 */
void
column_readers_stop(Oid table)
{
	ListCell *cell;

	foreach(cell, definition_trigger_list(DEFINITION_MATERIALIZED))
	{
		Oid reader = ((DefinitionTrigger *) lfirst(cell))->table;

		if (!list_member_oid(graph_inputs(reader), catalog_root(table)))
			continue;
		LockRelationOid(reader, ShareRowExclusiveLock);
		if (get_rel_relkind(reader) == '\0')
			continue;
		incremental_stop(reader);
		materialized_recompute(reader, false);
		CommandCounterIncrement();
	}
}

static void
refuse_renumbering(Oid table, Oid class, Oid object)
{
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot drop or reorder columns of materialized table \"%s\" because %s depends "
				   "on their positions",
				   get_rel_name(table), describe_dependent(class, object)),
			errhint("Drop that object first, and create it again afterwards."));
}

typedef struct EntrySearch
{
	Oid table;
	bool with_aliases; /* only where a list of aliases names columns by position */
} EntrySearch;

/* Does a query in the tree read the table? A join with aliases counts as if it did. */
static bool
find_entry(Node *node, void *context)
{
	const EntrySearch *search = context;
	const RangeTblEntry *entry = (const RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_entry, context, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, find_entry, context);
	if (!search->with_aliases)
		return entry->relid == search->table;
	return (entry->relid == search->table || entry->rtekind == RTE_JOIN) && entry->alias != NULL &&
		   entry->alias->colnames != NIL;
}

/* Does a subquery of the policy read the table? */
static bool
policy_reads(Oid policy, Oid table)
{
	char **row =
		linitial(sql_select("SELECT polqual, polwithcheck FROM pg_policy WHERE oid = $1", policy));
	EntrySearch search = {.table = table};

	return (row[0] != NULL && find_entry(stringToNode(row[0]), &search)) ||
		   (row[1] != NULL && find_entry(stringToNode(row[1]), &search));
}

/* Refuses whatever uses a type that holds rows of the table, as it may have stored some. */
static void
refuse_users_of_type(Oid table, Oid type)
{
	ListCell *cell;

	foreach(cell, catalog_dependencies(false, TypeRelationId, type))
	{
		Form_pg_depend edge = lfirst(cell);

		if (edge->deptype == DEPENDENCY_INTERNAL && edge->classid == TypeRelationId)
			refuse_users_of_type(table, edge->objid);
		else
			refuse_renumbering(table, edge->classid, edge->objid);
	}
}

/* A view that reads the table, while the numbers change. */
typedef struct PrintedView
{
	Oid rule;
	Oid view;
	char *text;
} PrintedView;

/* Locks and prints the views that read the table. Refuses other stored queries that do. */
static List *
print_views(Oid table)
{
	List *rules = NIL;
	List *views = NIL;
	ListCell *cell;

	foreach(cell, catalog_dependencies(false, RelationRelationId, table))
	{
		Form_pg_depend edge = lfirst(cell);

		if (edge->classid == RewriteRelationId)
			rules = list_append_unique_oid(rules, edge->objid);
		else if (edge->classid == ProcedureRelationId ||
				 (edge->classid == PolicyRelationId && policy_reads(edge->objid, table)))
			refuse_renumbering(table, edge->classid, edge->objid);
	}
	foreach(cell, rules)
	{
		PrintedView *printed = palloc(sizeof(PrintedView));
		Scope scope;

		printed->rule = lfirst_oid(cell);
		printed->view = column_readers_view_of_rule(printed->rule);
		if (!OidIsValid(printed->view))
			refuse_renumbering(table, RewriteRelationId, printed->rule);
		table_close(table_open(printed->view, AccessExclusiveLock), NoLock);
		scope = query_view_enter_text_scope();
		printed->text = catalog_view_query(printed->view);
		scope_leave(scope);
		views = lappend(views, printed);
	}
	return views;
}

/* Gives a view the query that its text means now. */
static void
restore_view(const PrintedView *printed, Oid table)
{
	Scope owner = run_as_owner(printed->view);
	Scope scope = query_view_enter_text_scope();
	ErrorContextCallback callback = {error_context_stack, sql_hide_cursor, NULL};
	Query *query;

	error_context_stack = &callback;
	query = create_analyze_query(
		&(Statement){.text = printed->text, .query = sql_parse(printed->text)});
	if (find_entry((Node *) query, &(EntrySearch){table, true}))
		refuse_renumbering(table, RewriteRelationId, printed->rule);
	StoreViewQuery(printed->view, query, true);
	CommandCounterIncrement();
	error_context_stack = callback.previous;
	scope_leave(scope);
	scope_leave(owner);
}

/* Does renumber_columns(), and keeps the views on the table as they were. */
void
column_readers_renumber(Oid table, List *order)
{
	List *views = print_views(table);
	ListCell *cell;
	Scope scope;

	refuse_users_of_type(table, get_rel_type_id(table));
	scope = run_as_owner(table);
	renumber_columns(table, order);
	scope_leave(scope);
	foreach(cell, views)
		restore_view(lfirst(cell), table);
}
