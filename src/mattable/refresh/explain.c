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
#include "utils/ruleutils.h"

#include "catalog/definition_io.h"
#include "compat.h"
#include "ivm/circuit/ordered_lookup.h"
#include "ivm/circuit/scans.h"
#include "ivm/exec/fallback_cost.h"
#include "ivm/operators/operators.h"
#include "mattable/refresh/explain.h"
#include "mattable/refresh/incremental.h"
#include "query/query_owner.h"
#include "util/sql.h"

/* A scan of fewer rows takes a few milliseconds, which is not worth a notice. */
#define NOTICE_MIN_ROWS 50000

typedef struct ExplainedInputs
{
	const Circuit *circuit;
	List *numbers;
} ExplainedInputs;

static bool
note_input(Node *node, int depth, void *argument)
{
	ExplainedInputs *search = argument;
	const Operator *input =
		IsA(node, RangeTblEntry) ? circuit_resolve(search->circuit, (RangeTblEntry *) node) : NULL;

	if (input != NULL)
		search->numbers = list_append_unique_int(search->numbers, input->number);
	return false;
}

static char *
describe_inputs(const Circuit *circuit, const Operator *op)
{
	ExplainedInputs search = {circuit, NIL};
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

/* Returns the expression of a scan as CREATE INDEX takes it. */
static char *
index_expression(const StorageScan *scan)
{
	Oid source = scan->storage->table;

	return psprintf("(%s)", deparse_expression(scan->expression,
											   deparse_context_for(get_rel_name(source), source),
											   false, false));
}

/* Returns what the scan reads and why, to follow the word "reads". */
static char *
describe_scan(const StorageScan *scan)
{
	const Operator *storage = scan->storage;

	if (circuit_has_store(storage))
		return psprintf("all stored rows of %d", storage->number);
	if (scan->cause == SCAN_NO_CONDITION)
		return psprintf("all of %s, as no index can narrow the search", sql_table(storage->table));
	if (scan->cause == SCAN_LARGE_GROUPS)
		return psprintf("a large part of %s, which has few values of (%s)",
						sql_table(storage->table), op_source_column_names(storage, scan->columns));
	return psprintf("all of %s, which has no index on (%s)", sql_table(storage->table),
					scan->cause == SCAN_NO_INDEX ? op_source_column_names(storage, scan->columns)
												 : index_expression(scan));
}

/* Adds a line to the lines, unless they have it. */
static List *
add_line(List *lines, char *line)
{
	ListCell *cell;

	foreach(cell, lines)
	{
		if (strcmp(lfirst(cell), line) == 0)
			return lines;
	}
	return lappend(lines, line);
}

static List *
add_index(List *statements, Oid source, const char *columns)
{
	return add_line(statements, psprintf("CREATE INDEX ON %s (%s);", sql_table(source), columns));
}

/* Returns a statement for each index that a source lacks. The scans are those of all steps. */
static List *
advise_indexes(const Circuit *circuit, const Operator *source, const List *scans)
{
	List *statements = NIL;
	ListCell *cell;

	foreach(cell, index_advice_list(circuit))
	{
		const IndexLookup *lookup = lfirst(cell);

		if (lookup->op != source)
			continue;
		if (lookup->ordered != NULL && ordered_lookup_lacks_source_index(lookup->ordered))
			statements =
				add_index(statements, source->table, ordered_lookup_index_columns(lookup->ordered));
		else if (!index_advice_has_index(source->table, lookup->columns))
			statements = add_index(statements, source->table,
								   op_source_column_names(source, lookup->columns));
	}
	foreach(cell, scans)
	{
		const StorageScan *scan = lfirst(cell);

		if (scan->storage == source && scan->cause == SCAN_NO_EXPRESSION)
			statements = add_index(statements, source->table, index_expression(scan));
	}
	return statements;
}

/* Returns the lines for the steps, each with its scans, and then those for the indexes. */
static List *
explain_circuit(const Circuit *circuit)
{
	List *lines = NIL;
	List *scans = NIL;
	List *indexes = NIL;
	ListCell *cell;
	ListCell *item;

	foreach(cell, circuit->operators)
	{
		List *step = list_make1(describe_operator(circuit, lfirst(cell)));

		foreach(item, scans_of_step(circuit, lfirst(cell)))
		{
			step = add_line(step, psprintf("     That reads %s.", describe_scan(lfirst(item))));
			scans = lappend(scans, lfirst(item));
		}
		lines = list_concat(lines, step);
	}
	foreach(cell, circuit->sources)
	{
		foreach(item, advise_indexes(circuit, lfirst(cell), scans))
			indexes = lappend(indexes, psprintf("  %s", (char *) lfirst(item)));
	}
	lines = lappend(lines, indexes != NIL ? "Indexes that would help:" : "No index is missing.");
	return list_concat(lines, indexes);
}

/* Gives a notice for each large source that one change can have read whole. Call as the owner. */
void
explain_notify_of_scans(Oid table, const MatTableDef *materialization)
{
	const Circuit *circuit = incremental_compile(table, materialization);
	List *scans = NIL;
	ListCell *cell;
	ListCell *item;

	if (circuit->unsupported_reason != NULL)
		return;
	foreach(cell, circuit->operators)
		scans = list_concat(scans, scans_of_step(circuit, lfirst(cell)));
	foreach(cell, circuit->sources)
	{
		const Operator *source = lfirst(cell);
		List *reads = NIL;
		List *indexes;

		foreach(item, scans)
		{
			if (((const StorageScan *) lfirst(item))->storage == source)
				reads = add_line(reads, psprintf("It reads %s.", describe_scan(lfirst(item))));
		}
		if (reads == NIL || !fallback_cost_has_rows(source->table, NOTICE_MIN_ROWS))
			continue;
		indexes = advise_indexes(circuit, source, scans);
		ereport(NOTICE,
				errmsg("one change can make a refresh of \"%s\" scan table \"%s\"",
					   get_rel_name(table), get_rel_name(source->table)),
				errdetail_internal("%s", sql_join(reads, "\n")),
				indexes != NIL
					? errhint("This would help: %s", sql_join(indexes, " "))
					: errhint("distbucket.explain_refresh() shows the step that does it."));
	}
}

static List *
explain_table(Oid table, const MatTableDef *materialization)
{
	const Circuit *circuit = incremental_compile(table, materialization);
	List *lines;

	if (circuit->unsupported_reason != NULL)
		return list_make1(psprintf("%s is refreshed in full, as %s.", sql_table(table),
								   circuit->unsupported_reason));
	lines = list_make1(psprintf(materialization->mode == REFRESH_CONTINUOUS
									? "%s is refreshed incrementally:"
									: "%s is refreshed in full. In CONTINUOUS mode it would take:",
								sql_table(table)));
	return list_concat(lines, explain_circuit(circuit));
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
