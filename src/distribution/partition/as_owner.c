/*
 * as_owner.c
 *	  Keep a change of layout from running the owner's functions with the rights of
 *	  whoever asked for it.
 *
 * Such functions run in more places than index builds. PostgreSQL folds index
 * expressions whenever it opens an index, folds checks as it adds a partition beside
 * a default one, and puts bounds through their domain. So the whole change runs as
 * the owner, as REINDEX does.
 *
 * The owner must then have the right to create the child relations. A table that is
 * proved harmless needs no such care, and is changed with the caller's rights.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/pg_catalog_access.h"
#include "distribution/partition/as_owner.h"
#include "distribution/partition/builtin_only.h"
#include "util/sql.h"

/* Raises an error unless the current user has the privilege on the table's schema. */
static void
require_right_on_schema(Oid table, const char *right)
{
	Oid schema = get_rel_namespace(table);
	const char *name = get_namespace_name(schema);

	if (sql_select(psprintf("SELECT WHERE has_schema_privilege($1, '%s')", right), schema) == NIL)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for schema %s", name),
			errdetail("Table \"%s\" uses functions or types that could run a user's code, so it "
					  "is changed with the rights of its owner.",
					  get_rel_name(table)),
			errhint("Run GRANT %s ON SCHEMA %s TO %s.", right, quote_identifier(name),
					quote_identifier(GetUserNameFromId(GetUserId(), false))));
}

/*
 * Enters a scope as the user who is to change the table's layout. The caller holds a
 * lock that keeps DDL off the table. A temporary table is the session's own, and cannot
 * get child relations in a restricted operation.
 */
Scope
as_owner_enter(Oid table, bool creates_parts)
{
	Oid owner = catalog_owner(table);
	Scope scope;

	if (owner == GetUserId() || get_rel_persistence(table) == RELPERSISTENCE_TEMP ||
		builtin_only_table(table))
		return scope_enter();
	scope = scope_enter_as_with_path(owner);
	require_right_on_schema(table, "USAGE");
	if (creates_parts)
		require_right_on_schema(table, "CREATE");
	return scope;
}
