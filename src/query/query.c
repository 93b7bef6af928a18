/*
 * query.c
 *	  Run a materialized table's query, or read its present contents, as the
 *	  current user and under the active snapshot.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parser.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/progress.h"
#include "compat.h"
#include "query/concurrent_attach.h"
#include "query/query.h"
#include "query/rows_read.h"
#include "util/scope.h"
#include "util/sql.h"

#define QUERY_TEXT "refresh of a materialized table"

typedef struct Receiver
{
	DestReceiver callbacks;
	RowHandler handler;
	void *argument;
	MemoryContext row_context;
} Receiver;

static bool
receive(TupleTableSlot *row, DestReceiver *self)
{
	Receiver *receiver = (Receiver *) self;
	MemoryContext caller = MemoryContextSwitchTo(receiver->row_context);

	slot_getallattrs(row);
	receiver->handler(row, receiver->argument);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(receiver->row_context);
	return true;
}

static Query *
analyze(const char *text)
{
	ErrorContextCallback callback = {error_context_stack, sql_hide_cursor, NULL};
	Query *query;

	error_context_stack = &callback;
	query = parse_analyze_fixedparams(linitial(raw_parser(text, RAW_PARSE_DEFAULT)), text, NULL, 0,
									  NULL);
	error_context_stack = callback.previous;
	return query;
}

/*
 * Plans a rewritten query for the active snapshot. The query is changed only if the plan has
 * to skip partitions that the snapshot does not see.
 */
PlannedStmt *
query_plan(Query *query)
{
	PlannedStmt *plan;

	do
		plan = pg_plan_query(copyObject(query), QUERY_TEXT, CURSOR_OPT_PARALLEL_OK, NULL);
	while (exclude_concurrent_attach(query));
	return plan;
}

/* Runs a plan whose relations are locked. The environment has the tuplestores that it names. */
void
query_execute(PlannedStmt *plan, ParamListInfo parameters, QueryEnvironment *environment,
			  RowHandler handler, void *argument)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "refreshed row", ALLOCSET_DEFAULT_SIZES);
	Receiver receiver = {*None_Receiver, handler, argument, row_context};
	QueryDesc *execution;

	receiver.callbacks.receiveSlot = receive;
	execution = CreateQueryDesc(plan, QUERY_TEXT, GetActiveSnapshot(), InvalidSnapshot,
								&receiver.callbacks, parameters, environment, INSTRUMENT_ROWS);
	ExecutorStart(execution, 0);
	compat_run_executor(execution);
	ExecutorFinish(execution);
	rows_read_add_scans(execution);
	ExecutorEnd(execution);
	FreeQueryDesc(execution);
	MemoryContextDelete(row_context);
}

/* Plans and runs a rewritten query, and may change it. */
void
query_run(Query *query, QueryEnvironment *environment, RowHandler handler, void *argument)
{
	query_execute(query_plan(query), NULL, environment, handler, argument);
}

/* The table's columns. They are never dropped, so this is its physical row type too. */
TupleDesc
query_row_type(Oid table)
{
	Relation relation = table_open(table, NoLock);
	TupleDesc row_type = CreateTupleDescCopy(RelationGetDescr(relation));

	table_close(relation, NoLock);
	for (int i = 0; i < row_type->natts; i++)
	{
		if (TupleDescAttr(row_type, i)->attisdropped)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("a column of materialized table \"%s\" has been dropped",
						   get_rel_name(table)),
					errhint("Drop the table and create it again."));
	}
	return row_type;
}

/* An explicit cast would cut a string that is too long, so the length is left to an assignment. */
static char *
cast_to_column(Oid view, const FormData_pg_attribute *column)
{
	const char *name = quote_identifier(NameStr(column->attname));
	int32 typmod = column->atttypmod;
	Oid type = getBaseTypeAndTypmod(column->atttypid, &typmod);
	char category =
		TypeCategory(OidIsValid(get_element_type(type)) ? get_element_type(type) : type);

	/* An outer join gives nulls even of a domain that forbids them, and a cast would check. */
	if (type != column->atttypid &&
		get_atttype(view, get_attnum(view, NameStr(column->attname))) == column->atttypid)
		return psprintf("q.%s", name);
	if (category == TYPCATEGORY_STRING || category == TYPCATEGORY_BITSTRING)
		typmod = -1;
	return psprintf("CAST(q.%s AS %s) AS %s", name, format_type_with_typemod(type, typmod), name);
}

/* A rewritten query for the view's rows, in the table's row type. The condition may be NULL. */
Query *
query_for_result(Oid view, TupleDesc row_type, const char *condition)
{
	List *columns = NIL;
	Query *query;
	char *text;

	for (int i = 0; i < row_type->natts; i++)
		columns = lappend(columns, cast_to_column(view, TupleDescAttr(row_type, i)));
	text = psprintf("SELECT %s FROM %s q", sql_join(columns, ", "), sql_table(view));
	if (condition != NULL)
		text = psprintf("SELECT * FROM (%s) r WHERE %s", text, condition);
	query = analyze(text);

	for (int i = 0; i < row_type->natts; i++)
	{
		TargetEntry *target = list_nth(query->targetList, i);
		Node *value = (Node *) target->expr;

		target->expr = (Expr *) coerce_to_target_type(
			NULL, value, exprType(value), TupleDescAttr(row_type, i)->atttypid,
			TupleDescAttr(row_type, i)->atttypmod, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
		assign_expr_collations(NULL, (Node *) target->expr);
	}
	return linitial(QueryRewrite(query));
}

/*
 * Gives the handler the table's rows that meet the condition, each followed by
 * tableoid and ctid.
 */
void
query_read_contents(Oid table, const char *condition, RowHandler handler, void *argument)
{
	Scope scope = scope_enter_above_row_security();
	char *text = psprintf("SELECT *, tableoid, ctid FROM %s WHERE %s", sql_table(table), condition);

	scope_set("max_parallel_workers_per_gather", "0");
	query_run(linitial(QueryRewrite(analyze(text))), NULL, handler, argument);
	scope_leave(scope);
}

/* Gives one handler the table's rows that meet the condition, and then the other the query's. */
void
query_read_both(Oid table, const char *condition, Query *query, RowHandler old_handler,
				RowHandler new_handler, void *argument)
{
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
	progress_phase(table, "reading the table", PROGRESS_UNKNOWN);
	query_read_contents(table, condition, old_handler, argument);
	progress_phase(table, "running the query", PROGRESS_UNKNOWN);
	query_run(query, NULL, new_handler, argument);
	progress_phase(table, "comparing rows", PROGRESS_UNKNOWN);
}

/* What would turn the table's rows that meet the condition into those of the query. */
Difference *
query_compare(Oid table, const char *condition, Query *query)
{
	Difference *difference = difference_begin(query_row_type(table));

	query_read_both(table, condition, query, difference_add_old, difference_add_new, difference);
	difference_compute(difference);
	return difference;
}
