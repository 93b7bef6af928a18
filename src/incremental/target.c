/*
 * target.c
 *	  Turn the changes to a query's result into a difference to its table.
 *
 * The table has no hidden columns and needs no key. Its rows are found by an
 * index on a hash of their bytes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog/extension.h"
#include "compat.h"
#include "incremental/target.h"
#include "incremental/template.h"
#include "incremental/tree.h"
#include "refresh/query.h"
#include "util/scope.h"
#include "util/sql.h"

#define ROW_HASH "row_hash"

/* How many of the table's first columns the index hashes; 0 if it is some other index. */
static int
hashed_columns(Oid index)
{
	Relation relation = index_open(index, AccessShareLock);
	List *expressions = RelationGetIndexExpressions(relation);
	const FuncExpr *call = expressions != NIL ? linitial(expressions) : NULL;
	int count = 0;

	if (call != NULL && IsA(call, FuncExpr) && relation->rd_index->indisvalid &&
		relation->rd_index->indkey.values[0] == 0 && RelationGetIndexPredicate(relation) == NIL &&
		get_func_namespace(call->funcid) == get_namespace_oid(EXTENSION_NAME, false) &&
		strcmp(get_func_name(call->funcid), ROW_HASH) == 0)
		count = list_length(call->args);
	for (int i = 0; i < count; i++)
	{
		const Var *column = list_nth(call->args, i);

		if (!IsA(column, Var) || column->varattno != i + 1)
			count = 0;
	}
	index_close(relation, NoLock);
	return count;
}

/* InvalidOid if there is none. */
Oid
target_find_index(Oid table)
{
	Relation relation = table_open(table, AccessShareLock);
	List *indexes = RelationGetIndexList(relation);
	ListCell *cell;

	table_close(relation, NoLock);
	foreach(cell, indexes)
	{
		if (hashed_columns(lfirst_oid(cell)) > 0)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/* Unless it is there. Columns that are appended later need not be in it. */
void
target_create_index(Oid table)
{
	TupleDesc type = query_row_type(table);
	List *columns = NIL;

	if (type->natts == 0 || OidIsValid(target_find_index(table)))
		return;
	for (int i = 0; i < Min(type->natts, FUNC_MAX_ARGS); i++)
		columns =
			lappend(columns, pstrdup(quote_identifier(NameStr(TupleDescAttr(type, i)->attname))));
	sql_run("CREATE INDEX ON %s (distbucket." ROW_HASH "(%s))", sql_table(table),
			sql_join(columns, ", "));
}

static char *
column_list(const char *alias, int count)
{
	List *columns = NIL;

	for (int i = 1; i <= count; i++)
		columns = lappend(columns, psprintf("%s.c%d", alias, i));
	return sql_join(columns, ", ");
}

/* Adds conditions on the partition and bucket keys, by which the executor picks one leaf. */
static void
describe_leaf(const Materialized *table, TupleDesc type, StringInfo equal, StringInfo known)
{
	ListCell *cell;

	foreach(cell, list_concat_copy(table->definition->partition_keys,
								   table->definition->distribution.keys))
	{
		AttrNumber column = get_attnum(table->table, ((Key *) lfirst(cell))->column);
		Oid column_type = TupleDescAttr(type, column - 1)->atttypid;
		Oid equality = lookup_type_cache(column_type, TYPECACHE_EQ_OPR)->eq_opr;

		if (!OidIsValid(equality))
			continue;
		appendStringInfoString(equal, " AND ");
		generate_operator_clause(equal, psprintf("kept.c%d", column), column_type, equality,
								 psprintf("gone.c%d", column), column_type);
		appendStringInfo(known, " AND num_nulls(gone.c%d) = 0", column);
	}
}

/* A query for the tableoid and ctid of as many copies of each row as have gone. */
static Query *
locate_rows(const Materialized *table, TupleDesc type, const Batch *changes)
{
	Oid index = target_find_index(table->table);
	int width = type->natts;
	int weight = changes->type->natts;
	int hashed = OidIsValid(index) ? hashed_columns(index) : 0;
	Query *kept = tree_scan(table->table, bms_add_range(NULL, 1, width), width);
	StringInfo equal = makeStringInfo();
	StringInfo known = makeStringInfo();
	char *lookup;
	char *sql;

	tree_add_target(kept, (Expr *) makeVar(1, TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0));
	tree_add_target(kept,
					(Expr *) makeVar(1, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0));
	describe_leaf(table, type, equal, known);

	lookup =
		psprintf("SELECT found.* FROM t1 gone, LATERAL (SELECT kept.c%d, kept.c%d FROM t2 kept "
				 "WHERE record_image_eq(ROW(%s), ROW(%s))",
				 width + 1, width + 2, column_list("kept", width), column_list("gone", width));
	if (hashed > 0)
		lookup = psprintf("%s AND distbucket." ROW_HASH "(%s) = distbucket." ROW_HASH "(%s)",
						  lookup, column_list("kept", hashed), column_list("gone", hashed));
	sql = psprintf("%s%s LIMIT -gone.c%d) found WHERE gone.c%d < 0%s", lookup, equal->data, weight,
				   weight, known->data);
	if (known->len > 0)
		sql = psprintf("%s UNION ALL %s LIMIT -gone.c%d) found WHERE gone.c%d < 0 AND NOT (true%s)",
					   sql, lookup, weight, weight, known->data);
	return template_query(sql, list_make2(batch_query(changes), kept));
}

static void
delete_row(TupleTableSlot *found, void *difference)
{
	difference_add_delete(difference, DatumGetObjectId(found->tts_values[0]),
						  (ItemPointer) DatumGetPointer(found->tts_values[1]));
}

/* Adds the rows that have come, and returns how many have gone. */
static int64
add_new_rows(Difference *difference, Batch *changes)
{
	TupleTableSlot *row = MakeSingleTupleTableSlot(changes->type, &TTSOpsMinimalTuple);
	int64 gone = 0;

	while (tuplestore_gettupleslot(changes->rows, true, false, row))
	{
		int64 weight;

		slot_getallattrs(row);
		weight = DatumGetInt64(row->tts_values[changes->type->natts - 1]);
		gone += Max(-weight, 0);
		for (; weight > 0; weight--)
		{
			CHECK_FOR_INTERRUPTS();
			difference_add_new(row, difference);
		}
	}
	ExecDropSingleTupleTableSlot(row);
	return gone;
}

/*
 * No row may go twice, or go without having been there. Returns NULL if the table lacks a row that
 * is to go, as it may if a function is not as immutable as it claims.
 */
Difference *
target_difference(const Materialized *table, BatchPool *pool, Batch *changes)
{
	TupleDesc type = query_row_type(table->table);
	Difference *difference = difference_begin(type);
	int64 gone = add_new_rows(difference, changes);

	if (gone > 0)
	{
		Scope scope = scope_enter();

		scope_set("enable_seqscan", "off");
		scope_set("enable_bitmapscan", "off");
		scope_set("enable_memoize", "off");
		query_run(locate_rows(table, type, changes), pool->environment, delete_row, difference);
		scope_leave(scope);
	}
	difference_compute(difference);
	if (difference->delete_count == gone)
		return difference;
	difference_end(difference);
	return NULL;
}
