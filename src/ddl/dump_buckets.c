/*
 * dump_buckets.c
 *	  Show pg_dump a bucket on another server as the plain table that it would be at home.
 *
 * So a dump has its rows, in any format, and restores to a table that stands alone. We
 * change the answers to three of pg_dump's queries: its lists of tables, of triggers and
 * of dependencies. Then we let it lock and read the bucket as if it were plain.
 *
 * In place of the bucket's definition trigger, the dump gets a call that builds its
 * indexes. For pg_upgrade the bucket stays foreign.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "commands/portalcmds.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/definition_io.h"
#include "catalog/definition_trigger.h"
#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "ddl/dump_buckets.h"
#include "ddl/dumps.h"
#include "remote/bucket/remote.h"
#include "util/sql.h"

/* By these, the queries are known. */
#define TRIGGERS_QUERY "pg_catalog.pg_get_triggerdef(t.oid, false) AS tgdef, "
#define DEPENDENCIES_QUERY "SELECT classid, objid, refclassid, refobjid, deptype FROM pg_depend "
#define FOREIGN_TABLE_QUERY "WHERE ft.ftrelid = '"

#define RESTRICTION "restrict_nonsystem_relation_kind"

static bool
may_have_buckets(void)
{
	return !IsBinaryUpgrade && OidIsValid(get_extension_oid("postgres_fdw", true));
}

/* Returns a query for the definition triggers of buckets, as the dump's snapshot sees them. */
static char *
select_triggers(const char *columns)
{
	return psprintf("SELECT %s FROM pg_trigger a JOIN pg_foreign_table ON ftrelid = a.tgrelid "
					"WHERE a.tgfoid = %u",
					columns, extension_function("remote_bucket"));
}

/* Wraps the query, as "d", so that some columns get other values where the condition holds. */
static char *
override_columns(const Query *query, const char *text, const char *condition, List *values)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const TargetEntry *column = lfirst(cell);
		DefElem *value = column->resjunk ? NULL : definition_find_option(values, column->resname);

		if (value != NULL)
			columns =
				lappend(columns, psprintf("CASE WHEN %s THEN %s ELSE d.%s END AS %s", condition,
										  defGetString(value), column->resname, column->resname));
		else if (!column->resjunk)
			columns = lappend(columns, psprintf("d.%s", quote_identifier(column->resname)));
	}
	return psprintf("SELECT %s FROM (%s) d", sql_join(columns, ", "), text);
}

static char *
options_array(List *options, bool of_toast)
{
	List *items = NIL;
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		if ((option->defnamespace != NULL) == of_toast)
			items = lappend(items, quote_literal_cstr(psprintf(
									   "%s=%s", option->defname,
									   option->arg != NULL ? defGetString(option) : "true")));
	}
	return items != NIL ? psprintf("ARRAY[%s]", sql_join(items, ", ")) : "NULL";
}

/*
 * Returns the query for all relations, as it is to run. A foreign table has no tablespace, access
 * method or storage parameters, so they are its table's.
 */
char *
dump_buckets_list_tables(const Query *query, char *text)
{
	List *rows = list_make1("(0::oid, NULL::name, NULL::text[], NULL::text[])");
	List *values = definition_trigger_add_argument(
		definition_trigger_add_argument(NIL, "relkind", "'r'"), "foreignserver", "0::oid");
	char *storage;
	ListCell *cell;

	if (!may_have_buckets())
		return text;

	foreach(cell, remote_spread_tables())
	{
		const TableDefinition *definition = definition_read(lfirst_oid(cell));

		rows = lappend(rows, psprintf("(%u, %s, %s, %s)", lfirst_oid(cell),
									  definition->access_method != NULL
										  ? quote_literal_cstr(definition->access_method)
										  : "NULL",
									  options_array(definition->storage_options, false),
									  options_array(definition->storage_options, true)));
	}
	storage = psprintf("FROM (VALUES %s) s (root, method, options, toast) "
					   "WHERE root = pg_partition_root(d.oid)",
					   sql_join(rows, ", "));
	values = definition_trigger_add_argument(values, "relreplident", "'d'");
	values = definition_trigger_add_argument(
		values, "amname", psprintf("coalesce((SELECT method %s), 'heap')", storage));
	values = definition_trigger_add_argument(values, "reloptions",
											 psprintf("(SELECT options %s)", storage));
	values = definition_trigger_add_argument(values, "toast_reloptions",
											 psprintf("(SELECT toast %s)", storage));
	values = definition_trigger_add_argument(
		values, "reltablespace",
		"(SELECT spcname FROM pg_tablespace s JOIN pg_class c ON c.reltablespace = s.oid WHERE c.oid = pg_partition_root(d.oid))");
	return override_columns(query, text, psprintf("d.oid IN (%s)", select_triggers("a.tgrelid")),
							values);
}

