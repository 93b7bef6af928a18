/*
 * remote.c
 *	  The foreign table that stands for a bucket on another server.
 *
 * Its options say where the rows are, and its anchor that we put them there. A
 * foreign table without an anchor is the user's: we neither alter nor drop what it
 * points to. pg_dump --clean drops triggers first, and so leaves the rows alone.
 *
 * Every copy of a bucket gets a name of its own, so that no retry can take what an
 * earlier attempt left for the bucket.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "catalog/anchor.h"
#include "catalog/system.h"
#include "layout/bounds.h"
#include "remote/remote.h"
#include "util/sql.h"
#include "util/trigger.h"

#define TAG_DIGITS 12

/* The name, cut short if need be, and then some of the tag's digits. */
char *
remote_name_with_tag(const char *name, uint64 tag)
{
	return psprintf("%.*s_%0*llx",
					pg_mbcliplen(name, (int) strlen(name), NAMEDATALEN - TAG_DIGITS - 2), name,
					TAG_DIGITS, (unsigned long long) (tag >> (64 - 4 * TAG_DIGITS)));
}

/* A place for a new copy of the bucket. */
Remote *
remote_choose(Oid bucket, Oid server)
{
	Remote *remote = palloc(sizeof(Remote));
	RangeVar *name = sql_range_var(bucket);
	uint64 tag;

	if (!pg_strong_random(&tag, sizeof(tag)))
		elog(ERROR, "could not generate a random name");
	*remote = (Remote){server, name->schemaname, remote_name_with_tag(name->relname, tag)};
	return remote;
}

/* NULL unless it is a foreign table of ours. */
Remote *
remote_of(Oid bucket)
{
	const ForeignTable *table;
	DefElem *schema;
	DefElem *name;
	Remote *remote;

	if (get_rel_relkind(bucket) != RELKIND_FOREIGN_TABLE ||
		anchor_read(bucket, ANCHOR_REMOTE) == NULL)
		return NULL;
	table = GetForeignTable(bucket);
	schema = definition_find_option(table->options, "schema_name");
	name = definition_find_option(table->options, "table_name");
	if (schema == NULL || name == NULL)
		return NULL;
	remote = palloc(sizeof(Remote));
	*remote = (Remote){table->serverid, defGetString(schema), defGetString(name)};
	return remote;
}

char *
remote_table(const Remote *remote)
{
	return quote_qualified_identifier(remote->schema, remote->name);
}

/* Differs in a database that was restored from a dump of this one, or has it for a template. */
static char *
this_database(void)
{
	return psprintf(UINT64_FORMAT "/%u", GetSystemIdentifier(), MyDatabaseId);
}

/* What the server sets is left to the server. */
static char *
table_options(const Remote *remote)
{
	List *defaults = anchor_add(NIL, "async_capable", "true");
	List *options = anchor_add(NIL, "schema_name", remote->schema);
	List *items = NIL;
	ListCell *cell;

	options = anchor_add(options, "table_name", remote->name);
	defaults = anchor_add(defaults, "batch_size", "1000");
	defaults = anchor_add(defaults, "fetch_size", "1000");

	/*
	 * Its own estimates make postgres_fdw take a remote join for a cross join, and
	 * never send one.
	 */
	defaults = anchor_add(defaults, "use_remote_estimate", "true");
	defaults = definition_remove_options(defaults, GetForeignServer(remote->server)->options);
	foreach(cell, list_concat(options, defaults))
		items = lappend(items, psprintf("%s %s", lfirst_node(DefElem, cell)->defname,
										quote_literal_cstr(defGetString(lfirst(cell)))));
	return sql_join(items, ", ");
}

/* Puts a foreign table in the place of a part that has been retired. The copy is committed. */
Oid
remote_create_bucket(const Layout *layout, const Part *part, const Remote *remote, bool has_rows)
{
	Oid schema = get_rel_namespace(layout->table);
	char *name = layout_part_name(layout, part);
	char *text = psprintf("CREATE FOREIGN TABLE %s PARTITION OF %s DEFAULT SERVER %s OPTIONS (%s)",
						  quote_qualified_identifier(get_namespace_name(schema), name),
						  sql_table(part->parent->relation),
						  quote_identifier(GetForeignServer(remote->server)->servername),
						  table_options(remote));
	CreateForeignTableStmt *statement = castNode(CreateForeignTableStmt, sql_parse(text));
	Oid bucket;

	statement->base.partbound = bounds_raw(part->bound);
	sql_run_node((Node *) statement, text);
	bucket = get_relname_relid(name, schema);
	anchor_write(bucket, ANCHOR_REMOTE, "INSERT", NULL,
				 anchor_add_number(anchor_add(NIL, "made_in", this_database()), "filled_at",
								   has_rows ? GetCurrentTimestamp() : 0));
	return bucket;
}

/* If not, the database that this one is a copy of may still be using the rows. */
bool
remote_was_made_here(Oid bucket)
{
	const Anchor *anchor = anchor_read(bucket, ANCHOR_REMOTE);
	const char *database = anchor != NULL ? anchor_get(anchor, "made_in") : NULL;

	return database != NULL && strcmp(database, this_database()) == 0;
}

/* Might the move that brought it its rows have committed them only after that time? */
bool
remote_was_filled_since(Oid bucket, TimestampTz time)
{
	const Anchor *anchor = anchor_read(bucket, ANCHOR_REMOTE);

	return anchor != NULL && anchor_get_number(anchor, "filled_at") >= time;
}

/* The table's foreign tables that are ours. */
List *
remote_buckets(Oid table)
{
	List *buckets = NIL;
	ListCell *cell;

	foreach(cell, layout_leaves(table, NoLock))
	{
		if (lfirst_oid(cell) != table && remote_of(lfirst_oid(cell)) != NULL)
			buckets = lappend_oid(buckets, lfirst_oid(cell));
	}
	return buckets;
}

/* All tables of this database that have some. */
List *
remote_spread_tables(void)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, anchor_list(ANCHOR_REMOTE))
	{
		Oid bucket = ((Anchor *) lfirst(cell))->table;
		Oid table = system_root(bucket);

		if (table != bucket)
			tables = list_append_unique_oid(tables, table);
	}
	return tables;
}

/* For use inside ereport. */
int
remote_hint_home(Oid table)
{
	return errhint("Bring the buckets home first, with CALL distbucket.spread(%s, NULL).",
				   quote_literal_cstr(sql_table(table)));
}

PG_FUNCTION_INFO_V1(distbucket_remote_bucket);

/* The anchor's function. PostgreSQL does not check that a row belongs in a foreign partition. */
Datum
distbucket_remote_bucket(PG_FUNCTION_ARGS)
{
	Relation bucket = trigger_data(fcinfo, TRIGGER_TYPE_STATEMENT)->tg_relation;

	if (bucket->rd_rel->relispartition)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot insert directly into \"%s\", which is a bucket on another server",
					   RelationGetRelationName(bucket)),
				errhint("Insert into table %s.", sql_table(system_root(RelationGetRelid(bucket)))));
	return PointerGetDatum(NULL);
}
