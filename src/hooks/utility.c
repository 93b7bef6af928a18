/*
 * utility.c
 *	  The utility hook, which runs our statements and watches PostgreSQL's own,
 *	  and the analysis hook, which turns SHOW and DESCRIBE into queries.
 *
 * In a database without the extension, plain statements pass untouched.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/dbcommands.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog/extension.h"
#include "catalog/temporary.h"
#include "commands/commands.h"
#include "commands/follow_names.h"
#include "commands/query_view.h"
#include "ddl/concurrent_index.h"
#include "ddl/copy_to.h"
#include "ddl/drop_sources.h"
#include "ddl/dump_buckets.h"
#include "ddl/dumps.h"
#include "ddl/only_partition.h"
#include "ddl/standard_ddl.h"
#include "ddl/subscriptions.h"
#include "ddl/takeover.h"
#include "ddl/uninstall.h"
#include "ddl/unique_keys.h"
#include "distribution/load/batched_copy.h"
#include "drop/drops.h"
#include "hooks/hooks.h"
#include "remote/ddl/ddl.h"
#include "remote/query/later_writes.h"
#include "remote/query/refusals.h"
#include "syntax/spelling.h"
#include "syntax/wrapper_node.h"
#include "util/commit.h"
#include "util/sql.h"

/* One of PostgreSQL's own statements, between before_statement and after_statement. */
typedef struct Watch
{
	StandardCommand command;
	KeyCommand keys;
	bool concerns_tables;
	CommandId first_command;
} Watch;

/* A statement that began before the library was loaded. */
typedef struct FirstStatement
{
	const Node *statement;
	SubTransactionId subtransaction;
	Watch watch;
} FirstStatement;

static int statements_in_hook; /* how many are in progress */
static List *first_statements; /* at most one */

static ProcessUtility_hook_type previous_utility_hook;
static post_parse_analyze_hook_type previous_analysis_hook;

