/*
 * explain.c
 *	  distbucket.explain_refresh(): how a table is maintained, and what would help.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/definition_io.h"
#include "compat.h"
#include "ivm/circuit/ordered_lookup.h"
#include "ivm/operators/operators.h"
#include "mattable/refresh/incremental.h"
#include "query/query_owner.h"
#include "util/sql.h"

typedef struct InputSearch
{
	const Circuit *circuit;
	List *numbers;
} InputSearch;

static bool
note_input(Node *node, int depth, void *argument)
{
	InputSearch *search = argument;
	const Operator *input =
		IsA(node, RangeTblEntry) ? circuit_resolve(search->circuit, (RangeTblEntry *) node) : NULL;

	if (input != NULL)
		search->numbers = list_append_unique_int(search->numbers, input->number);
	return false;
}

static char *
describe_inputs(const Circuit *circuit, const Operator *op)
{
	InputSearch search = {circuit, NIL};
	List *numbers = NIL;
	ListCell *cell;

	foreach(cell, op->inputs)
		tree_search(lfirst(cell), note_input, &search);
	list_sort(search.numbers, list_int_cmp);
	foreach(cell, search.numbers)
		numbers = lappend(numbers, psprintf("%d", lfirst_int(cell)));
	return numbers != NIL ? psprintf(" of %s", sql_join(numbers, ", ")) : "";
}

static char *
describe_operator(const Circuit *circuit, const Operator *op)
{
	char *label = psprintf("%s%s", op->purpose, describe_inputs(circuit, op));

	return psprintf("  %d. %s", op->number, op->routine->explain(op, label));
}

static List *
advise_indexes(const Circuit *circuit)
{
	List *advice = NIL;
	List *lines = NIL;
	ListCell *cell;

	foreach(cell, index_advice_list(circuit))
	{
		const IndexLookup *lookup = lfirst(cell);
		Oid source = lookup->op->table;
		const char *columns = NULL;

		if (lookup->ordered != NULL && ordered_lookup_lacks_source_index(lookup->ordered))
			columns = ordered_lookup_index_columns(lookup->ordered);
		else if (OidIsValid(source) && !index_advice_has_index(source, lookup->columns))
			columns = op_source_column_names(lookup->op, lookup->columns);
		if (columns != NULL)
			advice = list_append_unique(advice, makeString(psprintf("  CREATE INDEX ON %s (%s);",
																	sql_table(source), columns)));
	}
	foreach(cell, advice)
		lines = lappend(lines, strVal(lfirst(cell)));
	return lines != NIL ? lcons("Indexes that would help:", lines)
						: list_make1("No index on a column is missing.");
}

static List *
explain_table(Oid table, const MatTableDef *materialization)
{
	const Circuit *circuit = incremental_compile(table, materialization);
	List *lines;
	ListCell *cell;

	if (circuit->unsupported_reason != NULL)
		return list_make1(psprintf("%s is refreshed in full, as %s.", sql_table(table),
								   circuit->unsupported_reason));
	lines = list_make1(psprintf(materialization->mode == REFRESH_CONTINUOUS
									? "%s is refreshed incrementally:"
									: "%s is refreshed in full. In CONTINUOUS mode it would take:",
								sql_table(table)));
	foreach(cell, circuit->operators)
		lines = lappend(lines, describe_operator(circuit, lfirst(cell)));
	return list_concat(lines, advise_indexes(circuit));
}

PG_FUNCTION_INFO_V1(distbucket_explain_refresh);

Datum
distbucket_explain_refresh(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Oid table = PG_GETARG_OID(0);
	const MatTableDef *materialization;
	List *lines;
	Scope scope;
	ListCell *cell;

	if (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(table));
	LockRelationOid(table, AccessShareLock);
	materialization = definition_read_materialization(table);
	if (materialization == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a materialized table", get_rel_name(table)));

	scope = query_owner_become(table, materialization);
	lines = explain_table(table, materialization);
	scope_leave(scope);

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach(cell, lines)
		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]){CStringGetTextDatum(lfirst(cell))}, (bool[]){false});
	return (Datum) 0;
}
