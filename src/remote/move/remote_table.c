/*
 * remote_table.c
 *	  Create and drop the plain table that holds a bucket on another server.
 *
 * PostgreSQL enforces no constraint on a foreign table, so the plain table has
 * them all. It has no defaults, as those are computed here, and a domain's base
 * type, as values pass through the domain here. Call with qualified names and
 * portable values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/pg_catalog_access.h"
#include "remote/move/remote_table.h"
#include "util/scope.h"
#include "util/sql.h"

static Element *
make_element(HeapTuple row, TupleDesc type)
{
	Element *element = palloc(sizeof(Element));

	element->kind = (ElementKind) SPI_getvalue(row, type, 1)[0];
	element->id = atooid(SPI_getvalue(row, type, 2));
	element->name = SPI_getvalue(row, type, 3);
	element->strict = SPI_getvalue(row, type, 4)[0] == 't';
	element->type = SPI_getvalue(row, type, 5);
	element->definition = SPI_getvalue(row, type, 6);
	return element;
}

/*
 * Returns the columns, constraints and indexes that a bucket has on another server. Columns come
 * first. Definitions can be had only for a snapshot that sees the present.
 */
List *
remote_table_elements(Oid table, Snapshot snapshot, bool with_definitions)
{
	MemoryContext caller = CurrentMemoryContext;
	List *shape = NIL;
	Scope scope = scope_enter();
	SPIPlanPtr plan;

	/* That is how a connection reads them. */
	scope_set("standard_conforming_strings", "on");
	SPI_connect();
	plan = SPI_prepare("SELECT * FROM distbucket.remote_elements($1, $2) ORDER BY kind, id", 2,
					   (Oid[]){OIDOID, BOOLOID});
	SPI_execute_snapshot(plan, (Datum[]){ObjectIdGetDatum(table), BoolGetDatum(with_definitions)},
						 NULL, snapshot, InvalidSnapshot, true, false, 0);
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
		shape = lappend(shape, make_element(SPI_tuptable->vals[i], SPI_tuptable->tupdesc));
	SPI_finish();
	scope_leave(scope);
	return shape;
}

char *
remote_table_column(Oid table, const Element *column)
{
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(table, (AttrNumber) column->id, &type, &typmod, &collation);
	type = getBaseTypeAndTypmod(type, &typmod);
	return psprintf("%s %s%s%s", quote_identifier(column->name),
					format_type_with_typemod(type, typmod), column->definition,
					column->strict ? " NOT NULL" : "");
}

/* Returns the quoted name that the element has on the bucket's server. */
char *
remote_table_element_name(const Remote *remote, const Element *element)
{
	bool is_index = element->kind == ELEMENT_KEY || element->kind == ELEMENT_INDEX;

	return pstrdup(
		quote_identifier(is_index ? remote_index_name(remote, element->name) : element->name));
}

/* Adds a constraint or an index. */
void
remote_table_add(RemoteConnection *connection, const Remote *remote, const Element *element)
{
	const char *name = remote_table_element_name(remote, element);

	if (element->kind == ELEMENT_INDEX)
		connection_run(connection,
					   psprintf("CREATE %sINDEX %s ON %s %s", element->strict ? "UNIQUE " : "",
								name, remote_qualified_name(remote), element->definition));
	else
		connection_run(connection,
					   psprintf("ALTER TABLE %s ADD CONSTRAINT %s %s",
								remote_qualified_name(remote), name, element->definition));
}

/*
 * Locks the table's name on its server. A drop must not overtake a creation whose client has
 * died, but whose commit is on its way.
 */
static void
lock_name(RemoteConnection *connection, const Remote *remote)
{
	connection_run(connection,
				   psprintf("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))::text",
							quote_literal_cstr(remote->name)));
}

