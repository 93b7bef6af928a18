/*
 * hook.c
 *	  The parser hook that PostgreSQL lacks: raw_parser is redirected here.
 *
 * PostgreSQL's parser always goes first, and what it accepts is returned
 * untouched. When it raises a syntax error, we look for our statements in the
 * text, put a placeholder over each, let PostgreSQL parse the rest, and swap
 * the placeholders for wrapper nodes. If we find none, the error stands.
 *
 * The time must be linear in the length of the text. So nothing that is done
 * for each statement may read much more than that statement.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "tcop/tcopprot.h"

#include "settings.h"
#include "syntax/core_parser.h"
#include "syntax/detour.h"
#include "syntax/hook.h"
#include "syntax/lexer.h"
#include "syntax/wrapper_node.h"

/* Covers one of our statements: complete SQL, and no longer than the shortest of ours. */
#define PLACEHOLDER "END"

/* The first pass of PostgreSQL's parser over a query string. */
typedef struct ParseAttempt
{
	const char *text;
	List *statements;
	int error_offset; /* PostgreSQL's parser has sent its notices up to here */
} ParseAttempt;

/* One of our statements, and where it lies in the text. */
typedef struct FoundStatement
{
	Statement *statement;
	int start;
} FoundStatement;

static bool hook_was_called;

/* Notes where the syntax error is, before the callers' context callbacks can hide its cursor. */
static void
note_error_offset(void *argument)
{
	ParseAttempt *attempt = argument;
	int cursor = geterrposition();

	if (cursor > 0)
		attempt->error_offset = core_parser_cursor_offset(attempt->text, cursor);
}

static void
attempt_standard_parse(void *argument)
{
	ParseAttempt *attempt = argument;
	ErrorContextCallback callback = {error_context_stack, note_error_offset, attempt};

	error_context_stack = &callback;
	attempt->statements = standard_raw_parser(attempt->text, RAW_PARSE_DEFAULT);
	error_context_stack = callback.previous;
}

/* Could more text cure an error at this position? The meaning of a keyword can hang on the next. */
static bool
is_cut_short(const char *text, int position)
{
	Token token = lexer_next(text, position);

	if (token.kind == TOKEN_WORD)
		token = lexer_next(text, token.end);
	return token.kind == TOKEN_END || token.kind == TOKEN_UNTERMINATED;
}

/*
 * Does PostgreSQL accept the statement that begins at text[start]?
 *
 * By its rules, one of ours may have no end: it sees a bracket, a quote or a
 * comment open in a [name] or a // comment. So try ever longer parts, each up
 * to a semicolon, and stop at the first that is whole or is beyond cure.
 */
static bool
is_plain_sql(const char *text, int start)
{
	for (size_t least = 0;;)
	{
		const char *semicolon = strchr(text + start + strnlen(text + start, least), ';');
		char *part = semicolon != NULL ? pnstrdup(text + start, semicolon + 1 - (text + start))
									   : pstrdup(text + start);
		int end = lexer_statement_end(part, 0);
		bool whole = semicolon == NULL || part[end] == ';';
		int error;

		part[end] = '\0';
		error = core_parser_find_error(part, text, start);
		if (whole)
			return error < 0;
		if (error >= 0 && !is_cut_short(part, error))
			return false;
		least = 2 * (size_t) end;
	}
}

/* Finds our statements, and puts a placeholder over each in the copy. */
static List *
find_our_statements(const ParseAttempt *attempt, char *copy)
{
	const char *text = attempt->text;
	List *found = NIL;
	int position = 0;

	for (;;)
	{
		int start = lexer_next(text, position).start;
		int end = start < attempt->error_offset ? lexer_statement_end(text, start) : start;
		Statement *statement = NULL;

		CHECK_FOR_INTERRUPTS();
		if (end >= attempt->error_offset && !is_plain_sql(text, start))
			statement = statement_parse(text, start, attempt->error_offset, &end);
		if (statement == NULL)
			end = lexer_statement_end(text, start);
		else
		{
			FoundStatement *entry = palloc(sizeof(FoundStatement));

			*entry = (FoundStatement){statement, start};
			found = lappend(found, entry);
			memset(copy + start, ' ', end - start);
			memcpy(copy + start, PLACEHOLDER, sizeof(PLACEHOLDER) - 1);
			if (text[end] == ';' && statement_is_blank(text, end))
			{
				copy[end + 1] = '\0'; /* the rest may be a // comment */
				return found;
			}
		}
		if (text[end] == '\0')
			return found;
		position = end + 1;
	}
}

