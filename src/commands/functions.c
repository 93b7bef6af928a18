/*
 * functions.c
 *	  The procedures and functions that take a statement or a table: execute,
 *	  show, describe and catch_up.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "commands/comment.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/anchor.h"
#include "catalog/system.h"
#include "catalog/tables.h"
#include "commands/commands.h"
#include "compat.h"
#include "refresh/refresh.h"
#include "syntax/stock.h"
#include "util/sql.h"

/* A cursor into the argument must not be taken for one into the call. */
static void
point_into_argument(void *text)
{
	int position = geterrposition();

	if (position <= 0)
		return;
	errposition(0);
	internalerrposition(position);
	internalerrquery(text);
}

static void
refuse_null(FunctionCallInfo fcinfo)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the argument must not be null"));
}

PG_FUNCTION_INFO_V1(distbucket_execute);

/* Plain SQL is run too, as a table with only our type names is just that to the parser. */
Datum
distbucket_execute(PG_FUNCTION_ARGS)
{
	bool top_level = fcinfo->context != NULL && IsA(fcinfo->context, CallContext) &&
					 !((CallContext *) fcinfo->context)->atomic && !SPI_inside_nonatomic_context();
	ErrorContextCallback callback = {error_context_stack, point_into_argument, NULL};
	Statement *statement;
	char *source;

	refuse_null(fcinfo);
	callback.arg = source = text_to_cstring(PG_GETARG_TEXT_PP(0));
	error_context_stack = &callback;
	statement = statement_parse_one(source);
	if (statement != NULL && statement_returns_rows(statement))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("this statement returns rows"),
				errhint("Use SELECT * FROM distbucket.show('...')."));

	if (statement != NULL)
		dispatch_statement(statement, source, 0, top_level, NULL);
	else
		sql_modify(source);
	error_context_stack = callback.previous;
	PG_RETURN_VOID();
}

static void
put_text(FunctionCallInfo fcinfo, const char *text)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	tuplestore_putvalues(result->setResult, result->setDesc, (Datum[]){CStringGetTextDatum(text)},
						 (bool[]){false});
}

static int
compare_strings(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/* A table that another on the search path hides is listed with its schema. */
static List *
materialized_table_names(const Statement *statement)
{
	List *schemas = statement->name != NULL
						? list_make1_oid(LookupExplicitNamespace(statement->name, false))
						: fetch_search_path(false);
	List *names = NIL;
	ListCell *cell;

	foreach(cell, anchor_list(ANCHOR_MATERIALIZED))
	{
		Oid table = ((Anchor *) lfirst(cell))->table;
		char *name = get_rel_name(table);

		if (name == NULL || !list_member_oid(schemas, get_rel_namespace(table)) ||
			!system_is_visible(table))
			continue;
		if (statement->pattern != NULL &&
			DatumGetBool(DirectFunctionCall2Coll(
				textlike, C_COLLATION_OID, CStringGetTextDatum(name),
				CStringGetTextDatum(statement->pattern))) == statement->pattern_negated)
			continue;
		names = lappend(
			names, statement->name != NULL || RelationIsVisible(table) ? name : sql_table(table));
	}
	list_sort(names, compare_strings);
	return names;
}

/* Anyone with some privilege on a table may see its definition. */
static Oid
table_to_show(const Statement *statement)
{
	Oid table = RangeVarGetRelid(statement->table, AccessShareLock, false);

	if (!system_is_visible(table))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, statement->table->relname);
	if (statement->materialized)
		dispatch_require_materialized(table);
	return table;
}

static char *
key_roles(const TableDefinition *definition, List *primary_key, const char *column)
{
	List *roles = NIL;

	if (definition_find_key(primary_key, column) != NULL)
		roles = lappend(roles, "primary");
	if (definition_find_key(definition->partition_keys, column) != NULL)
		roles = lappend(roles, "partition");
	if (definition_find_key(definition->distribution.keys, column) != NULL)
		roles = lappend(roles, "bucket");
	return roles != NIL ? sql_join(roles, ", ") : NULL;
}

