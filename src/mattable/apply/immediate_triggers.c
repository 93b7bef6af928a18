/*
 * immediate_triggers.c
 *	  Have the deferred triggers of a table fire with its other AFTER triggers.
 *
 * A refresh cannot defer a trigger, which would then run at commit with the rights of
 * whoever asked for the refresh. SET CONSTRAINTS is no way out, as it would also fire
 * what that user has deferred, and cannot be taken back. So the triggers pass for not
 * deferrable in this backend's relation cache while the refresh writes. If an entry is
 * rebuilt in mid-statement, PostgreSQL raises an error, and the refresh is tried again.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "utils/rel.h"

#include "mattable/apply/immediate_triggers.h"

/* A relation, held open, and those of its triggers that are really deferrable. */
typedef struct DeferrableTriggers
{
	Relation relation;
	List *triggers; /* OIDs */
} DeferrableTriggers;

static void
set_deferrable(const DeferrableTriggers *entry, bool deferrable)
{
	const TriggerDesc *triggers = entry->relation->trigdesc;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (list_member_oid(entry->triggers, triggers->triggers[i].tgoid))
			triggers->triggers[i].tgdeferrable = deferrable;
	}
}

/*
 * May the trigger be fired within the refresh, by this user? A foreign key's check
 * becomes its table's owner. Any other trigger would run as the user, so one on another
 * role's table stays deferred, and PostgreSQL refuses the write.
 */
static bool
may_fire_as(Oid user, Relation relation, const Trigger *trigger)
{
	return relation->rd_rel->relowner == user ||
		   RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_NONE;
}

/*
 * Marks the relation's deferrable triggers as not deferrable, and adds it to *changed.
 * Returns whether there was a trigger to change.
 */
static bool
add_relation(List **changed, Oid oid, Oid user)
{
	Relation relation = table_open(oid, RowExclusiveLock);
	const TriggerDesc *triggers = relation->trigdesc;
	List *deferrable = NIL;
	DeferrableTriggers *entry;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgdeferrable && may_fire_as(user, relation, trigger))
			deferrable = lappend_oid(deferrable, trigger->tgoid);
	}
	if (deferrable == NIL)
	{
		table_close(relation, NoLock);
		return false;
	}
	entry = palloc(sizeof(DeferrableTriggers));
	*entry = (DeferrableTriggers){relation, deferrable};
	*changed = lappend(*changed, entry);
	set_deferrable(entry, false);
	return true;
}

/*
 * Makes deferrable triggers fire with the other AFTER triggers. Covers the relation
 * and, if it has any such trigger, its partitions. Call before each statement that
 * writes to the relation. "user" is the one who will fire the triggers.
 */
void
immediate_triggers_add(List **changed, Oid relation, Oid user)
{
	ListCell *cell;

	if (!add_relation(changed, relation, user))
		return;
	for_each_from(cell, find_all_inheritors(relation, RowExclusiveLock, NULL), 1)
		add_relation(changed, lfirst_oid(cell), user);
}

/* Marks the triggers as deferrable again. Call also after an error. */
void
immediate_triggers_restore(List *changed)
{
	ListCell *cell;

	foreach(cell, changed)
		set_deferrable(lfirst(cell), true);
}

/* Closes the relations that immediate_triggers_add() has kept open. */
void
immediate_triggers_close(List *changed)
{
	ListCell *cell;

	foreach(cell, changed)
		table_close(((DeferrableTriggers *) lfirst(cell))->relation, NoLock);
}
