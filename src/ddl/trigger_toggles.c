/*
 * trigger_toggles.c
 *	  Follow ENABLE and DISABLE TRIGGER on a materialized table or one of its parts.
 *
 * A data-only restore needs to disable the guard against writes. That is noted in the
 * table's state, for catalog/write_protection.c, under a lock that keeps refreshes out.
 *
 * Capture's catalog checksum cannot serve instead. It only tells the next refresh that something
 * has changed, while here the statement itself must wait for a refresh, refuse a load over
 * history, and have the table recomputed. FULL tables also have no position to keep one in.
 *
 * A job of a parallel restore creates a part's guard and switches it in one transaction,
 * so it has locked the part, and must not wait for the table. It need not: a restored
 * table counts as unguarded until its first refresh.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/definition_io.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/write_protection.h"
#include "commands/commands.h"
#include "compat.h"
#include "ddl/trigger_toggles.h"
#include "mattable/frozen/history.h"
#include "util/lock.h"
#include "util/sql.h"

static bool
disables(const AlterTableCmd *step)
{
	return step->subtype == AT_DisableTrig || step->subtype == AT_DisableTrigAll ||
		   step->subtype == AT_DisableTrigUser;
}

static bool
enables(const AlterTableCmd *step)
{
	return step->subtype == AT_EnableTrig || step->subtype == AT_EnableAlwaysTrig ||
		   step->subtype == AT_EnableReplicaTrig || step->subtype == AT_EnableTrigAll ||
		   step->subtype == AT_EnableTrigUser;
}

/* The guard that the step enables or disables, or NULL. ALL and USER come without a name. */
static Form_pg_trigger
switched_guard(Oid relation, const AlterTableCmd *step)
{
	Form_pg_trigger guard;

	if ((!disables(step) && !enables(step)) ||
		definition_read_materialization(catalog_root(relation)) == NULL)
		return NULL;
	guard = write_protection_find(relation);
	if (guard == NULL || (step->name != NULL && namestrcmp(&guard->tgname, step->name) != 0))
		return NULL;
	return guard;
}

static bool
keeps_refreshes_out(Oid table)
{
	LOCKTAG refresh = lock_tag(table, LOCK_FOR_REFRESH);

	return compat_holds_lock(&refresh, ExclusiveLock) ||
		   CheckRelationOidLockedByMe(table, ShareRowExclusiveLock, true);
}

/*
 * Locks refreshes out, unless they are already. After a refresh of our own, the lock could
 * deadlock with the next refresh, which waits for us.
 */
static void
keep_refreshes_out(Oid table)
{
	if (!keeps_refreshes_out(table))
		LockRelationOid(table, ShareRowExclusiveLock);
}

/* Locks the table before PostgreSQL locks one of its parts, which is a refresh's order too. */
void
trigger_toggles_before_step(Oid relation, const AlterTableCmd *step)
{
	Oid table = switched_guard(relation, step) != NULL ? catalog_root(relation) : relation;

	if (table != relation && !catalog_is_locked(relation) &&
		compat_owns_table(table, GetUserId()) &&
		(disables(step) || refresh_state_read(table)->unguarded))
		keep_refreshes_out(table);
}

/* Refuses DISABLE TRIGGER ALL, by which a data-only restore begins, on a part with history. */
static void
refuse_load_over_history(Oid table, Oid part)
{
	if (get_rel_relkind(part) == RELKIND_PARTITIONED_TABLE || !history_is_in(table, part))
		return;
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot disable all triggers of \"%s\", which holds history of materialized "
			   "table \"%s\"",
			   get_rel_name(part), get_rel_name(table)),
		errdetail("A data-only restore would add to its rows, and no refresh would undo that."),
		errhint(
			"To reload the table, run ALTER TABLE %s DISABLE TRIGGER USER and truncate it first.",
			sql_table(table)));
}

/* Notes a disabled guard, or recomputes the table for an enabled one, after the statement. */
void
trigger_toggles_after_step(Oid relation, const AlterTableCmd *step)
{
	Form_pg_trigger guard = switched_guard(relation, step);
	Oid table;

	if (guard == NULL)
		return;

	/* Plain ENABLE would let the role of a replica pass. */
	if (guard->tgenabled != TRIGGER_DISABLED && guard->tgenabled != TRIGGER_FIRES_ALWAYS)
		sql_run("ALTER TABLE %s ENABLE ALWAYS TRIGGER %s", sql_table(relation),
				quote_identifier(NameStr(guard->tgname)));

	table = catalog_root(relation);
	if (step->subtype == AT_DisableTrigAll)
		refuse_load_over_history(table, relation);
	if (refresh_state_read(table)->restored_by != 0 && !keeps_refreshes_out(table))
		return;
	if (guard->tgenabled == TRIGGER_DISABLED)
	{
		RefreshState *state;

		keep_refreshes_out(table);
		state = refresh_state_read(table);
		state->unguarded = true;
		refresh_state_write(state);
	}
	else if (refresh_state_read(table)->unguarded)
	{
		keep_refreshes_out(table);
		materialized_recompute(table, false);
	}
}