/* For each column, the five values of DESCRIBE as strings. */
static List *
describe(Oid table)
{
	const TableDefinition *definition = tables_read(table);
	Oid key = system_primary_key(table);
	int count = system_class(table)->relnatts;
	List *rows = NIL;

	if (!OidIsValid(key))
		key = system_index_named(table, definition->unenforced_key.relation);
	for (int attnum = 1; attnum <= count; attnum++)
	{
		HeapTuple tuple = SearchSysCacheCopyAttNum(table, (int16) attnum);
		Form_pg_attribute column;

		if (tuple == NULL)
			continue;
		column = (Form_pg_attribute) GETSTRUCT(tuple);
		rows = lappend(
			rows, list_make5(NameStr(column->attname),
							 format_type_with_typemod(column->atttypid, column->atttypmod),
							 column->attnotnull ? "false" : "true",
							 key_roles(definition, OidIsValid(key) ? system_index_keys(key) : NIL,
									   NameStr(column->attname)),
							 GetComment(table, RelationRelationId, attnum)));
	}
	return rows;
}

static Statement *
parse_query_argument(FunctionCallInfo fcinfo)
{
	char *source = text_to_cstring(PG_GETARG_TEXT_PP(0));
	ErrorContextCallback callback = {error_context_stack, point_into_argument, source};
	Statement *statement;

	error_context_stack = &callback;
	statement = statement_parse_one(source);
	error_context_stack = callback.previous;
	if (statement == NULL || !statement_returns_rows(statement))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("the statement must be SHOW CREATE, SHOW MATERIALIZED TABLES or DESCRIBE"),
				errhint("Run other statements with CALL distbucket.execute('...')."));
	return statement;
}

PG_FUNCTION_INFO_V1(distbucket_show);

/* Has one column, so of DESCRIBE it gives each column's name and type. */
Datum
distbucket_show(PG_FUNCTION_ARGS)
{
	const Statement *statement = parse_query_argument(fcinfo);
	ListCell *cell;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (statement->kind == STATEMENT_SHOW_CREATE)
		put_text(fcinfo, show_create(table_to_show(statement)));
	foreach(cell,
			statement->kind == STATEMENT_SHOW_TABLES ? materialized_table_names(statement) : NIL)
		put_text(fcinfo, lfirst(cell));
	foreach(cell, statement->kind == STATEMENT_DESCRIBE ? describe(table_to_show(statement)) : NIL)
		put_text(fcinfo, psprintf("%s %s", quote_identifier(linitial(lfirst(cell))),
								  (char *) lsecond(lfirst(cell))));
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(distbucket_describe);

Datum
distbucket_describe(PG_FUNCTION_ARGS)
{
	const Statement *statement = parse_query_argument(fcinfo);
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	if (statement->kind != STATEMENT_DESCRIBE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("the statement must be DESCRIBE"));
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, describe(table_to_show(statement)))
	{
		List *row = lfirst(cell);
		char *values[] = {linitial(row), lsecond(row), lthird(row), lfourth(row), llast(row)};

		tuplestore_puttuple(
			result->setResult,
			BuildTupleFromCStrings(TupleDescGetAttInMetadata(result->setDesc), values));
	}
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(distbucket_catch_up);

Datum
distbucket_catch_up(PG_FUNCTION_ARGS)
{
	TimestampTz started_at = GetCurrentTransactionStartTimestamp();
	RefreshRequest request = {.cause = CAUSE_CATCH_UP};
	const Materialized *table;

	refuse_null(fcinfo);
	request.table = PG_GETARG_OID(0);
	PreventCommandIfReadOnly("distbucket.catch_up()");
	if (!compat_owns_table(request.table, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(request.table));
	dispatch_require_materialized(request.table);

	/* One run makes up for only so many ticks. */
	do
	{
		refresh_run(&request);
		table = schedule_read(request.table);
	} while (table != NULL && table->ticks &&
			 schedule_tick_after(table, table->state->last_tick) <= started_at);
	PG_RETURN_VOID();
}
