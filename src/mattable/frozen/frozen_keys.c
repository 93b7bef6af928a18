/*
 * frozen_keys.c
 *	  Tell by a table's declared keys that a new row is a version of one that it has.
 *
 * That matters where an update can carry a row across a condition, so a key that has all the
 * condition's columns is left out. A key is given as the SQL test that rows "t" and "n" agree in
 * it. One that is inferred from the query does not count, as a source can lose it unnoticed.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/definition_io.h"
#include "catalog/global_keys.h"
#include "catalog/pg_catalog_access.h"
#include "mattable/apply/result_key.h"
#include "mattable/apply/updates.h"
#include "mattable/frozen/frozen_keys.h"
#include "query/query.h"
#include "query/query_owner.h"
#include "util/scope.h"
#include "util/sql.h"

/* Returns the numbers of the columns in a condition. */
static Bitmapset *
tested_columns(Node *condition)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, pull_var_clause(condition, 0))
		columns = bms_add_member(columns, lfirst_node(Var, cell)->varattno);
	return columns;
}

/* Returns the test that "t" and "n" have the index's key in common; NULL if that is of no use. */
static char *
same_key(Relation index, const Bitmapset *tested)
{
	Oid table = index->rd_index->indrelid;
	Bitmapset *columns = NULL;
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < index->rd_index->indnkeyatts; i++)
	{
		AttrNumber column = index->rd_index->indkey.values[i];
		Oid type = index->rd_opcintype[i];
		Oid equals = get_opfamily_member(index->rd_opfamily[i], type, type, BTEqualStrategyNumber);
		const char *name;

		if (column <= 0 || !OidIsValid(equals))
			return NULL;
		name = quote_identifier(get_attname(table, column, false));
		type = get_atttype(table, column);
		appendStringInfoString(&text, i > 0 ? " AND (" : "(");
		generate_operator_clause(&text, psprintf("t.%s", name), type, equals,
								 psprintf("n.%s", name), type);
		if (index->rd_index->indnullsnotdistinct)
			appendStringInfo(&text, " OR t.%s IS NULL AND n.%s IS NULL", name, name);
		appendStringInfoChar(&text, ')');
		columns = bms_add_member(columns, column);
	}

	/* Then the key decides whether a row meets the condition. */
	return bms_is_subset(tested, columns) ? NULL : text.data;
}

/* Lists the keys of these indexes under which a row can cross the condition. */
static List *
keys_among(const List *indexes, Oid primary, Node *condition)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool is_key = (global_keys_is_unique(index->rd_index) || lfirst_oid(cell) == primary) &&
					  RelationGetIndexPredicate(index) == NIL;
		char *same = is_key ? same_key(index, tested_columns(condition)) : NULL;

		if (same != NULL)
			keys = lappend(keys, same);
		index_close(index, NoLock);
	}
	return keys;
}

/* Lists the keys in which an open row could agree with a frozen one. */
List *
frozen_keys_all(const MatTable *table)
{
	return keys_among(catalog_indexes(table->table),
					  catalog_any_primary_key(table->table, table->definition),
					  table->materialization->frozen);
}

/* Lists the keys that follow a row across the condition: the primary, or else the unique ones. */
List *
frozen_keys_identifying(const MatTable *table, Node *condition)
{
	Oid primary = catalog_any_primary_key(table->table, table->definition);

	return keys_among(OidIsValid(primary) ? list_make1_oid(primary) : catalog_indexes(table->table),
					  primary, condition);
}

/* Returns the test that "n" has a key of one of the table's rows that meet the condition. */
static char *
key_is_taken(Oid table, List *keys, const char *condition)
{
	List *tests = NIL;
	ListCell *cell;

	Assert(keys != NIL);
	foreach(cell, keys)
		tests = lappend(tests, psprintf("EXISTS (SELECT FROM %s t WHERE %s AND %s)",
										sql_table(table), (char *) lfirst(cell), condition));
	return sql_join(tests, " OR ");
}

/* Returns a new store of the rows "n" that pass the test. */
static Tuplestorestate *
select_rows(Oid table, Tuplestorestate *rows, const char *test)
{
	Tuplestorestate *selected = tuplestore_begin_heap(false, false, work_mem);
	SPIExecuteOptions options = {.read_only = true, .dest = CreateDestReceiver(DestTuplestore)};
	Scope scope;

	if (tuplestore_tuple_count(rows) == 0)
		return selected;
	SetTuplestoreDestReceiverParams(options.dest, selected, CurrentMemoryContext, false, NULL,
									NULL);
	scope = scope_enter_above_row_security();
	SPI_connect();
	updates_name_rows(query_row_type(table), rows);
	if (SPI_execute_extended(psprintf("SELECT * FROM new_rows n WHERE %s", test), &options) < 0)
		elog(ERROR, "could not look up the keys of new rows");
	SPI_finish();
	scope_leave(scope);
	return selected;
}

/* Returns those of the rows that share a key with a row of the table that meets the condition. */
Tuplestorestate *
frozen_keys_select_taken(Oid table, List *keys, const char *condition, Tuplestorestate *rows)
{
	return select_rows(table, rows, key_is_taken(table, keys, condition));
}

/* Returns those of the rows that share no key with a row of the table that meets the condition. */
Tuplestorestate *
frozen_keys_select_free(Oid table, List *keys, const char *condition, Tuplestorestate *rows)
{
	return select_rows(table, rows, psprintf("NOT (%s)", key_is_taken(table, keys, condition)));
}

/* Could an update carry a row across FROZEN WHERE, with no declared key to follow it? */
bool
frozen_keys_are_lacking(const MatTable *table)
{
	Bitmapset *tested = tested_columns(table->materialization->frozen);
	ResultKey key;
	Scope scope;

	if (tested == NULL || result_key_list_declared(table->table) != NIL ||
		OidIsValid(catalog_any_primary_key(table->table, table->definition)))
		return false;
	scope = query_owner_become(table->table, table->materialization);
	key = result_key_of_query(
		query_for_result(table->materialization->view, query_row_type(table->table), NULL));
	scope_leave(scope);
	return !key.exists || !bms_is_subset(tested, key.columns);
}

/* Asks for a key if one is lacking. The table may be gone. */
void
frozen_keys_advise(Oid table)
{
	const MatTable *materialized;

	LockRelationOid(table, AccessShareLock);
	materialized = schedule_read(table);
	if (materialized != NULL && frozen_keys_are_lacking(materialized))
		ereport(NOTICE,
				errmsg("materialized table \"%s\" has no key to follow a row across FROZEN WHERE",
					   get_rel_name(table)),
				errdetail("A row that an update makes meet the condition will leave the table."),
				errhint("If the condition's columns can change, add a primary key."));
}
