/*
 * remote.c
 *	  The foreign table that stands for a bucket on another server.
 *
 * Its options say where the rows are, and its definition trigger that we put them there. We neither
 * alter nor drop what a foreign table without a definition trigger points to. pg_dump --clean
 * drops triggers first, and so leaves the rows alone.
 *
 * Every copy of a bucket gets a name of its own, so that no retry can take what an
 * earlier attempt left for the bucket.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_foreign_table.h"
#include "commands/defrem.h"
#include "common/hashfn.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/definition_trigger.h"
#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "distribution/scheme/bounds.h"
#include "remote/bucket/holder.h"
#include "remote/bucket/remote.h"
#include "util/sql.h"
#include "util/trigger.h"
#include "util/worker_slots.h"

#define TAG_DIGITS 12

/* Returns the name, cut short if need be, followed by some of the tag's digits. */
static char *
name_with_tag(const char *name, uint64 tag)
{
	return psprintf("%.*s_%0*llx",
					pg_mbcliplen(name, (int) strlen(name), NAMEDATALEN - TAG_DIGITS - 2), name,
					TAG_DIGITS, (unsigned long long) (tag >> (64 - 4 * TAG_DIGITS)));
}

/*
 * Returns the name that an index has on the bucket's server. The indexes of all buckets on a
 * server share one schema.
 */
char *
remote_index_name(const Remote *remote, const char *name)
{
	char *both = psprintf("%s.%s", remote->name, name);

	return name_with_tag(name, hash_bytes_extended((unsigned char *) both, (int) strlen(both), 0));
}

/* Chooses a schema and an unused name for a new copy of the bucket. */
Remote *
remote_choose(Oid bucket, Oid server)
{
	Remote *remote = palloc(sizeof(Remote));
	RangeVar *name = sql_range_var(bucket);
	uint64 tag;

	if (!pg_strong_random(&tag, sizeof(tag)))
		elog(ERROR, "could not generate a random name");
	*remote = (Remote){server, name->schemaname, name_with_tag(name->relname, tag)};
	return remote;
}

/* Returns the table that a foreign table points to; NULL for any other relation. */
Remote *
remote_find(Oid relation)
{
	const ForeignTable *table;
	DefElem *schema;
	DefElem *name;
	Remote *remote;

	if (get_rel_relkind(relation) != RELKIND_FOREIGN_TABLE)
		return NULL;
	table = GetForeignTable(relation);
	schema = definition_find_option(table->options, "schema_name");
	name = definition_find_option(table->options, "table_name");
	if (schema == NULL || name == NULL)
		return NULL;
	remote = palloc(sizeof(Remote));
	*remote = (Remote){table->serverid, defGetString(schema), defGetString(name)};
	return remote;
}

/* Returns the table that a bucket points to; NULL unless it has our definition trigger. */
Remote *
remote_of(Oid bucket)
{
	Remote *remote = remote_find(bucket);

	return remote != NULL && definition_trigger_read(bucket, DEFINITION_REMOTE) != NULL ? remote
																						: NULL;
}

/* Returns the end of the table's name, from its last underscore on. */
const char *
remote_tag(const Remote *remote)
{
	const char *tag = strrchr(remote->name, '_');

	return tag != NULL ? tag : remote->name;
}

/* Is this a foreign table that points to a table with a name like ours? */
bool
remote_has_tag(Oid relation)
{
	const Remote *remote = remote_find(relation);

	return remote != NULL && strlen(remote_tag(remote)) == TAG_DIGITS + 1 &&
		   strspn(remote_tag(remote), "_0123456789abcdef") == TAG_DIGITS + 1 &&
		   extension_is_installed();
}

/* Is this a bucket on another server? A restore loads rows before triggers, so the name counts too.
 */
bool
remote_is_bucket(Oid relation)
{
	return (get_rel_relispartition(relation) && remote_has_tag(relation)) ||
		   remote_of(relation) != NULL;
}

/* Returns a name with the table's tag, which differs for each holder. */
char *
remote_name_for_holder(const char *bucket, const Remote *remote, const char *holder)
{
	char *suffix = psprintf("_%.*s%s", TAG_DIGITS, holder, remote_tag(remote));

	return psprintf(
		"%.*s%s",
		pg_mbcliplen(bucket, (int) strlen(bucket), NAMEDATALEN - 1 - (int) strlen(suffix)), bucket,
		suffix);
}

char *
remote_qualified_name(const Remote *remote)
{
	return quote_qualified_identifier(remote->schema, remote->name);
}

