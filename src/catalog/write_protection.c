/*
 * write_protection.c
 *	  Undo what was written to a materialized table while a guard was disabled.
 *
 * Disabling one, or a restore, marks the table's state as unguarded: see ddl/trigger_toggles.c.
 * Only a full refresh that can see all those writes takes the mark away.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_subscription_rel.h"
#include "commands/trigger.h"
#include "storage/lmgr.h"

#include "catalog/definition_io.h"
#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/refresh_state.h"
#include "catalog/write_protection.h"
#include "util/lock.h"

/* A subscription writes past the guard. It is refused, but one can be left from version 0.1. */
static bool
is_subscribed(Oid table)
{
	Relation catalog = table_open(SubscriptionRelRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	bool found = false;
	HeapTuple tuple;

	while (!found && (tuple = systable_getnext(scan)) != NULL)
		found = catalog_root(((Form_pg_subscription_rel) GETSTRUCT(tuple))->srrelid) == table;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* Finds the guard of a materialized table or of a child relation. NULL if it has none. */
Form_pg_trigger
write_protection_find(Oid relation)
{
	ListCell *cell;

	foreach(cell, catalog_rows(TriggerRelationId, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid,
							   relation, NULL))
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell));

		if (trigger->tgfoid == extension_function("materialized") ||
			trigger->tgfoid == extension_function("guard"))
			return trigger;
	}
	return NULL;
}

bool
write_protection_is_disabled(Oid relation)
{
	Form_pg_trigger guard = write_protection_find(relation);

	return guard != NULL && guard->tgenabled == TRIGGER_DISABLED;
}

/* Can others write to the table, or have they since it was last recomputed? Takes no lock. */
bool
write_protection_is_down(Oid table, const RefreshState *state)
{
	ListCell *cell;

	if (state->unguarded || is_subscribed(table))
		return true;
	foreach(cell, lcons_oid(table, catalog_leaves(table, NULL)))
	{
		Form_pg_trigger guard = write_protection_find(lfirst_oid(cell));

		/* A part may have been dropped just now. */
		if (guard != NULL ? guard->tgenabled == TRIGGER_DISABLED
						  : catalog_class_as_of(lfirst_oid(cell), NULL) != NULL)
			return true;
	}
	return false;
}

/*
 * Call before DDL that may bring back a guard which has been dropped, as a change of layout does.
 * The table is then recomputed, like one whose guard was disabled.
 */
void
write_protection_note_if_down(Oid table)
{
	RefreshState *state;

	if (definition_read_materialization(table) == NULL || refresh_state_read(table)->unguarded ||
		!write_protection_is_down(table, refresh_state_read(table)))
		return;
	lock_for_refresh(table, true);
	state = refresh_state_read(table);
	state->unguarded = true;
	refresh_state_write(state);
}

/*
 * Call when a refresh has its locks, and is about to take its snapshot. Returns whether that
 * refresh is to undo what others have written.
 */
bool
write_protection_review(RefreshState *state)
{
	/* A transaction's own snapshot may be older than the last write. */
	bool sees_all_writes = !IsolationUsesXactSnapshot();
	ListCell *cell;

	if (is_subscribed(state->table))
	{
		state->unguarded = true;
		sees_all_writes = false;
	}
	if (!state->unguarded)
		return false;
	foreach(cell, find_all_inheritors(state->table, NoLock, NULL))
	{
		/* Another transaction may be switching the guard, which after a restore leaves no mark. */
		if (sees_all_writes && !ConditionalLockRelationOid(lfirst_oid(cell), RowExclusiveLock))
			sees_all_writes = false;
		if (write_protection_is_disabled(lfirst_oid(cell)))
			return false;
	}
	state->needs_full_refresh = true;
	state->unguarded = !sees_all_writes;
	return true;
}