static char *
list_triggers(const Query *query, const char *text)
{
	List *values = definition_trigger_add_argument(NIL, "tgenabled", "'O'");

	values = definition_trigger_add_argument(
		values, "tgdef", "format('CALL distbucket.index_bucket(%L)', d.tgrelid::regclass)");
	return override_columns(query, text, psprintf("d.oid IN (%s)", select_triggers("a.oid")),
							values);
}

/*
 * Adds dependencies, so that index_bucket is called after the indexes and the layout of the
 * tables above.
 */
static char *
list_dependencies(const char *text)
{
	return psprintf(
		"SELECT * FROM (%s) d UNION ALL "
		"SELECT 'pg_trigger'::regclass, own.oid, needed.*, 'n' "
		"FROM (%s) own, pg_partition_ancestors(own.tgrelid) above, LATERAL ("
		"SELECT 'pg_class'::regclass, above UNION ALL "
		"SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid = above UNION ALL "
		"SELECT 'pg_constraint'::regclass, oid FROM pg_constraint "
		"WHERE conrelid = above AND conindid <> 0 UNION ALL "
		"SELECT 'pg_trigger'::regclass, oid FROM pg_trigger WHERE tgrelid = above AND tgfoid = %u"
		") needed WHERE above <> own.tgrelid ORDER BY 1, 2",
		text, select_triggers("a.oid, a.tgrelid"), extension_function("layout"));
}

/*
 * Fails the dump if pg_dump asks for a bucket's options, as it does for each foreign table that
 * it dumps.
 */
static void
refuse_foreign_bucket(const char *text)
{
	const char *condition = strstr(text, FOREIGN_TABLE_QUERY);
	Oid table = condition != NULL ? atooid(condition + strlen(FOREIGN_TABLE_QUERY)) : InvalidOid;

	if (remote_of(table) != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this version of pg_dump would leave out the rows of bucket \"%s\"",
					   get_rel_name(table)),
				errhint("Use the pg_dump that came with this server."));
}

/* Returns the text of a query to run in the place of one of pg_dump's, or NULL. */
char *
dump_buckets_rewrite_query(const Query *query, const char *text)
{
	if (!may_have_buckets())
		return NULL;

	if (strstr(text, TRIGGERS_QUERY) != NULL)
		return list_triggers(query, text);
	if (strncmp(text, DEPENDENCIES_QUERY, strlen(DEPENDENCIES_QUERY)) == 0)
		return list_dependencies(text);
	refuse_foreign_bucket(text);
	return NULL;
}

static void
require_select(const RangeVar *name, Oid bucket, Oid previous, void *unused)
{
	if (OidIsValid(bucket) && pg_class_aclcheck(bucket, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(bucket));
}

/*
 * Locks the buckets that a LOCK names, as PostgreSQL locks no foreign table. Returns a LOCK for
 * the other tables.
 */
static Node *
lock_buckets(const LockStmt *statement)
{
	LockStmt *rest = copyObject(unconstify(LockStmt *, statement));
	ListCell *cell;

	foreach(cell, rest->relations)
	{
		if (remote_of(catalog_find(lfirst(cell))) == NULL)
			continue;
		dumps_check_lock(RangeVarGetRelidExtended(
			lfirst(cell), AccessShareLock, rest->nowait ? RVR_NOWAIT : 0, require_select, NULL));
		rest->relations = foreach_delete_current(rest->relations, cell);
	}
	return (Node *) rest;
}

/*
 * Rewrites a COPY of a bucket as a COPY of a query, which is the only form that reads a foreign
 * table.
 */
static Node *
copy_through_query(const CopyStmt *statement, Oid bucket)
{
	CopyStmt *copy = copyObject(unconstify(CopyStmt *, statement));
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, copy->attlist)
		columns = lappend(columns, pstrdup(quote_identifier(strVal(lfirst(cell)))));
	copy->query =
		sql_parse(psprintf("SELECT %s FROM ONLY %s", columns != NIL ? sql_join(columns, ", ") : "*",
						   sql_table(bucket)));
	copy->relation = NULL;
	copy->attlist = NIL;
	return (Node *) copy;
}

