/*
 * guards.c
 *	  Follow ENABLE and DISABLE TRIGGER on a materialized table or one of its parts.
 *
 * A data-only restore needs to disable the guard against writes. That is noted in the
 * table's state, for refresh/guard.c, under a lock on the table that keeps refreshes out.
 * Enabling a guard that is enabled takes no such lock, so that the jobs of a parallel
 * restore do not wait for each other.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"

#include "catalog/system.h"
#include "catalog/tables.h"
#include "commands/commands.h"
#include "compat.h"
#include "refresh/guard.h"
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
		tables_read_materialization(system_root(relation)) == NULL)
		return NULL;
	guard = guard_find(relation);
	if (guard == NULL || (step->name != NULL && namestrcmp(&guard->tgname, step->name) != 0))
		return NULL;
	return guard;
}

/* A refresh locks the table and then its parts, so PostgreSQL must not lock the part first. */
void
guards_before_step(Oid relation, const AlterTableCmd *step)
{
	Oid table = switched_guard(relation, step) != NULL ? system_root(relation) : relation;

	if (table != relation && compat_owns_table(table, GetUserId()) &&
		(disables(step) || state_read(table)->unguarded))
		LockRelationOid(table, ShareRowExclusiveLock);
}

/* PostgreSQL has run the whole statement. */
void
guards_after_step(Oid relation, const AlterTableCmd *step)
{
	Form_pg_trigger guard = switched_guard(relation, step);
	Oid table;

	if (guard == NULL)
		return;
	table = system_root(relation);
	if (guard->tgenabled == TRIGGER_DISABLED)
	{
		RefreshState *state;

		LockRelationOid(table, ShareRowExclusiveLock);
		state = state_read(table);
		state->unguarded = true;
		state_write(state);
	}
	else if (guard->tgenabled != TRIGGER_FIRES_ALWAYS)
	{
		/* Plain ENABLE would let the role of a replica pass. This comes back here. */
		sql_run("ALTER TABLE %s ENABLE ALWAYS TRIGGER %s", sql_table(relation),
				quote_identifier(NameStr(guard->tgname)));
	}
	else if (state_read(table)->unguarded)
	{
		LockRelationOid(table, ShareRowExclusiveLock);
		materialized_recompute(table, false);
	}
}
