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

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "utils/fmgroids.h"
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
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	char kind = '\0';

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relation));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, GetTransactionSnapshot(), 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
		kind = ((Form_pg_class) GETSTRUCT(tuple))->relkind;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return kind;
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
