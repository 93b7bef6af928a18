/*
 * foreign_key_checks.c
 *	  Keep the foreign keys from and to materialized tables in step with refresh.
 *
 * Only its query decides a materialized table's rows. So in a refresh, a key of such a
 * table is checked as if it said NO ACTION. distbucket_guard() cannot stop a cascade,
 * which shares the trigger level of the refresh: see trigger_level.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/definition_io.h"
#include "catalog/pg_catalog_access.h"
#include "mattable/apply/foreign_key_checks.h"

static bool
is_materialized(Oid relation)
{
	return definition_read_materialization(catalog_root(relation)) != NULL;
}

/* Returns the function that a refresh fires for the trigger. */
static Oid
function_for(const Trigger *trigger)
{
	switch (trigger->tgfoid)
	{
		case F_RI_FKEY_CASCADE_DEL:
		case F_RI_FKEY_SETNULL_DEL:
		case F_RI_FKEY_SETDEFAULT_DEL:
			return is_materialized(trigger->tgconstrrelid) ? F_RI_FKEY_NOACTION_DEL
														   : trigger->tgfoid;
		case F_RI_FKEY_CASCADE_UPD:
		case F_RI_FKEY_SETNULL_UPD:
		case F_RI_FKEY_SETDEFAULT_UPD:
			return is_materialized(trigger->tgconstrrelid) ? F_RI_FKEY_NOACTION_UPD
														   : trigger->tgfoid;
		default:
			return trigger->tgfoid;
	}
}

/*
 * Turns a relation's referential actions on materialized tables into NO ACTION. Changes
 * the executor's own copy of the triggers. Returns whether there was one to change.
 */
static bool
disarm(EState *firing, Oid referenced)
{
	const TriggerDesc *triggers = ExecGetTriggerResultRel(firing, referenced, NULL)->ri_TrigDesc;
	bool found = false;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		Oid function = function_for(&triggers->triggers[i]);

		found |= function != triggers->triggers[i].tgfoid;
		triggers->triggers[i].tgfoid = function;
	}
	return found;
}

/* Does a foreign key point at the relation? */
static bool
is_referenced(Oid oid)
{
	Relation relation = table_open(oid, RowExclusiveLock);
	bool found = false;

	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
		found |= RI_FKey_trigger_type(relation->trigdesc->triggers[i].tgfoid) == RI_TRIGGER_PK;
	table_close(relation, NoLock);
	return found;
}

/*
 * Ensures that no referential action of the relation or its partitions, when fired in
 * "firing", writes to a materialized table.
 */
void
foreign_key_checks_disarm_actions(EState *firing, Oid referenced)
{
	ListCell *cell;

	if (!is_referenced(referenced) || !disarm(firing, referenced))
		return;
	for_each_from(cell, find_all_inheritors(referenced, RowExclusiveLock, NULL), 1)
		disarm(firing, lfirst_oid(cell));
}

/* Raises an error unless a row of the leaf can be deleted and put back with no key noticing. */
void
foreign_key_checks_check_replaceable(Oid leaf)
{
	Relation relation = table_open(leaf, RowExclusiveLock);
	const TriggerDesc *triggers = relation->trigdesc;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK &&
			TRIGGER_FOR_DELETE(trigger->tgtype) && function_for(trigger) != F_RI_FKEY_NOACTION_DEL)
			ereport(
				ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("rows of \"%s\" cannot exchange their values in a unique key",
					   get_rel_name(catalog_root(leaf))),
				errdetail(
					"One would have to be deleted and inserted, and a foreign key of \"%s\" would act on the delete.",
					get_rel_name(trigger->tgconstrrelid)),
				errhint("Make the unique key DEFERRABLE."));
	}
	table_close(relation, NoLock);
}

/*
 * Warns of a deferred foreign key between two materialized tables. Call when DDL has
 * added or altered a constraint of the relation. An error would fail the restore of a
 * dump that has such a key.
 */
void
foreign_key_checks_warn_if_deferred(Oid relation)
{
	ListCell *cell;

	if (!is_materialized(relation))
		return;
	foreach(cell, catalog_rows(ConstraintRelationId, ConstraintRelidTypidNameIndexId,
							   Anum_pg_constraint_conrelid, relation, NULL))
	{
		Form_pg_constraint key = (Form_pg_constraint) GETSTRUCT((HeapTuple) lfirst(cell));

		if (key->contype == CONSTRAINT_FOREIGN && key->condeferred &&
			catalog_root(key->confrelid) != catalog_root(relation) &&
			is_materialized(key->confrelid))
			ereport(
				WARNING,
				errmsg(
					"a foreign key between materialized tables \"%s\" and \"%s\" is checked at each refresh",
					get_rel_name(catalog_root(relation)),
					get_rel_name(catalog_root(key->confrelid))),
				errdetail("Each can be refreshed without the other, and is checked as it is."),
				errhint(
					"Unless the key holds after every refresh of either table, join \"%s\" in the query instead.",
					get_rel_name(catalog_root(key->confrelid))));
	}
}