/*
 * Replaces each parsed placeholder with a wrapper node. Returns false if a
 * placeholder is not a statement of its own, as in a function's body.
 */
static bool
swap_in_wrappers(List *statements, List *found)
{
	int next = 0;
	ListCell *cell;

	foreach(cell, statements)
	{
		RawStmt *raw = lfirst(cell);
		const FoundStatement *entry = next < list_length(found) ? list_nth(found, next) : NULL;

		if (entry == NULL ||
			(raw->stmt_len > 0 && raw->stmt_location + raw->stmt_len <= entry->start))
			continue;
		if (!IsA(raw->stmt, TransactionStmt))
			return false;
		raw->stmt = wrapper_node_make(entry->statement, entry->start);
		next++;
	}
	return next == list_length(found);
}

/* Sends the parser's notices for the plain statements past the first syntax error. */
static void
send_remaining_notices(const ParseAttempt *attempt, List *statements, char *copy)
{
	ListCell *cell;

	foreach(cell, statements)
	{
		int start = lfirst_node(RawStmt, cell)->stmt_location;

		if (start > attempt->error_offset)
		{
			CursorShift shift;

			core_parser_push_cursor_shift(&shift, copy + start, attempt->text, start);
			standard_raw_parser(copy + start, RAW_PARSE_DEFAULT);
			core_parser_pop_cursor_shift(&shift);
			return;
		}
	}
}

/* Runs in place of raw_parser(). */
static List *
extended_parser(const char *text, RawParseMode mode)
{
	ParseAttempt attempt = {text, NIL, 0};
	const bool shown = true;
	ErrorData *error;
	char *copy;
	List *found;
	List *statements;

	hook_was_called = true;
	if (mode != RAW_PARSE_DEFAULT || !settings_extended_syntax)
		return standard_raw_parser(text, mode);

	error = core_parser_catch_syntax_error(attempt_standard_parse, &attempt, &shown);
	if (error == NULL)
		return attempt.statements;

	copy = pstrdup(text);
	found = find_our_statements(&attempt, copy);
	if (found == NIL)
		core_parser_rethrow(error);
	statements = core_parser_parse_quietly(copy, RAW_PARSE_DEFAULT, text, 0);
	if (!swap_in_wrappers(statements, found))
		core_parser_rethrow(error);
	send_remaining_notices(&attempt, statements, copy);
	return statements;
}

/*
 * Does a query reach the hook? Link-time optimization can inline raw_parser()
 * into its callers, and then the detour achieves nothing.
 */
static bool
self_test(void)
{
	hook_was_called = false;
	return list_length(pg_parse_query("SELECT 1")) == 1 && hook_was_called &&
		   list_length(pg_parse_query("SELECT 1; SHOW MATERIALIZED TABLES")) == 2;
}

/*
 * Redirects raw_parser() to extended_parser(), and returns whether that worked.
 * On failure the process is as it was, and one warning says what to do.
 */
bool
parser_hook_install(void)
{
	static Detour detour;
	const char *failure = detour_install(&detour, (void *) raw_parser, (void *) extended_parser);

	if (failure == NULL)
	{
		standard_raw_parser = (RawParser) detour.original;
		if (self_test())
			return true;
		if (detour_remove(&detour))
			standard_raw_parser = raw_parser;
		failure = "this build of PostgreSQL does not call its parser through the usual entry";
	}
	ereport(WARNING, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("distbucket could not enable its extended syntax: %s", failure),
			errhint("Run distbucket statements with CALL distbucket.execute('...')."));
	return false;
}
