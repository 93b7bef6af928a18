/*
 * row_index.c
 *	  Keep the index by which a refresh finds a row of a CONTINUOUS table.
 *
 * It is on row_hash() of a key of the table's query, or of all columns if no key is known. A
 * row that keeps those columns is updated (see updates.c), which can be HOT. A table of one
 * row has a key of no columns, whose hash is the constant 0.
 *
 * The index is not unique, and each row that it finds is compared in all its columns. So a
 * key that does not hold can make a refresh slower, but not wrong. The index is also the only
 * record of the key, which an incremental refresh therefore need not infer.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/definition_io.h"
#include "catalog/extension.h"
#include "catalog/run_as.h"
#include "mattable/apply/result_key.h"
#include "mattable/apply/row_index.h"
#include "query/query.h"
#include "util/commit.h"
#include "util/sql.h"

#define ROW_HASH "row_hash"

/* Is this a row index? If so, *columns gets the columns that it hashes. */
static bool
is_row_index(Relation index, List **columns)
{
	const Node *expression;
	const FuncExpr *call;
	ListCell *cell;

	if (!index->rd_index->indisvalid || index->rd_index->indisunique ||
		index->rd_index->indnatts != 1 || index->rd_index->indkey.values[0] != 0 ||
		index->rd_opfamily[0] != INTEGER_BTREE_FAM_OID || RelationGetIndexPredicate(index) != NIL)
		return false;
	expression = linitial(RelationGetIndexExpressions(index));
	*columns = NIL;
	if (IsA(expression, Const))
	{
		const Const *hash = (const Const *) expression;

		return hash->consttype == INT8OID && !hash->constisnull &&
			   DatumGetInt64(hash->constvalue) == 0;
	}

	call = (const FuncExpr *) expression;
	if (!IsA(call, FuncExpr) ||
		get_func_namespace(call->funcid) != get_namespace_oid(EXTENSION_NAME, false) ||
		strcmp(get_func_name(call->funcid), ROW_HASH) != 0)
		return false;
	foreach(cell, call->args)
	{
		const Var *column = lfirst(cell);

		if (!IsA(column, Var) || column->varattno <= (*columns != NIL ? llast_int(*columns) : 0))
			return false;
		*columns = lappend_int(*columns, column->varattno);
	}
	return true;
}

/* Returns the row index of a table or of one of its leaves. Of several, it is the newest. */
RowIndex
row_index_of_relation(Relation relation)
{
	RowIndex found = {InvalidOid, NIL, InvalidOid};
	ListCell *cell;

	foreach(cell, RelationGetIndexList(relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		List *columns;

		if (is_row_index(index, &columns))
			found = (RowIndex){lfirst_oid(cell), columns, found.index};
		index_close(index, NoLock);
	}
	return found;
}

RowIndex
row_index_find(Oid table)
{
	Relation relation = table_open(table, AccessShareLock);
	RowIndex found = row_index_of_relation(relation);

	table_close(relation, NoLock);
	return found;
}

/* Returns a key of the query, or else one that is declared on the table, or else all columns. */
List *
row_index_choose_columns(Oid table)
{
	TupleDesc type = query_row_type(table);
	ResultKey key = result_key_of_query(
		query_for_result(definition_read_materialization(table)->view, type, NULL));
	List *columns = NIL;

	if (!key.exists)
	{
		List *declared = result_key_list_declared(table);

		key.columns = declared != NIL ? linitial(declared) : bms_add_range(NULL, 1, type->natts);
	}
	for (int column = 1; column <= type->natts && list_length(columns) < FUNC_MAX_ARGS; column++)
	{
		if (bms_is_member(column, key.columns))
			columns = lappend_int(columns, column);
	}
	return columns;
}

/*
 * Takes the locks for CREATE INDEX if they are free. To wait could be a deadlock: a session
 * that calls catch_up holds a lock on the table while it waits for our refresh lock.
 */
static bool
try_to_lock_for_index(Oid table)
{
	List *relations = find_all_inheritors(table, NoLock, NULL);
	ListCell *cell;

	foreach(cell, relations)
	{
		if (ConditionalLockRelationOid(lfirst_oid(cell), ShareLock))
			continue;
		for (int i = 0; i < foreach_current_index(cell); i++)
			UnlockRelationOid(list_nth_oid(relations, i), ShareLock);
		return false;
	}
	return true;
}

static void
create_index(Oid table, TupleDesc type, List *columns)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, columns)
		names = lappend(names, pstrdup(quote_identifier(
								   NameStr(TupleDescAttr(type, lfirst_int(cell) - 1)->attname))));
	if (columns == NIL)
		sql_run("CREATE INDEX ON %s ((0::bigint))", sql_table(table));
	else
		sql_run("CREATE INDEX ON %s (distbucket." ROW_HASH "(%s))", sql_table(table),
				sql_join(names, ", "));
}

/* Drops the table's older row indexes, if its lock is free at this moment. */
static void
drop_superseded(void *argument)
{
	Oid table = *(Oid *) argument;
	Oid index;
	Scope scope;

	if (!ConditionalLockRelationOid(table, AccessExclusiveLock) ||
		!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(table)))
		return;
	scope = run_as_owner(table);
	scope_set("lock_timeout", "1ms");
	while (OidIsValid(index = row_index_find(table).superseded))
		sql_run("DROP INDEX %s", sql_table(index));
	scope_leave(scope);
}

/* Runs at commit, so that readers neither wait for the rest of the refresh, nor are waited for. */
static void
try_to_drop_superseded(Oid table)
{
	(void) scope_try_optional(drop_superseded, &table);
}

/*
 * Infers the key anew, and creates a row index unless the table's is on those columns. Returns
 * false if it has to be left for another time.
 */
bool
row_index_review(Oid table)
{
	TupleDesc type = query_row_type(table);
	RowIndex present = row_index_find(table);
	List *columns;

	if (type->natts == 0)
		return true;
	columns = row_index_choose_columns(table);
	if (!OidIsValid(present.index) || !equal(present.columns, columns))
	{
		if (!try_to_lock_for_index(table))
			return false;
		create_index(table, type, columns);
		present.superseded = present.index;
	}
	if (OidIsValid(present.superseded))
		commit_before(try_to_drop_superseded, table);
	return true;
}

/*
 * Creates the row index if it is missing, or returns false if that cannot be done now. Also tries
 * again to drop one that it has replaced.
 */
bool
row_index_ensure(Oid table)
{
	RowIndex present = row_index_find(table);

	if (OidIsValid(present.superseded))
		commit_before(try_to_drop_superseded, table);
	return OidIsValid(present.index) || row_index_review(table);
}
