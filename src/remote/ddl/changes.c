/*
 * changes.c
 *	  Find what a command did to a table's columns, constraints and indexes, and do
 *	  the same to a bucket on another server.
 *
 * Changes are found by comparing the catalogs before and after, so it does not matter
 * which statement made them, or through which CASCADE.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "remote/ddl/changes.h"
#include "util/scope.h"
#include "util/sql.h"

typedef struct Change
{
	const Element *old; /* NULL if it was added */
	const Element *new; /* NULL if it was dropped */
	const char *filler; /* for an added column, the literal that existing rows get */
} Change;

static const Element *
find_element(List *shape, const Element *wanted)
{
	ListCell *cell;

	foreach(cell, shape)
	{
		const Element *element = lfirst(cell);

		if (element->kind == wanted->kind && element->id == wanted->id)
			return element;
	}
	return NULL;
}

/*
 * Returns the literal that existing rows get in a new column; NULL for a null, or for a
 * generated column. The default runs under the session's settings.
 */
static char *
find_filler(Oid table, const Element *column)
{
	Relation relation = table_open(table, NoLock);
	Form_pg_attribute form = TupleDescAttr(RelationGetDescr(relation), column->id - 1);
	Expr *value = form->attgenerated ? NULL : (Expr *) build_column_default(relation, form->attnum);
	const Const *constant = NULL;
	Scope scope;
	char *text;

	if (value != NULL)
		value = expression_planner(value);
	if (contain_volatile_functions((Node *) value))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot fill column \"%s\" from a volatile default on other servers",
				   column->name),
			errhint("Add the column without a default, then set the default and update the rows."));
	if (value != NULL)
		constant = (Const *) evaluate_expr(value, form->atttypid, -1, form->attcollation);
	else if (!form->attgenerated && get_typtype(form->atttypid) == TYPTYPE_DOMAIN)
		domain_check((Datum) 0, true, form->atttypid, NULL, NULL);
	table_close(relation, NoLock);

	if (constant == NULL || constant->constisnull)
		return NULL;
	scope = scope_enter_qualified();
	scope_enter_portable();
	text = sql_value_text(constant->constvalue, constant->consttype);
	scope_leave(scope);
	return quote_literal_cstr(text);
}

/*
 * Refuses a new column that would rewrite the bucket. A transaction that has been to the server
 * would find the rewritten bucket empty.
 */
static void
refuse_rewrite(Oid table, const Element *column)
{
	if (get_attgenerated(table, (AttrNumber) column->id) == ATTRIBUTE_GENERATED_STORED)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot add stored generated column \"%s\" on other servers", column->name),
				remote_hint_home(table));
}

static List *
add_change(List *changes, const Element *old, const Element *new)
{
	Change *change = palloc0(sizeof(Change));

	change->old = old;
	change->new = new;
	return lappend(changes, change);
}

static List *
compare(Oid table, List *before, List *after)
{
	List *changes = NIL;
	ListCell *cell;

	foreach(cell, before)
	{
		if (find_element(after, lfirst(cell)) == NULL)
			changes = add_change(changes, lfirst(cell), NULL);
	}
	foreach(cell, after)
	{
		const Element *new = lfirst(cell);
		const Element *old = find_element(before, new);

		if (old != NULL && strcmp(old->type, new->type) != 0)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot change the type or generation of column \"%s\" on other servers",
						   new->name),
					remote_hint_home(table));
		if (old == NULL || old->strict != new->strict || strcmp(old->name, new->name) != 0)
			changes = add_change(changes, old, new);
		if (old == NULL && new->kind == ELEMENT_COLUMN)
		{
			refuse_rewrite(table, new);
			((Change *) llast(changes))->filler = find_filler(table, new);
		}
	}
	return changes;
}

/*
 * Returns what this transaction has changed in the table from that command on. Drops come first,
 * then columns.
 */
List *
changes_since(Oid table, CommandId command)
{
	Scope scope = scope_enter_qualified();
	List *before;
	List *after;

	scope_enter_portable();
	PushCopiedSnapshot(GetLatestSnapshot());
	after = remote_table_elements(table, GetActiveSnapshot(), true);
	GetActiveSnapshot()->curcid = command;
	before = remote_table_elements(table, GetActiveSnapshot(), false);
	PopActiveSnapshot();
	scope_leave(scope);
	return compare(table, before, after);
}

static void
alter(RemoteConnection *connection, const Remote *remote, const char *action)
{
	connection_run(connection,
				   psprintf("ALTER TABLE %s %s", remote_qualified_name(remote), action));
}

static void
drop_element(RemoteConnection *connection, const Remote *remote, const Element *element)
{
	const char *name = remote_table_element_name(remote, element);

	if (element->kind == ELEMENT_INDEX)
		connection_run(connection, psprintf("DROP INDEX IF EXISTS %s.%s",
											quote_identifier(remote->schema), name));
	else if (element->kind == ELEMENT_COLUMN)
		alter(connection, remote, psprintf("DROP COLUMN IF EXISTS %s CASCADE", name));
	else
		alter(connection, remote, psprintf("DROP CONSTRAINT IF EXISTS %s", name));
}

static void
change_column(RemoteConnection *connection, const Remote *remote, Oid table, const Change *change)
{
	const char *name = quote_identifier(change->new->name);

	if (change->old == NULL && change->filler == NULL)
		alter(connection, remote,
			  psprintf("ADD COLUMN %s", remote_table_column(table, change->new)));
	else if (change->old == NULL)
	{
		alter(connection, remote,
			  psprintf("ADD COLUMN %s DEFAULT %s", remote_table_column(table, change->new),
					   change->filler));
		alter(connection, remote, psprintf("ALTER COLUMN %s DROP DEFAULT", name));
	}
	else if (change->old->strict != change->new->strict)
		alter(connection, remote,
			  psprintf("ALTER COLUMN %s %s NOT NULL", name, change->new->strict ? "SET" : "DROP"));
	else
		alter(connection, remote,
			  psprintf("RENAME COLUMN %s TO %s", quote_identifier(change->old->name), name));
}

static void
apply_change(RemoteConnection *connection, const Remote *remote, Oid table, const Change *change)
{
	if (change->new == NULL)
		drop_element(connection, remote, change->old);
	else if (change->new->kind == ELEMENT_COLUMN)
		change_column(connection, remote, table, change);
	else if (change->old != NULL && change->old->kind != ELEMENT_CHECK)
		connection_run(connection, psprintf("ALTER INDEX IF EXISTS %s.%s RENAME TO %s",
											quote_identifier(remote->schema),
											remote_table_element_name(remote, change->old),
											remote_table_element_name(remote, change->new)));
	else
	{
		if (change->old != NULL)
			drop_element(connection, remote, change->old);
		remote_table_add(connection, remote, change->new);
	}
}

/* Makes the changes to one bucket's table. Call with qualified names. */
void
changes_apply(RemoteConnection *connection, const Remote *remote, Oid table, List *changes)
{
	ListCell *cell;

	foreach(cell, changes)
		apply_change(connection, remote, table, lfirst(cell));
}
