/*
 * hooks.c
 *	  The utility hook, which runs our statements and watches PostgreSQL's own,
 *	  and the analysis hook, which turns SHOW and DESCRIBE into queries.
 *
 * In a database without the extension, plain statements pass untouched.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/builtins.h"

#include "catalog/extension.h"
#include "catalog/temporary.h"
#include "commands/commands.h"
#include "commands/hooks.h"
#include "commands/subscriptions.h"
#include "remote/ddl.h"
#include "remote/error_detail.h"
#include "remote/later_writes.h"
#include "syntax/carrier.h"
#include "util/sql.h"

static ProcessUtility_hook_type previous_utility_hook;
static post_parse_analyze_hook_type previous_analysis_hook;

static bool
may_concern_tables(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_AlterObjectSchemaStmt:
		case T_AlterTableStmt:
		case T_CreateForeignTableStmt:
		case T_CreateStmt:
		case T_CreateTableAsStmt:
		case T_CreateTrigStmt:
		case T_DropStmt:
		case T_GrantStmt:
		case T_RefreshMatViewStmt:
		case T_RenameStmt:
		case T_ViewStmt:
			return !sql_is_ours(statement) && !IsBinaryUpgrade && extension_is_installed();
		default:
			return false;
	}
}

/*
 * Runs the statement if it is ours, or only looks like PostgreSQL's. Otherwise leaves in "stock"
 * what PostgreSQL is to run.
 */
static bool
run_if_ours(const PlannedStmt *wrapper, const char *query, ProcessUtilityContext context,
			QueryCompletion *completion, Node **stock)
{
	int offset = Max(wrapper->stmt_location, 0);
	const char *carried = carrier_open_utility(wrapper->utilityStmt, &offset);
	Statement *statement = NULL;

	if (carried != NULL)
		statement = statement_parse_one(carried);
	else if (context != PROCESS_UTILITY_SUBCOMMAND && wrapper->stmt_location >= 0)
		statement = stock_reread(wrapper->utilityStmt, query + offset);
	if (statement == NULL)
		return false;

	/* Other hooks must not see one top-level statement start inside another. */
	if (statement->kind == STATEMENT_CREATE_DATABASE &&
		!OidIsValid(get_database_oid(statement->name, true)))
	{
		extension_require();
		if (completion != NULL)
			SetQueryCompletion(completion, CMDTAG_CREATE_DATABASE, 0);
		*stock = statement->stock;
		return false;
	}

	if (previous_utility_hook != NULL)
		relay_statement(statement, previous_utility_hook, wrapper, query, offset, context,
						completion);
	else
		dispatch_statement(statement, query, offset, context == PROCESS_UTILITY_TOPLEVEL,
						   completion);
	return true;
}

static void
run_and_watch(PlannedStmt *wrapper, const char *query, bool read_only_tree,
			  ProcessUtilityContext context, ParamListInfo parameters,
			  QueryEnvironment *environment, DestReceiver *destination, QueryCompletion *completion)
{
	StockCommand command = {.statement = wrapper->utilityStmt};
	CommandId first_command = InvalidCommandId;
	bool watched;

	if (run_if_ours(wrapper, query, context, completion, &command.statement))
		return;

	watched = may_concern_tables(command.statement);
	if (watched && !stock_ddl_before(&command))
		return;
	if (command.statement != wrapper->utilityStmt)
	{
		wrapper = copyObject(wrapper);
		wrapper->utilityStmt = command.statement;
	}
	if (watched)
		uninstall_before(command.statement);
	later_writes_note_copy(command.statement);
	databases_before(command.statement);
	if (context != PROCESS_UTILITY_SUBCOMMAND)
		first_command = ddl_before(command.statement);

	(previous_utility_hook != NULL ? previous_utility_hook : standard_ProcessUtility)(
		wrapper, query, read_only_tree, context, parameters, environment, destination, completion);

	databases_after(command.statement);
	dumps_after_lock(command.statement);
	subscriptions_after(command.statement);
	temporary_after(command.statement);
	if (watched)
		stock_ddl_after(&command);
	if (context != PROCESS_UTILITY_SUBCOMMAND)
		drops_finish();
	ddl_after(command.statement, first_command, context == PROCESS_UTILITY_TOPLEVEL);
}

/* EXECUTE is as frequent as a query, and any DDL that it leads to comes here by itself. */
static void
process_utility(PlannedStmt *wrapper, const char *query, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	ProcessUtility_hook_type run = run_and_watch;
	ErrorContextCallback *callers_context = error_context_stack;
	ErrorContextCallback copy_guard;

	if (IsA(wrapper->utilityStmt, ExecuteStmt))
		run = previous_utility_hook != NULL ? previous_utility_hook : standard_ProcessUtility;
	error_detail_guard_copy(wrapper->utilityStmt, &copy_guard);
	run(wrapper, query, read_only_tree, context, parameters, environment, destination, completion);
	error_context_stack = callers_context;
}

static char *
query_for(const char *text)
{
	const Statement *statement = statement_parse_one(text);

	extension_require();
	if (statement == NULL || statement->kind != STATEMENT_DESCRIBE)
		return psprintf("SELECT show AS \"%s\" FROM distbucket.show(%s)",
						statement != NULL && statement->kind == STATEMENT_SHOW_TABLES
							? "materialized table"
							: "result",
						quote_literal_cstr(text));
	return psprintf("SELECT * FROM distbucket.describe(%s)", quote_literal_cstr(text));
}

/* The parser cannot tell whether the extension exists, so the real query is put in here. */
static void
after_analysis(ParseState *state, Query *query, JumbleState *jumble)
{
	const char *carried = carrier_open_query(query);
	const char *replacement =
		carried != NULL ? query_for(carried) : dumps_after_analysis(query, state->p_sourcetext);

	if (replacement != NULL)
	{
		ParseState *inner = make_parsestate(NULL);
		Query original = *query;

		*query = *transformStmt(inner, sql_parse(replacement));
		query->queryId = original.queryId;
		query->stmt_location = original.stmt_location;
		query->stmt_len = original.stmt_len;
	}
	if (previous_analysis_hook != NULL)
		previous_analysis_hook(state, query, jumble);
}

void
hooks_install(void)
{
	previous_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
	previous_analysis_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = after_analysis;
	drops_install();
}