/* Creates the table with its columns only, ready for the rows. */
void
remote_table_create(RemoteConnection *connection, const Remote *remote, const Layout *layout,
					List *shape)
{
	List *options = layout->definition->storage_options;
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, shape)
	{
		if (((Element *) lfirst(cell))->kind == ELEMENT_COLUMN)
			columns = lappend(columns, remote_table_column(layout->table, lfirst(cell)));
	}
	lock_name(connection, remote);

	/* IF NOT EXISTS would need the right to create it in any case. */
	if (connection_run(connection, psprintf("SELECT nspname FROM pg_namespace WHERE nspname = %s",
											quote_literal_cstr(remote->schema))) == NULL)
		connection_run(connection, psprintf("CREATE SCHEMA %s", quote_identifier(remote->schema)));
	connection_run(
		connection,
		psprintf("CREATE TABLE %s (%s)%s", remote_qualified_name(remote), sql_join(columns, ", "),
				 options != NIL ? psprintf(" WITH (%s)", sql_options(options, false)) : ""));
}

/*
 * Adds a trigger there that refuses to change a row's bucket or partition key. PostgreSQL would
 * leave a row whose key changes in its foreign partition, where no lookup finds it. A trigger
 * here would keep any UPDATE from being sent whole.
 */
static void
pin_keys(RemoteConnection *connection, const Remote *remote, const TableDefinition *definition)
{
	List *changes = NIL;
	ListCell *cell;

	foreach(cell, list_concat_copy(definition_routing_keys(&definition->distribution),
								   definition->partition_keys))
	{
		const char *column = quote_identifier(((Key *) lfirst(cell))->column);

		changes =
			lappend(changes, psprintf("OLD.%s::text IS DISTINCT FROM NEW.%s::text COLLATE \"C\"",
									  column, column));
	}
	if (changes == NIL)
		return;
	connection_run(
		connection,
		psprintf("CREATE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
				 "RAISE feature_not_supported USING MESSAGE = 'cannot change the bucket or "
				 "partition key of a row on another server', "
				 "HINT = 'Delete the row, and insert it with the new key.'; END $$",
				 remote_qualified_name(remote)));
	connection_run(connection,
				   psprintf("CREATE TRIGGER distbucket_keys AFTER UPDATE ON %s FOR EACH ROW "
							"WHEN (%s) EXECUTE FUNCTION %s()",
							remote_qualified_name(remote), sql_join(changes, " OR "),
							remote_qualified_name(remote)));
}

/* Adds what is cheaper to add once the rows are in. */
void
remote_table_finish(RemoteConnection *connection, const Remote *remote, const Layout *layout,
					List *shape)
{
	const char *clustered = layout->definition->clustered.relation;
	ListCell *cell;

	foreach(cell, shape)
	{
		const Element *element = lfirst(cell);

		if (element->kind == ELEMENT_COLUMN)
			continue;
		remote_table_add(connection, remote, element);
		if (element->kind != ELEMENT_CHECK && clustered != NULL &&
			strcmp(element->name, clustered) == 0)
			connection_run(connection,
						   psprintf("ALTER TABLE %s CLUSTER ON %s", remote_qualified_name(remote),
									remote_table_element_name(remote, element)));
	}
	pin_keys(connection, remote, layout->definition);
	connection_run(connection, psprintf("ANALYZE %s", remote_qualified_name(remote)));
}

/* Renames the table, with its indexes and its trigger function. */
void
remote_table_rename(RemoteConnection *connection, const Remote *old, const Remote *new, Oid table)
{
	const char *name = quote_identifier(new->name);
	ListCell *cell;

	connection_run(connection,
				   psprintf("ALTER TABLE %s RENAME TO %s", remote_qualified_name(old), name));
	foreach(cell, catalog_indexes(table))
	{
		const char *index = get_rel_name(lfirst_oid(cell));

		connection_run(connection, psprintf("ALTER INDEX IF EXISTS %s RENAME TO %s",
											quote_qualified_identifier(
												old->schema, remote_index_name(old, index)),
											quote_identifier(remote_index_name(new, index))));
	}
	if (connection_run(connection, psprintf("SELECT to_regproc(%s)::text",
											quote_literal_cstr(remote_qualified_name(old)))) !=
		NULL)
		connection_run(connection, psprintf("ALTER FUNCTION %s() RENAME TO %s",
											remote_qualified_name(old), name));
}

void
remote_table_drop(RemoteConnection *connection, const Remote *remote)
{
	lock_name(connection, remote);
	connection_run(connection, psprintf("DROP TABLE IF EXISTS %s", remote_qualified_name(remote)));
	connection_run(connection,
				   psprintf("DROP FUNCTION IF EXISTS %s()", remote_qualified_name(remote)));
}
