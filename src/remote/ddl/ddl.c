/*
 * ddl.c
 *	  Carry DDL to a table's buckets on other servers, or refuse it.
 *
 * The command runs here first, then on every server, as the table's owner. There it
 * is part of the transaction that postgres_fdw has open, and commits with the rest.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "remote/bucket/holder.h"
#include "remote/ddl/changes.h"
#include "remote/ddl/ddl.h"
#include "remote/ddl/types.h"
#include "remote/move/dropped.h"
#include "remote/move/move_checks.h"
#include "remote/move/orphan_tables.h"
#include "remote/query/refusals.h"
#include "remote/xact/errors.h"
#include "util/restore.h"
#include "util/scope.h"
#include "util/sql.h"

static bool
is_about_publications(const Node *statement)
{
	return IsA(statement, CreatePublicationStmt) || IsA(statement, AlterPublicationStmt);
}

static bool
may_change_tables(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_AlterDomainStmt:
		case T_AlterEnumStmt:
		case T_AlterObjectSchemaStmt:
		case T_AlterTableStmt:
		case T_CreateTrigStmt:
		case T_DropOwnedStmt:
		case T_DropStmt:
		case T_GrantStmt:
		case T_IndexStmt:
		case T_RenameStmt:
			return true;
		default:
			return is_about_publications(statement);
	}
}

/* Returns what to pass to ddl_after. */
CommandId
ddl_before(const Node *statement)
{
	if (!may_change_tables(statement) || !extension_is_installed() || IsBinaryUpgrade)
		return InvalidCommandId;
	refusals_check_ddl(statement);
	CommandCounterIncrement();
	return GetCurrentCommandId(false);
}

/* Locks the spread table whose index was renamed, as the rename does not. */
static void
lock_table_of_renamed_index(const RenameStmt *statement, List *spread)
{
	RangeVar renamed;
	Oid table;

	if (statement->relation == NULL || statement->subname != NULL)
		return;
	renamed = *statement->relation;
	renamed.relname = statement->newname;
	table = IndexGetRelation(RangeVarGetRelid(&renamed, NoLock, true), true);
	if (list_member_oid(spread, table))
		LockRelationOid(table, ShareUpdateExclusiveLock);
}

/*
 * Refuses to add a column and change a default in one statement. The default that filled the
 * local buckets would no longer be known.
 */
static void
refuse_changed_filler(const Node *statement)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;

	if (IsA(statement, AlterTableStmt) && sql_has_step(alter, AT_AddColumn) &&
		sql_has_step(alter, AT_ColumnDefault))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot add a column and change a default on other servers in one statement"),
			errhint("Use two statements."));
}

static void
change_buckets(Oid table, List *changes)
{
	Scope scope = scope_enter_as(catalog_owner(table));
	ListCell *cell;

	foreach(cell, remote_buckets(table))
	{
		RemoteConnection *connection = connection_join(lfirst_oid(cell));
		ErrorContextCallback guard;

		errors_begin(&guard, lfirst_oid(cell));
		changes_apply(connection, remote_of(lfirst_oid(cell)), table, changes);
		errors_end(&guard);
		connection_leave(connection);
	}
	scope_leave(scope);
}

/*
 * Is pg_restore bringing this table back? A dump that version 0.1 made has foreign buckets. What
 * it adds, their servers have already.
 */
static bool
is_being_restored(Oid table)
{
	List *buckets = restore_is_this_session() ? remote_buckets(table) : NIL;

	return buckets != NIL && !holder_is_here(linitial_oid(buckets));
}

static bool
grants_on(const GrantStmt *statement, Oid table)
{
	ListCell *cell;

	if (statement->objtype != OBJECT_TABLE)
		return false;
	foreach(cell, statement->objects)
	{
		if (statement->targtype == ACL_TARGET_OBJECT
				? catalog_root(catalog_find(lfirst(cell))) == table
				: get_namespace_oid(strVal(lfirst(cell)), true) == get_rel_namespace(table))
			return true;
	}
	return false;
}

/*
 * Could the statement have made the table unfit for other servers without locking it? Those on
 * one of its buckets or partitions can too.
 */
static bool
may_add_obstacle(const Node *statement, Oid table)
{
	if (IsA(statement, AlterTableStmt))
		return catalog_root(catalog_find(((const AlterTableStmt *) statement)->relation)) == table;
	if (IsA(statement, CreateTrigStmt))
		return catalog_root(catalog_find(((const CreateTrigStmt *) statement)->relation)) == table;
	if (IsA(statement, GrantStmt))
		return grants_on((const GrantStmt *) statement, table);
	return is_about_publications(statement);
}

static void
follow_command(const Node *statement, CommandId first_command)
{
	List *spread = remote_spread_tables();
	ListCell *cell;

	foreach(cell, spread)
	{
		if (is_being_restored(lfirst_oid(cell)))
			spread = foreach_delete_current(spread, cell);
	}
	types_check_statement(statement, spread);
	if (spread != NIL && IsA(statement, RenameStmt))
		lock_table_of_renamed_index((const RenameStmt *) statement, spread);
	foreach(cell, spread)
	{
		Oid table = lfirst_oid(cell);
		List *changes = NIL;

		if (catalog_is_locked(table) || may_add_obstacle(statement, table))
			move_check_table(table);
		if (catalog_is_locked(table))
			changes = changes_since(table, first_command);
		if (changes == NIL)
			continue;
		refuse_changed_filler(statement);
		change_buckets(table, changes);
	}
}

/*
 * Commits the command and drops the orphan tables. Like VACUUM, this leaves a new transaction
 * for the caller to commit.
 */
static void
drop_orphans_after_commit(void)
{
	MemoryContext caller = CurrentMemoryContext;

	PreventInTransactionBlock(true, "DROP on other servers");
	while (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	StartTransactionCommand();
	MemoryContextSwitchTo(caller);
	PushActiveSnapshot(GetTransactionSnapshot());
	orphan_tables_drop();
	PopActiveSnapshot();
}

/*
 * Carries what the command has changed to the other servers. Call last of all, since it may
 * commit.
 */
void
ddl_after(const Node *statement, CommandId first_command, bool top_level)
{
	bool has_orphans;

	if (first_command == InvalidCommandId)
		return;
	has_orphans = dropped_finish();
	CommandCounterIncrement();

	if (extension_is_installed())
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		follow_command(statement, first_command);
		PopActiveSnapshot();
	}

	if (has_orphans && !IsInTransactionBlock(top_level))
		drop_orphans_after_commit();
	else if (has_orphans)
		ereport(NOTICE, errmsg("the dropped buckets' tables stay on their servers for now"),
				errhint("After the commit, CALL distbucket.drop_leftovers() drops them."));
}
