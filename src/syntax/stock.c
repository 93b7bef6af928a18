/*
 * stock.c
 *	  Call PostgreSQL's parser on trial, without notices, or on an edited copy
 *	  of the user's text.
 *
 * Parsing takes no lock and no other resource, so a syntax error can be caught
 * without a subtransaction. All of this also runs in aborted transactions.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "syntax/stock.h"

StockParser stock_parser = raw_parser;

static void
shift_cursor(void *argument)
{
	const CursorShift *shift = argument;
	int position = geterrposition();
	int bytes;

	if (position <= 0)
		return;
	bytes = pg_mbcharcliplen(shift->copy, (int) strlen(shift->copy), position - 1);
	errposition(pg_mbstrlen_with_len(shift->text, shift->offset + bytes) + 1);
}

void
stock_push_cursor_shift(CursorShift *shift, const char *copy, const char *text, int offset)
{
	shift->copy = copy;
	shift->text = text;
	shift->offset = offset;
	shift->callback.callback = shift_cursor;
	shift->callback.arg = shift;
	shift->callback.previous = error_context_stack;
	error_context_stack = &shift->callback;
}

void
stock_pop_cursor_shift(CursorShift *shift)
{
	error_context_stack = shift->callback.previous;
}

/*
 * Runs the body and returns the syntax error that it raised, if any. The
 * error has been through the context callbacks, and is ready for
 * ReThrowError. Other errors propagate.
 */
ErrorData *
stock_catch_syntax_error(void (*body)(void *), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	bool exit_on_error = ExitOnAnyError;
	uint32 interrupt_holdoff = InterruptHoldoffCount;
	uint32 cancel_holdoff = QueryCancelHoldoffCount;
	ErrorData *volatile error = NULL;

	ExitOnAnyError = false;
	PG_TRY();
	{
		body(argument);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	ExitOnAnyError = exit_on_error;

	if (error != NULL)
	{
		if (error->sqlerrcode != ERRCODE_SYNTAX_ERROR &&
			error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED)
			stock_rethrow(error);
		InterruptHoldoffCount = interrupt_holdoff;
		QueryCancelHoldoffCount = cancel_holdoff;
	}
	return error;
}

/* Raises a caught error again, as fatally as exit_on_error would have made it. */
void
stock_rethrow(ErrorData *error)
{
	if (ExitOnAnyError)
	{
		error_context_stack = NULL;
		error->elevel = FATAL;
		ThrowErrorData(error);
	}
	ReThrowError(error);
}

/*
 * Parses a copy of the text from "offset" on, in which bytes may have been
 * replaced but not moved. Notices are dropped, and errors point into the text.
 */
List *
stock_parse_quietly(const char *copy, RawParseMode mode, const char *text, int offset)
{
	int client_level = client_min_messages;
	int log_level = log_min_messages;
	CursorShift shift;
	List *volatile result = NIL;

	stock_push_cursor_shift(&shift, copy, text, offset);
	client_min_messages = ERROR;
	log_min_messages = Max(log_level, ERROR);
	PG_TRY();
	{
		result = stock_parser(copy, mode);
	}
	PG_FINALLY();
	{
		client_min_messages = client_level;
		log_min_messages = log_level;
	}
	PG_END_TRY();
	stock_pop_cursor_shift(&shift);
	return result;
}

static void
parse_on_trial(void *text)
{
	stock_parse_quietly(text, RAW_PARSE_DEFAULT, text, 0);
}

bool
stock_accepts(const char *text)
{
	ErrorContextCallback *callers = error_context_stack;
	bool accepted;

	/* They would work on the whole query for an error that nobody sees. */
	error_context_stack = NULL;
	accepted = stock_catch_syntax_error(parse_on_trial, unconstify(char *, text)) == NULL;
	error_context_stack = callers;
	return accepted;
}