/*
 * Returns the query's table if the query only lists its columns, and so is safe to run as the
 * owner.
 */
static Oid
table_of_cursor(const Query *query)
{
	ListCell *cell;

	if (list_length(query->rtable) != 1 || query->jointree->quals != NULL ||
		query->havingQual != NULL || query->limitCount != NULL || query->limitOffset != NULL ||
		query->cteList != NIL || query->sortClause != NIL || query->groupClause != NIL ||
		query->distinctClause != NIL || query->windowClause != NIL || query->rowMarks != NIL)
		return InvalidOid;
	foreach(cell, query->targetList)
	{
		const Expr *value = lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(value, Var) && !IsA(value, Const))
			return InvalidOid;
	}
	return linitial_node(RangeTblEntry, query->rtable)->relid;
}

/*
 * Rewrites the DROP TABLE of a bucket that a restore with --clean sends once it has dropped the
 * layout.
 */
static Node *
drop_as_foreign_table(DropStmt *statement)
{
	Oid table = statement->removeType == OBJECT_TABLE && list_length(statement->objects) == 1
					? catalog_find(makeRangeVarFromNameList(linitial(statement->objects)))
					: InvalidOid;

	if (remote_has_tag(table) && definition_read_layout(catalog_root(table)) == NULL)
	{
		statement = copyObject(statement);
		statement->removeType = OBJECT_FOREIGN_TABLE;
	}
	return (Node *) statement;
}

/*
 * Prepares for a utility statement, in case it is pg_dump's and names a bucket. A bucket is read
 * as its owner, whose user mapping reaches it and whose domains check its values. That also
 * makes it safe to lift pg_dump's ban on reading foreign tables.
 */
DumpStep
dump_buckets_before(Node *statement, const char *text)
{
	DumpStep step = {.statement = statement};
	const CopyStmt *copy = (CopyStmt *) statement;
	Oid bucket = InvalidOid;

	if (IsA(statement, DropStmt))
		step.statement = drop_as_foreign_table((DropStmt *) statement);
	if (!dumps_sent(text) || IsBinaryUpgrade)
		return step;

	if (IsA(statement, LockStmt) && ((LockStmt *) statement)->mode == AccessShareLock)
		step.statement = lock_buckets((LockStmt *) statement);
	else if (IsA(statement, CopyStmt) && !copy->is_from && copy->relation != NULL &&
			 copy->filename == NULL)
		bucket = catalog_find(copy->relation);
	else if (IsA(statement, DeclareCursorStmt))
		bucket = table_of_cursor(castNode(Query, ((DeclareCursorStmt *) statement)->query));
	if (remote_of(bucket) == NULL)
		return step;

	require_select(NULL, bucket, InvalidOid, NULL);
	LockRelationOid(bucket, AccessShareLock);
	if (IsA(statement, CopyStmt))
		step.statement = copy_through_query(copy, bucket);
	step.reads_bucket = true;
	step.scope = scope_enter_as(catalog_owner(bucket));
	if (GetConfigOption(RESTRICTION, true, false) != NULL)
		scope_set(RESTRICTION, "");
	return step;
}

/*
 * Ends what dump_buckets_before began. The cursor of --inserts is filled now, as its FETCH would
 * not run as the owner.
 */
void
dump_buckets_after(const DumpStep *step)
{
	if (!step->reads_bucket)
		return;
	if (IsA(step->statement, DeclareCursorStmt))
	{
		Portal cursor = GetPortalByName(((DeclareCursorStmt *) step->statement)->portalname);

		PortalCreateHoldStore(cursor);
		PersistHoldablePortal(cursor);
	}
	scope_leave(step->scope);
}
