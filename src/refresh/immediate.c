/*
 * immediate.c
 *	  Have the deferred constraints of a table checked at the end of one statement.
 *
 * A refresh cannot defer a trigger, which would then run at commit with the rights of
 * whoever asked for the refresh. SET CONSTRAINTS is no way out, as it would also fire
 * what that user has deferred, and cannot be taken back. So the triggers pass for not
 * deferrable in this backend's relation cache while the statement runs. If an entry is
 * rebuilt before then, PostgreSQL raises an error, and the refresh is tried again.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "utils/rel.h"

#include "refresh/immediate.h"

/* A relation, held open, and those of its triggers that are deferrable. */
typedef struct DeferrableTriggers
{
	Relation relation;
	List *triggers; /* OIDs */
} DeferrableTriggers;

static List *
add_relation(List *changed, Oid table)
{
	DeferrableTriggers *entry = palloc0(sizeof(DeferrableTriggers));
	const TriggerDesc *triggers;

	entry->relation = table_open(table, RowExclusiveLock);
	triggers = entry->relation->trigdesc;
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (triggers->triggers[i].tgdeferrable)
			entry->triggers = lappend_oid(entry->triggers, triggers->triggers[i].tgoid);
	}
	if (entry->triggers != NIL)
		return lappend(changed, entry);
	table_close(entry->relation, NoLock);
	return changed;
}

static void
set_deferrable(List *changed, bool deferrable)
{
	ListCell *cell;

	foreach(cell, changed)
	{
		const DeferrableTriggers *entry = lfirst(cell);
		const TriggerDesc *triggers = entry->relation->trigdesc;

		for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		{
			if (list_member_oid(entry->triggers, triggers->triggers[i].tgoid))
				triggers->triggers[i].tgdeferrable = deferrable;
		}
	}
}

/*
 * Covers the relation and, if it has any such trigger, its partitions. Pass the result to
 * immediate_end, also after an error.
 */
List *
immediate_begin(Oid relation)
{
	List *changed = add_relation(NIL, relation);
	ListCell *cell;

	if (changed == NIL)
		return NIL;
	for_each_from(cell, find_all_inheritors(relation, RowExclusiveLock, NULL), 1)
		changed = add_relation(changed, lfirst_oid(cell));
	set_deferrable(changed, false);
	return changed;
}

void
immediate_end(List *changed)
{
	ListCell *cell;

	set_deferrable(changed, true);
	foreach(cell, changed)
		table_close(((DeferrableTriggers *) lfirst(cell))->relation, NoLock);
}
