/*
 * guard.c
 *	  Undo what was written to a materialized table while a guard was disabled.
 *
 * Disabling one, or a restore, marks the table's state as unguarded: see commands/guards.c.
 * Only a full refresh that can see all those writes takes the mark away.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"

#include "catalog/extension.h"
#include "catalog/system.h"
#include "refresh/guard.h"

/* Of a materialized table or one of its parts. NULL if it has none. */
Form_pg_trigger
guard_find(Oid relation)
{
	ListCell *cell;

	foreach(cell, system_rows(TriggerRelationId, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid,
							  relation, NULL))
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell));

		if (trigger->tgfoid == extension_function("materialized") ||
			trigger->tgfoid == extension_function("guard"))
			return trigger;
	}
	return NULL;
}

static bool
has_disabled_guard(Oid table)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(table, NoLock, NULL))
	{
		Form_pg_trigger guard = guard_find(lfirst_oid(cell));

		if (guard != NULL && guard->tgenabled == TRIGGER_DISABLED)
			return true;
	}
	return false;
}

static bool
has_locked_part(Oid table)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(table, NoLock, NULL))
	{
		if (system_is_locked(lfirst_oid(cell)))
			return true;
	}
	return false;
}

/* Call before each refresh, with its locks. */
void
guard_review(RefreshState *state)
{
	if (!state->unguarded || has_disabled_guard(state->table))
		return;
	state->needs_full_refresh = true;

	/* A transaction's own snapshot may lack writes from before its DDL brought a guard back. */
	state->unguarded = IsolationUsesXactSnapshot() && has_locked_part(state->table);
}
