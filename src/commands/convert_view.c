/*
 * convert_view.c
 *	  ALTER MATERIALIZED VIEW ... SET FRESHNESS: make it a materialized table in place.
 *
 * The relation keeps its OID and its files, and so its indexes, grants and dependents.
 * Its query moves to a view, and a first refresh writes only the rows that are stale.
 *
 * Locks: AccessExclusiveLock on the relation.
 * User: its owner analyzes the query, as literals pass through their domains' checks.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "commands/extension.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"

#include "catalog/definition_io.h"
#include "catalog/extension.h"
#include "catalog/internal_relation.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/refresh_state.h"
#include "catalog/run_as.h"
#include "commands/commands.h"
#include "commands/time_zone.h"
#include "distribution/rewrite/change_relkind.h"
#include "query/query_owner.h"
#include "util/sql.h"

static void
check_view(Oid view)
{
	Oid extension = getExtensionOfObject(RelationRelationId, view);
	Relation relation;

	if (get_rel_relkind(view) != RELKIND_MATVIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a materialized view", get_rel_name(view)),
				definition_read_materialization(view) != NULL
					? errhint("Use ALTER MATERIALIZED TABLE.")
					: 0);
	if (OidIsValid(extension) || internal_relation_is_internal(view))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot convert materialized view \"%s\", which belongs to extension \"%s\"",
					   get_rel_name(view),
					   OidIsValid(extension) ? get_extension_name(extension) : EXTENSION_NAME));
	relation = table_open(view, NoLock);
	CheckTableNotInUse(relation, "ALTER MATERIALIZED VIEW");
	table_close(relation, NoLock);
}

/* Creates a view with the materialized view's query, for the same owner. */
static Oid
copy_query(const Statement *statement, Oid relation)
{
	Scope as_owner = run_as_owner(relation);
	Scope portable = scope_enter_portable();
	Statement stored = {.table = statement->table, .query_location = -1};
	ErrorContextCallback callback = {error_context_stack, sql_hide_cursor, NULL};
	Oid view;

	error_context_stack = &callback;
	stored.text = catalog_view_query(relation);
	stored.query = sql_parse(stored.text);
	(void) materialized_analyze_query(&stored);
	view = materialized_create_view(&stored, get_rel_namespace(relation));
	error_context_stack = callback.previous;
	scope_leave(portable);
	scope_leave(as_owner);
	return view;
}

/* Runs the statement. Returns the table, or InvalidOid if the view is missing under IF EXISTS. */
Oid
convert_view(const Statement *statement)
{
	Oid relation = dispatch_open_relation(statement, AccessExclusiveLock);
	MatTableDef materialization = {.mode = REFRESH_FULL};
	Scope in_zone;
	Scope as_owner;

	if (!OidIsValid(relation))
		return InvalidOid;
	check_view(relation);
	in_zone = time_zone_enter(statement, InvalidOid);
	materialization.settings = query_owner_current_settings();
	materialized_apply_clauses(statement, &materialization);
	materialization.view = copy_query(statement, relation);
	relkind_from_matview(relation);

	as_owner = run_as_owner(relation);
	materialized_set_replica_identity(relation);
	scope_leave(as_owner);
	definition_write_materialization(relation, &materialization);
	refresh_state_forget(relation);
	materialized_settle_mode(statement, relation);
	materialized_recompute(relation, true);
	scope_leave(in_zone);
	return relation;
}