void
remote_write_trigger(Oid bucket, const char *holder, TimestampTz filled_at)
{
	definition_trigger_write(
		bucket, DEFINITION_REMOTE, "INSERT", NULL,
		definition_trigger_add_number(definition_trigger_add_argument(NIL, "held_by", holder),
									  "filled_at", filled_at));
}

/* Returns the OPTIONS of a bucket's foreign table. What the server sets is left to the server. */
static char *
table_options(const Remote *remote)
{
	List *defaults = definition_trigger_add_argument(NIL, "async_capable", "true");
	List *options = definition_trigger_add_argument(NIL, "schema_name", remote->schema);
	List *items = NIL;
	ListCell *cell;

	options = definition_trigger_add_argument(options, "table_name", remote->name);

	/* Only fdw.c overrides these. */
	options = definition_trigger_add_argument(options, "updatable", "false");
	options = definition_trigger_add_argument(options, "truncatable", "false");

	defaults = definition_trigger_add_argument(defaults, "batch_size", "1000");
	defaults = definition_trigger_add_argument(defaults, "fetch_size", "1000");

	/*
	 * Its own estimates make postgres_fdw take a remote join for a cross join, and
	 * never send one.
	 */
	defaults = definition_trigger_add_argument(defaults, "use_remote_estimate", "true");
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
	remote_write_trigger(bucket, holder_identity(), has_rows ? GetCurrentTimestamp() : 0);
	slots_wake_at_commit();
	return bucket;
}

/* Might the move that brought it its rows have committed them only after that time? */
bool
remote_was_filled_since(Oid bucket, TimestampTz time)
{
	const DefinitionTrigger *def_trigger = definition_trigger_read(bucket, DEFINITION_REMOTE);

	return def_trigger != NULL && definition_trigger_get_number(def_trigger, "filled_at") >= time;
}

/* Returns the table's buckets that are on other servers. */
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

/* Returns the tables of this database that have buckets on other servers. */
List *
remote_spread_tables(void)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, definition_trigger_list(DEFINITION_REMOTE))
	{
		Oid bucket = ((DefinitionTrigger *) lfirst(cell))->table;
		Oid table = catalog_root(bucket);

		if (table != bucket)
			tables = list_append_unique_oid(tables, table);
	}
	return tables;
}

/* This needs no lock: InvalidOid if the bucket is gone. */
static Oid
server_of(Oid bucket)
{
	HeapTuple tuple = SearchSysCacheCopy1(FOREIGNTABLEREL, ObjectIdGetDatum(bucket));

	return tuple != NULL ? ((Form_pg_foreign_table) GETSTRUCT(tuple))->ftserver : InvalidOid;
}

/* Returns the buckets of all tables that are on one server. */
List *
remote_buckets_on(Oid server)
{
	List *buckets = NIL;
	ListCell *cell;

	foreach(cell, definition_trigger_list(DEFINITION_REMOTE))
	{
		if (server_of(((DefinitionTrigger *) lfirst(cell))->table) == server)
			buckets = lappend_oid(buckets, ((DefinitionTrigger *) lfirst(cell))->table);
	}
	return buckets;
}

/* Returns the servers that have buckets. */
List *
remote_servers(void)
{
	List *servers = NIL;
	ListCell *cell;

	foreach(cell, definition_trigger_list(DEFINITION_REMOTE))
	{
		Oid server = server_of(((DefinitionTrigger *) lfirst(cell))->table);

		if (OidIsValid(server))
			servers = list_append_unique_oid(servers, server);
	}
	return servers;
}

/* Adds the hint to bring the table's buckets home, inside ereport. */
int
remote_hint_home(Oid table)
{
	return errhint("Bring the buckets home first, with CALL distbucket.spread(%s, NULL).",
				   quote_literal_cstr(sql_table(table)));
}

PG_FUNCTION_INFO_V1(distbucket_remote_bucket);

/*
 * Refuses an INSERT that names the bucket, as PostgreSQL does not check that a row belongs in a
 * foreign partition. This is the definition trigger's function.
 */
Datum
distbucket_remote_bucket(PG_FUNCTION_ARGS)
{
	Relation bucket = trigger_data(fcinfo, TRIGGER_TYPE_STATEMENT)->tg_relation;

	if (bucket->rd_rel->relispartition)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot insert directly into \"%s\", which is a bucket on another server",
				   RelationGetRelationName(bucket)),
			errhint("Insert into table %s.", sql_table(catalog_root(RelationGetRelid(bucket)))));
	return PointerGetDatum(NULL);
}