static bool
may_concern_tables(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_AlterObjectSchemaStmt:
		case T_AlterStatsStmt:
		case T_AlterTableStmt:
		case T_CreateForeignTableStmt:
		case T_CreateStatsStmt:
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

static void
run_ours(const HookedStatement *hooked)
{
	dispatch_statement(hooked->statement, hooked->query, hooked->offset,
					   hooked->context == PROCESS_UTILITY_TOPLEVEL, hooked->completion);
}

static void
run_taken_over(const HookedStatement *hooked)
{
	takeover_run(hooked->statement, hooked->query, hooked->context == PROCESS_UTILITY_TOPLEVEL);
}

/*
 * Runs the statement if it is ours, or only looks like PostgreSQL's. Otherwise leaves in "standard"
 * what PostgreSQL is to run.
 */
static bool
run_if_ours(const PlannedStmt *wrapper, const char *query, ProcessUtilityContext context,
			QueryCompletion *completion, Node **standard)
{
	int offset = Max(wrapper->stmt_location, 0);
	const char *carried = wrapper_node_open_utility(wrapper->utilityStmt, &offset);
	Statement *statement = NULL;

	if (carried != NULL)
		statement = statement_parse_one(carried);
	else if (context != PROCESS_UTILITY_SUBCOMMAND && wrapper->stmt_location >= 0)
		statement = standard_reread(wrapper->utilityStmt, query + offset);
	if (statement == NULL)
		return false;

	/* Other hooks must not see one top-level statement start inside another. */
	if (statement->kind == STATEMENT_CREATE_DATABASE &&
		!OidIsValid(get_database_oid(statement->name, true)))
	{
		extension_require();
		if (completion != NULL)
			SetQueryCompletion(completion, CMDTAG_CREATE_DATABASE, 0);
		*standard = statement->standard;
		return false;
	}

	hook_chain_run(&(HookedStatement){run_ours, statement, query, offset, context, completion},
				   previous_utility_hook, wrapper);
	return true;
}

/* Returns false if the statement has been carried out. */
static bool
before_statement(Watch *watch, ProcessUtilityContext context)
{
	StandardCommand *command = &watch->command;

	watch->concerns_tables = may_concern_tables(command->statement);
	unique_keys_before(&watch->keys, &command->statement);
	if (watch->concerns_tables && !standard_ddl_before(command))
	{
		unique_keys_after(&watch->keys, command->statement);
		return false;
	}
	if (watch->concerns_tables)
	{
		uninstall_before(command->statement);
		drop_sources_before(command->statement);
	}
	if (IsA(command->statement, CopyStmt))
		command->statement = copy_to_rewrite((CopyStmt *) command->statement);
	command->statement = only_partition_rewrite(command->statement);
	refusals_check_references(command->statement);
	later_writes_note_copy(command->statement);
	databases_before(command->statement);
	watch->first_command =
		context != PROCESS_UTILITY_SUBCOMMAND ? ddl_before(command->statement) : InvalidCommandId;
	return true;
}

static void
after_statement(const Watch *watch, ProcessUtilityContext context)
{
	const Node *statement = watch->command.statement;

	unique_keys_after(&watch->keys, statement);
	databases_after(statement);
	dumps_after_lock(statement);
	subscriptions_after(statement);
	temporary_after(statement);
	concurrent_index_after_reindex(statement);
	if (watch->concerns_tables)
		standard_ddl_after(&watch->command);
	if (watch->concerns_tables && context != PROCESS_UTILITY_SUBCOMMAND)
		follow_names_after_statement();
	if (context != PROCESS_UTILITY_SUBCOMMAND)
		drops_finish();
	ddl_after(statement, watch->first_command, context == PROCESS_UTILITY_TOPLEVEL);
}

/* Returns the wrapper around another statement. Inlined beside PG_TRY, it upsets -Wclobbered. */
static pg_noinline PlannedStmt *
with_statement(PlannedStmt *wrapper, Node *statement)
{
	if (statement != wrapper->utilityStmt)
	{
		wrapper = copyObject(wrapper);
		wrapper->utilityStmt = statement;
	}
	return wrapper;
}

static void
run_and_watch(PlannedStmt *wrapper, const char *query, bool read_only_tree,
			  ProcessUtilityContext context, ParamListInfo parameters,
			  QueryEnvironment *environment, DestReceiver *destination, QueryCompletion *completion)
{
	Watch watch = {.command.statement = wrapper->utilityStmt};

	if (run_if_ours(wrapper, query, context, completion, &watch.command.statement) ||
		!before_statement(&watch, context))
		return;
	wrapper = with_statement(wrapper, watch.command.statement);

	/* A COPY is not batched behind another hook, which must see it to audit or forbid it. */
	if (takeover_applies(wrapper->utilityStmt))
		hook_chain_run(
			&(HookedStatement){run_taken_over, wrapper->utilityStmt, query, 0, context, completion},
			previous_utility_hook, wrapper);
	else if (previous_utility_hook != NULL)
		previous_utility_hook(wrapper, query, read_only_tree, context, parameters, environment,
							  destination, completion);
	else if (!batched_copy_run(wrapper->utilityStmt, query, completion))
		standard_ProcessUtility(wrapper, query, read_only_tree, context, parameters, environment,
								destination, completion);
	after_statement(&watch, context);
}

static void
begin_first_statement(Node *statement)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	FirstStatement first = {
		statement, GetCurrentSubTransactionId(), {.command.statement = copyObject(statement)}};

	if (!before_statement(&first.watch, PROCESS_UTILITY_QUERY) || first.watch.keys.is_rewritten ||
		takeover_applies(statement) || only_partition_rewrite(statement) != statement)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("distbucket must be loaded before this statement"),
			errhint(
				"Run it again in this session, or add distbucket to shared_preload_libraries."));
	first_statements = NIL;
	commit_keep(&first_statements, &first, sizeof(first));
	MemoryContextSwitchTo(caller);
}

PG_FUNCTION_INFO_V1(distbucket_watch_ddl);

