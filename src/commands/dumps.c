/*
 * dumps.c
 *	  Fail a dump that a change of layout has overtaken.
 *
 * pg_dump lists the tables under its snapshot, and then locks them by name. Once
 * it has a lock, no layout can change. But if one changes in between, the names
 * of the old buckets lead to new ones, and the dump could lack rows with no error.
 *
 * A dump is known by the way that it locks, as it may have any application name.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "catalog/system.h"
#include "catalog/tables.h"
#include "commands/commands.h"

/* Under the transaction's snapshot; '\0' if that cannot see the relation. */
static char
listed_kind(Oid relation)
{
	Form_pg_class listed = system_class_as_of(relation, GetTransactionSnapshot());

	return listed != NULL ? listed->relkind : '\0';
}

void
dumps_after_lock(const Node *statement)
{
	const LockStmt *lock = (const LockStmt *) statement;
	ListCell *cell;

	if (!IsA(statement, LockStmt) || lock->mode != AccessShareLock || !XactReadOnly ||
		!IsolationUsesXactSnapshot() || !FirstSnapshotSet || !extension_is_installed())
		return;
	foreach(cell, lock->relations)
	{
		Oid relation = RangeVarGetRelid(lfirst(cell), NoLock, false);
		char kind = listed_kind(relation);

		if (kind != get_rel_relkind(relation) &&
			(kind != '\0' || tables_read_layout(system_root(relation)) != NULL))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("the layout of table \"%s\" has changed since this transaction began",
						   get_rel_name(system_root(relation))),
					errhint("Run the transaction or the dump again."));
	}
}
