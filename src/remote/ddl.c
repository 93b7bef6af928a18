/*
 * ddl.c
 *	  Carry DDL to a table's buckets on other servers, or refuse it.
 *
 * The command runs here first, then on every server, as the table's owner. Only if
 * all have succeeded do the servers commit, and the local commit follows at once.
 * So the command must be a transaction of its own. Otherwise a rollback would leave
 * the servers changed, and they could wait for this very session's postgres_fdw.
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
#include "catalog/system.h"
#include "remote/changes.h"
#include "remote/ddl.h"
#include "remote/dropped.h"
#include "remote/leftovers.h"
#include "remote/obstacles.h"
#include "remote/types.h"
#include "util/restore.h"
#include "util/scope.h"
#include "util/sql.h"

/* A transaction on one server, for the tables of one owner. */
typedef struct Session
{
	Oid server;
	Oid owner;
	Link *link;
} Session;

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

static void
refuse_if_spread(const RangeVar *name, const char *action)
{
	Oid table = RangeVarGetRelid(name, NoLock, true);

	if (list_member_oid(remote_spread_tables(), table))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot %s table \"%s\", which has buckets on other servers", action,
					   name->relname),
				remote_hint_home(table));
}

static void
check_new_constraint(const RangeVar *table, const Constraint *constraint)
{
	if (constraint->contype == CONSTR_FOREIGN)
	{
		refuse_if_spread(table, "add a foreign key to");
		refuse_if_spread(constraint->pktable, "reference");
	}
	if ((constraint->contype == CONSTR_PRIMARY || constraint->contype == CONSTR_UNIQUE) &&
		table->inh)
		refuse_if_spread(table, "add a unique key to");
}

/*
 * These would fail anyway, but late or with no way forward. Returns what to pass to
 * ddl_after.
 */
CommandId
ddl_before(const Node *statement)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;
	const IndexStmt *index = (const IndexStmt *) statement;
	ListCell *cell;

	if (!may_change_tables(statement) || !extension_is_installed() || IsBinaryUpgrade)
		return InvalidCommandId;
	if (IsA(statement, IndexStmt) && index->unique && index->relation->inh)
		refuse_if_spread(index->relation, "add a unique key to");
	foreach(cell, IsA(statement, AlterTableStmt) ? alter->cmds : NIL)
	{
		const AlterTableCmd *step = lfirst(cell);

		if (step->subtype == AT_AlterColumnType)
			refuse_if_spread(alter->relation, "retype a column of");
		if (step->subtype == AT_AddConstraint)
			check_new_constraint(alter->relation, castNode(Constraint, step->def));
	}
	CommandCounterIncrement();
	return GetCurrentCommandId(false);
}

/* Renaming an index does not lock its table. */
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

static void
require_own_transaction(const Node *statement, Oid table, bool top_level)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;

	if (IsInTransactionBlock(top_level))
		ereport(
			ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			errmsg(
				"cannot change table \"%s\" on other servers inside a transaction block or a function",
				get_rel_name(table)),
			errhint("Run the statement by itself."));
	PreventInTransactionBlock(top_level, "DDL on other servers");

	/* The default that filled the local buckets would no longer be known. */
	if (IsA(statement, AlterTableStmt) && sql_has_step(alter, AT_AddColumn) &&
		sql_has_step(alter, AT_ColumnDefault))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot add a column and change a default on other servers in one statement"),
			errhint("Use two statements."));
}

static Link *
find_link(List **sessions, Oid server)
{
	Session *session;
	ListCell *cell;

	foreach(cell, *sessions)
	{
		session = lfirst(cell);
		if (session->server == server && session->owner == GetUserId())
			return session->link;
	}
	session = palloc(sizeof(Session));
	*session = (Session){server, GetUserId(), link_begin(server)};
	*sessions = lappend(*sessions, session);
	return session->link;
}

static void
change_buckets(Oid table, List *changes, List **sessions)
{
	Scope scope = scope_enter_as(system_owner(table));
	ListCell *cell;

	foreach(cell, remote_buckets(table))
	{
		const Remote *remote = remote_of(lfirst_oid(cell));

		changes_apply(find_link(sessions, remote->server), remote, table, changes);
	}
	scope_leave(scope);
}

static bool
grants_on(const GrantStmt *statement, Oid table)
{
	ListCell *cell;

	foreach(cell, statement->objtype == OBJECT_TABLE ? statement->objects : NIL)
	{
		if (statement->targtype == ACL_TARGET_OBJECT
				? system_root(system_find(lfirst(cell))) == table
				: get_namespace_oid(strVal(lfirst(cell)), true) == get_rel_namespace(table))
			return true;
	}
	return false;
}

/* These statements do not lock the table. Nor do those on one of its buckets or partitions. */
static bool
may_add_obstacle(const Node *statement, Oid table)
{
	if (IsA(statement, AlterTableStmt))
		return system_root(system_find(((const AlterTableStmt *) statement)->relation)) == table;
	if (IsA(statement, CreateTrigStmt))
		return system_root(system_find(((const CreateTrigStmt *) statement)->relation)) == table;
	if (IsA(statement, GrantStmt))
		return grants_on((const GrantStmt *) statement, table);
	return is_about_publications(statement);
}

static void
follow_command(const Node *statement, CommandId first_command, bool top_level)
{
	List *spread = remote_spread_tables();
	List *sessions = NIL;
	ListCell *cell;

	types_check_statement(statement, spread);
	if (spread != NIL && IsA(statement, RenameStmt))
		lock_table_of_renamed_index((const RenameStmt *) statement, spread);
	foreach(cell, spread)
	{
		Oid table = lfirst_oid(cell);
		List *changes = NIL;

		if (system_is_locked(table) || may_add_obstacle(statement, table))
			obstacles_check_table(table);
		if (system_is_locked(table))
			changes = changes_since(table, first_command);
		if (changes == NIL)
			continue;
		require_own_transaction(statement, table, top_level);
		change_buckets(table, changes, &sessions);
	}
	foreach(cell, sessions)
	{
		Scope scope = scope_enter_as(((Session *) lfirst(cell))->owner);

		link_commit(((Session *) lfirst(cell))->link);
		scope_leave(scope);
	}
}

/* Like VACUUM, this commits the command and leaves a new transaction for the caller to commit. */
static void
drop_leftovers_after_commit(void)
{
	MemoryContext caller = CurrentMemoryContext;

	PreventInTransactionBlock(true, "DROP on other servers");
	while (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	StartTransactionCommand();
	MemoryContextSwitchTo(caller);
	PushActiveSnapshot(GetTransactionSnapshot());
	leftovers_drop();
	PopActiveSnapshot();
}

/* Call last of all, since it may commit. */
void
ddl_after(const Node *statement, CommandId first_command, bool top_level)
{
	bool has_leftovers;

	if (first_command == InvalidCommandId)
		return;
	has_leftovers = dropped_finish();
	CommandCounterIncrement();

	/* What a restore adds here, the servers have already. */
	if (extension_is_installed() && !restore_is_this_session())
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		follow_command(statement, first_command, top_level);
		PopActiveSnapshot();
	}

	if (has_leftovers && !IsInTransactionBlock(top_level))
		drop_leftovers_after_commit();
	else if (has_leftovers)
		ereport(NOTICE, errmsg("the dropped buckets' tables stay on their servers for now"),
				errhint("After the commit, CALL distbucket.drop_leftovers() drops them."));
}
