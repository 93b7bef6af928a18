/*
 * drops.c
 *	  Finish a DROP that has taken a table's definition with it. Buckets on other
 *	  servers are passed on to remote/move/dropped.c, and relations to protect_buckets.c.
 *
 * Some ties cannot be dependencies, as pg_dump would find a loop in them: that
 * a materialized table goes when its query does, and that helper types go when
 * their table does. We note each definition trigger as it is dropped, and at the end of the
 * command see what else is gone. If only the definition trigger is, the table stays, as a
 * plain one: pg_dump --clean drops triggers first.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/definition_io.h"
#include "catalog/definition_trigger.h"
#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/refresh_state.h"
#include "drop/drops.h"
#include "drop/protect_buckets.h"
#include "mattable/refresh/incremental.h"
#include "remote/move/dropped.h"
#include "types/helpers.h"
#include "util/commit.h"
#include "util/sql.h"

typedef struct Loss
{
	Oid table;
	Oid owner;
	Oid view;
	List *types;
} Loss;

static List *losses; /* in TopTransactionContext */

/* The table's own row is still there, as a trigger goes before its table. */
static void
note_loss(const DefinitionTrigger *def_trigger)
{
	const MatTableDef *materialization = definition_read_materialization(def_trigger->table);
	List *types = definition_read_helper_types(def_trigger->table);
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Loss loss = {.table = def_trigger->table, .owner = catalog_owner(def_trigger->table)};

	if (def_trigger->kind == DEFINITION_TYPES)
		loss.types = list_copy(types);
	else if (materialization != NULL)
		loss.view = materialization->view;
	commit_keep(&losses, &loss, sizeof(loss));
	MemoryContextSwitchTo(caller);
}

void
drops_on_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *argument)
{
	if (class == RelationRelationId)
		protect_buckets_note(access, object, column, argument);
	if (access == OAT_DROP && class == TriggerRelationId)
	{
		const DefinitionTrigger *def_trigger = definition_trigger_by_oid(object);

		if (def_trigger != NULL && def_trigger->kind == DEFINITION_REMOTE)
			dropped_note(def_trigger->table);
		else if (def_trigger != NULL && def_trigger->kind == DEFINITION_LAYOUT)
			protect_buckets_note_definition(def_trigger->table);
		else if (def_trigger != NULL)
			note_loss(def_trigger);
	}
}

static bool
exists(Oid relation)
{
	return get_rel_relkind(relation) != '\0';
}

/* The drop may have been rolled back since it was noted, so this goes by what exists. */
static void
finish_loss(const Loss *loss)
{
	if (!exists(loss->table))
		helpers_drop_unused(loss->types);
	if (!OidIsValid(loss->view) || definition_read_materialization(loss->table) != NULL)
		return;

	if (exists(loss->table) && !exists(loss->view))
	{
		ereport(NOTICE, errmsg("drop cascades to materialized table %s", sql_table(loss->table)));
		performDeletion(&(ObjectAddress){RelationRelationId, loss->table, 0}, DROP_CASCADE, 0);
	}
	else if (!exists(loss->table) && exists(loss->view) && catalog_owner(loss->view) == loss->owner)
	{
		/* pg_upgrade loses the dependency that would have taken the view along. */
		performDeletion(&(ObjectAddress){RelationRelationId, loss->view, 0}, DROP_RESTRICT, 0);
	}
	if (extension_is_installed())
	{
		refresh_state_forget(loss->table);
		incremental_stop(loss->table);
	}
}

void
drops_finish(void)
{
	protect_buckets_check();
	while (losses != NIL && IsTransactionState())
	{
		const Loss *loss = linitial(losses);

		losses = list_delete_first(losses);
		CommandCounterIncrement();
		finish_loss(loss);
	}
}
