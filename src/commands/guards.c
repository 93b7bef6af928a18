/*
 * guards.c
 *	  Follow ENABLE and DISABLE TRIGGER on a materialized table or one of its parts.
 *
 * A data-only restore needs to disable the guard against writes. Whatever is written
 * meanwhile, the next refresh must not build on it. PostgreSQL has run the statement.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "utils/builtins.h"

#include "catalog/extension.h"
#include "catalog/state.h"
#include "catalog/system.h"
#include "catalog/tables.h"
#include "commands/commands.h"
#include "refresh/plan.h"
#include "util/sql.h"

/* NULL if it has none. */
static Form_pg_trigger
find_guard(Oid relation)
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

/* A NULL name stands for ALL or USER. */
void
guards_after_switch(Oid relation, const char *name)
{
	Oid table = system_root(relation);
	Form_pg_trigger guard =
		tables_read_materialization(table) != NULL ? find_guard(relation) : NULL;

	if (guard == NULL || (name != NULL && namestrcmp(&guard->tgname, name) != 0))
		return;

	/* Plain ENABLE would let the role of a replica pass. */
	if (guard->tgenabled != TRIGGER_DISABLED && guard->tgenabled != TRIGGER_FIRES_ALWAYS)
		sql_run("ALTER TABLE %s ENABLE ALWAYS TRIGGER %s", sql_table(relation),
				quote_identifier(NameStr(guard->tgname)));

	/* A restore ends in a full refresh anyway, and its jobs must not wait for each other. */
	if (state_read(table)->restored_by != 0)
		return;
	plan_lock(table, true);
	materialized_recompute(table, false);
}