/*
 * The event trigger at the start and the end of all DDL. If the library is not preloaded, calling
 * this loads it. That is too late for the utility hook to see the statement, so we stand in for it.
 *
 * Another trigger may have run DDL and loaded the library before our turn. So a statement was
 * missed if it runs neither inside the hook nor as one of ours.
 */
Datum
distbucket_watch_ddl(PG_FUNCTION_ARGS)
{
	const EventTriggerData *event = (EventTriggerData *) fcinfo->context;
	const FirstStatement *first = first_statements != NIL ? linitial(first_statements) : NULL;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called by the event trigger manager");
	if (strcmp(event->event, "ddl_command_start") == 0)
	{
		if (statements_in_hook == 0 && sql_source == NULL)
			begin_first_statement(event->parsetree);
	}
	else if (first != NULL && first->statement == event->parsetree &&
			 SubTransactionIsActive(first->subtransaction))
	{
		first_statements = NIL;
		after_statement(&first->watch, PROCESS_UTILITY_QUERY);
	}
	PG_RETURN_VOID();
}

/* Runs a statement, and counts it as in progress until it ends or fails. */
static void
run_counted(PlannedStmt *wrapper, const char *query, bool read_only_tree,
			ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
			DestReceiver *destination, QueryCompletion *completion)
{
	DumpStep step = dump_buckets_before(wrapper->utilityStmt, query);
	PlannedStmt *replaced = with_statement(wrapper, step.statement);
	MemoryContext caller = CurrentMemoryContext;

	statements_in_hook++;
	PG_TRY();
	{
		run_and_watch(replaced, query, read_only_tree, context, parameters, environment,
					  destination, completion);
	}
	PG_CATCH();
	{
		statements_in_hook--;
		query_view_reword_error(caller);
		PG_RE_THROW();
	}
	PG_END_TRY();
	statements_in_hook--;
	dump_buckets_after(&step);
}

/*
 * The utility hook. EXECUTE is as frequent as a query, and any DDL that it leads to comes here
 * by itself.
 */
static void
process_utility(PlannedStmt *wrapper, const char *query, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	ProcessUtility_hook_type next =
		previous_utility_hook != NULL ? previous_utility_hook : standard_ProcessUtility;
	ProcessUtility_hook_type run = IsA(wrapper->utilityStmt, ExecuteStmt) ? next : run_counted;

	run(wrapper, query, read_only_tree, context, parameters, environment, destination, completion);
}

/* Returns the name of the one column that a SHOW or an EXPLAIN gives. */
static const char *
column_name_for(const Statement *statement)
{
	if (statement != NULL && statement->kind == STATEMENT_SHOW_TABLES)
		return statement->materialized ? "materialized table" : "table name";
	if (statement != NULL && statement->kind == STATEMENT_SHOW_PARTITIONS)
		return "partition name";
	return "result";
}

static char *
query_for(const char *text)
{
	const Statement *statement = statement_parse_one(text);

	extension_require();
	if (statement == NULL || statement->kind != STATEMENT_DESCRIBE)
		return psprintf("SELECT show AS \"%s\" FROM distbucket.show(%s)",
						column_name_for(statement), quote_literal_cstr(text));
	return psprintf("SELECT * FROM distbucket.describe(%s)", quote_literal_cstr(text));
}

/*
 * The analysis hook: puts the real query in the place of a SHOW, a DESCRIBE or one of pg_dump's.
 * The parser cannot, as it does not know whether the extension exists.
 */
static void
after_analysis(ParseState *state, Query *query, JumbleState *jumble)
{
	const char *carried = wrapper_node_open_query(query);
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
	only_partition_after_analysis(query);

	/* pg_stat_statements scans the text for the end of each constant, and trusts what it finds. */
	if (jumble != NULL && jumble->clocations_count > 0 &&
		spelling_may_mislead_scanner(state->p_sourcetext, query->stmt_location, query->stmt_len))
		jumble->clocations_count = 0;
	if (previous_analysis_hook != NULL)
		previous_analysis_hook(state, query, jumble);
}

void
hooks_install_utility(void)
{
	previous_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
	previous_analysis_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = after_analysis;
}
