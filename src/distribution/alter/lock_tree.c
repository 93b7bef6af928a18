/*
 * lock_tree.c
 *	  Take the exclusive locks under which a table's child relations may be replaced,
 *	  and check that this session is not using them itself.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"

#include "catalog/pg_catalog_access.h"
#include "distribution/alter/foreign_keys.h"
#include "distribution/alter/lock_tree.h"
#include "distribution/scheme/layout.h"
#include "util/lock_marker.h"

static bool
lock_one(Oid relation, bool wait)
{
	if (!wait)
		return ConditionalLockRelationOid(relation, AccessExclusiveLock);
	LockRelationOid(relation, AccessExclusiveLock);
	return true;
}

/* Locks one table and its descendants, and checks that this session is not using them. */
static bool
take_locks(Oid table, bool wait)
{
	ListCell *cell;

	if (wait)
		lock_marker_check(table);
	if (!lock_one(table, wait))
		return false;

	foreach(cell, find_all_inheritors(table, wait ? AccessExclusiveLock : NoLock, NULL))
	{
		Relation relation;

		if (!lock_one(lfirst_oid(cell), wait))
			return false;
		relation = try_table_open(lfirst_oid(cell), NoLock);
		if (relation == NULL)
			continue;
		CheckTableNotInUse(relation, "ALTER TABLE");
		table_close(relation, NoLock);
	}
	return true;
}

/*
 * Locks the leaves' TOAST tables. VACUUM of a TOAST table could remove the values of
 * deleted rows that are being moved.
 */
static bool
lock_toast_tables(Oid table, bool wait)
{
	ListCell *cell;

	foreach(cell, layout_leaves(table, NoLock))
	{
		Oid toast = catalog_class(lfirst_oid(cell))->reltoastrelid;

		if (OidIsValid(toast) && !lock_one(toast, wait))
			return false;
	}
	return true;
}

/* Locks the table, all below it, and the tables at the other end of its foreign keys. */
static bool
lock_all(Oid table, bool wait)
{
	ListCell *cell;

	if (!take_locks(table, wait) || !lock_toast_tables(table, wait))
		return false;
	foreach(cell, foreign_keys_other_tables(table))
	{
		if (!take_locks(lfirst_oid(cell), wait))
			return false;
	}
	return true;
}

/* Takes AccessExclusiveLock on all that lock_all() names, waiting if need be. */
void
lock_tree(Oid table)
{
	lock_all(table, true);
}

/*
 * Like lock_tree(), but returns false rather than wait. On failure some locks are held,
 * so call this in a subtransaction and roll that back.
 */
bool
try_lock_tree(Oid table)
{
	return lock_all(table, false);
}
