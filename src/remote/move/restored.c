/*
 * restored.c
 *	  Build the indexes of a bucket that was on another server when it was dumped.
 *
 * It had none here, so the dump has none. Dumps call this procedure by name, so it stays
 * in every later version.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "parser/parse_utilcmd.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"

#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "distribution/partition/propagate.h"
#include "util/scope.h"
#include "util/sql.h"

/*
 * Returns a name for the bucket's index, or NULL if PostgreSQL's choice will do. If that had to
 * be cut short, it could be the name of another bucket's index that is yet to be restored.
 */
static char *
choose_name(const IndexStmt *statement, Oid bucket, Oid parent_index)
{
	char *both = psprintf("%s.%s", get_rel_name(bucket), get_rel_name(parent_index));
	size_t length = strlen(get_rel_name(bucket)) + strlen("_excl99");
	ListCell *cell;

	foreach(cell, list_concat_copy(statement->indexParams, statement->indexIncludingParams))
		length += 1 + strlen(lfirst_node(IndexElem, cell)->indexcolname);
	if (length < NAMEDATALEN)
		return NULL;
	return makeObjectName(get_rel_name(bucket), NULL,
						  psprintf("%012llx", (unsigned long long) hash_bytes_extended(
												  (unsigned char *) both, (int) strlen(both), 0) >>
												  16));
}

/*
 * Builds the bucket's share of an index. Attaching it, unlike creating it attached, makes the
 * index above valid once it is whole.
 */
static void
add_share(Oid bucket, Oid parent, Oid parent_index)
{
	Relation relation = table_open(bucket, NoLock);
	Relation above = table_open(parent, AccessShareLock);
	Relation model = index_open(parent_index, AccessShareLock);
	bool has_share = OidIsValid(index_get_partition(relation, parent_index));
	IndexStmt *statement = generateClonedIndexStmt(
		NULL, model, compat_attrmap_by_name(RelationGetDescr(relation), RelationGetDescr(above)),
		NULL);
	Oid index;

	index_close(model, NoLock);
	table_close(above, NoLock);
	table_close(relation, NoLock);
	if (has_share)
		return;
	statement->idxname = choose_name(statement, bucket, parent_index);
	index = compat_define_index(bucket, statement, InvalidOid, InvalidOid, false).objectId;
	CommandCounterIncrement();
	sql_run("ALTER INDEX %s ATTACH PARTITION %s", sql_table(parent_index), sql_table(index));
}

static void
require_owner(Oid table)
{
	if (!compat_owns_table(catalog_class(table)->oid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(table));
}

PG_FUNCTION_INFO_V1(distbucket_index_bucket);

Datum
distbucket_index_bucket(PG_FUNCTION_ARGS)
{
	Oid bucket = PG_GETARG_OID(0);
	Oid table;
	Oid parent;
	ListCell *cell;
	Scope scope;

	PreventCommandIfReadOnly("distbucket.index_bucket");
	require_owner(bucket);
	LockRelationOid(bucket, ShareLock);
	if (get_rel_relkind(bucket) != RELKIND_RELATION || !get_rel_relispartition(bucket))
		PG_RETURN_VOID();
	table = catalog_root(bucket);
	parent = get_partition_parent(bucket, false);
	require_owner(table);

	scope = scope_enter_as(catalog_owner(table));
	foreach(cell, catalog_indexes(parent))
		add_share(bucket, parent, lfirst_oid(cell));
	propagate_indexes_of(table, bucket);
	scope_leave(scope);
	PG_RETURN_VOID();
}
