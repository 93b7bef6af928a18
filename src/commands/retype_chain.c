/*
 * retype_chain.c
 *	  Carry a column's new type to the materialized tables downstream.
 *
 * PostgreSQL retypes no column that a view uses. So we print the query of each materialized
 * table that does, and give its view one that reads nothing. Once the column has
 * its type, each query is analyzed anew, and its table's columns follow. That may add further
 * tables, which are taken upstream first. Their rows are left to the next refresh.
 *
 * Locks: an exclusive one on each such view, and on each table whose columns change.
 * User: each table's owner. A caller without that role's rights sees none of its messages.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "catalog/definition_io.h"
#include "catalog/dependency_graph.h"
#include "catalog/pg_catalog_access.h"
#include "commands/column_change.h"
#include "commands/commands.h"
#include "commands/query_view.h"
#include "commands/redundant_casts.h"
#include "compat.h"
#include "mattable/frozen/history.h"
#include "mattable/refresh/incremental.h"
#include "query/query_owner.h"
#include "util/sql.h"

/* A materialized table that reads a retyped column. */
typedef struct ChainLink
{
	Oid table;
	char *query;
	List *redundant_casts;
	List *inputs;		/* the tables that the query reads */
	RetypeChain *chain; /* once it is taken off that */
} ChainLink;

/* Adds a table to the chain, with its query as it is while the old types last. */
static void
add_link(RetypeChain *chain, Oid table, Oid view)
{
	ChainLink *link = palloc(sizeof(ChainLink));
	Scope scope = query_view_enter_text_scope();

	*link = (ChainLink){.table = table,
						.query = query_view_text_without_casts(view),
						.redundant_casts = redundant_casts_find(view),
						.inputs = graph_inputs(table)};
	scope_leave(scope);
	incremental_stop(table);
	query_view_empty(view);
	chain->waiting = lappend(chain->waiting, link);
}

/*
 * Frees a column of the materialized tables that read it, so that it can be retyped. Returns
 * whether there are any. The caller has locked the table, and must call retype_chain_carry().
 */
bool
retype_chain_release(RetypeChain *chain, Oid table, const char *column)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, column_readers_rules(table, column))
	{
		Oid view = column_readers_view_of_rule(lfirst_oid(cell));
		Oid reader = OidIsValid(view) ? query_view_table(view) : InvalidOid;

		if (!OidIsValid(reader))
			continue;
		LockRelationOid(reader, ShareRowExclusiveLock);
		LockRelationOid(view, AccessExclusiveLock);
		if (query_view_table(view) != reader)
			continue;
		add_link(chain, reader, view);
		found = true;
	}
	return found;
}

/* Gives a table its query anew, and the column types that the query now has. */
static void
follow_types(void *argument)
{
	const ChainLink *link = argument;
	Oid table = link->table;
	Statement statement = {
		.text = link->query, .table = sql_range_var(table), .query_location = -1};
	Scope owner = query_owner_become(table, definition_read_materialization(table));
	Scope scope = query_view_enter_text_scope();
	Query *query;
	List *columns;

	statement.query = sql_parse(link->query);
	query = create_analyze_query(&statement);
	redundant_casts_check(link->redundant_casts, link->query);
	columns = column_change_for_query(table, columns_of_query(query, -1), DECLARED_TYPES_STAY);
	query_view_replace(&statement, table);
	scope_leave(scope);

	history_before_ddl(table);
	(void) column_change_apply(table, columns, link->chain);
	materialized_settle_mode(&statement, table);
	materialized_recompute(table, false);
	history_after_ddl(table);
	scope_leave(owner);
}

static void
refill(void *argument)
{
	materialized_recompute(((const ChainLink *) argument)->table, true);
}

/*
 * Runs a step for one table, and names that table if it fails. The cause may quote rows or
 * the query, so only a role with the owner's rights is told.
 */
static void
run_step(void (*step)(void *), ChainLink *link)
{
	char *name = get_rel_name(link->table);
	bool is_own = compat_owns_table(link->table, GetUserId());
	ErrorData *error = scope_try_optional(step, link);

	if (error != NULL && (error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
						  error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE))
		ereport(
			ERROR, errcode(error->sqlerrcode),
			errmsg(
				"could not get the locks to carry the new column type to materialized table \"%s\"",
				name));
	if (error != NULL)
		ereport(ERROR, errcode(error->sqlerrcode),
				errmsg("cannot carry the new column type to materialized table \"%s\"", name),
				is_own ? errdetail_internal("%s", error->message)
					   : errdetail("Only its owner may see the cause."),
				is_own && error->hint != NULL && error->sqlerrcode == ERRCODE_DATATYPE_MISMATCH
					? errhint("%s", error->hint)
					: errhint("Change its query first, so that it suits both types."));
}

/* Does the link's query read one of the tables, directly or not? */
static bool
reads_any(const ChainLink *link, List *tables)
{
	ListCell *cell;

	foreach(cell, link->inputs)
	{
		if (list_member_oid(tables, lfirst_oid(cell)) || graph_reads_any(lfirst_oid(cell), tables))
			return true;
	}
	return false;
}

/* Takes a table off the chain that reads none of the others, directly or not. */
static ChainLink *
take_link(RetypeChain *chain)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, chain->waiting)
		tables = lappend_oid(tables, ((ChainLink *) lfirst(cell))->table);
	foreach(cell, chain->waiting)
	{
		ChainLink *link = lfirst(cell);

		if (reads_any(link, tables))
			continue;
		chain->waiting = list_delete_cell(chain->waiting, cell);
		link->chain = chain;
		return link;
	}
	elog(ERROR, "materialized tables read each other");
}

/* Fits the released tables, and those downstream of them, to the new types. */
void
retype_chain_carry(RetypeChain *chain)
{
	while (chain->waiting != NIL)
		run_step(follow_types, take_link(chain));
}

/* Refreshes the tables that have nulls for values which could not be converted. */
void
retype_chain_refill(const RetypeChain *chain)
{
	ListCell *cell;

	foreach(cell, chain->blanked)
		run_step(refill, &(ChainLink){.table = lfirst_oid(cell)});
}
