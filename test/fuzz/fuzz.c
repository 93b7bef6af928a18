/*
 * fuzz.c
 *	  A fuzzer that runs inside a backend, guided by the coverage of our code.
 *	  Linked only into the build that scripts/fuzz makes.
 *
 * Each input goes to one of our parsers. If it passes, it may go on to an SQL
 * function that puts it to use, which is a thousand times slower. Both happen
 * in a subtransaction that is rolled back. An input that takes a new branch is
 * kept, to be edited in its turn. A seed always gives the same inputs.
 *
 * The input is shown as the backend's activity, which the log of a crash has.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parser.h"
#include "pgstat.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/timeout.h"

#include "distribution/scheme/formatter.h"
#include "iceberg/iceberg.h"
#include "mutate.h"

#define HANG_MILLISECONDS 60000
#define BRANCH_BITS 20
#define MAX_FINDINGS 20

typedef struct Fuzzer
{
	void (*parse)(const char *input);
	Oid use; /* a function of one text */
	int use_one_in;
	pg_prng_state generator;
	List *parsed;  /* kept inputs that passed the parser, the examples first */
	List *refused; /* the other kept inputs */
	int64 passes;
	int64 uses;
	int64 successes;
	List *findings; /* one message for each place that raised an internal error */
	List *places;
} Fuzzer;

static bool branch_taken[1 << BRANCH_BITS];
static int branches;
static uintptr_t previous_block;

void __sanitizer_cov_trace_pc(void);

/* The compiler calls this at the start of every basic block. */
__attribute__((no_sanitize_coverage, no_sanitize("address", "undefined"))) void
__sanitizer_cov_trace_pc(void)
{
	uintptr_t block = (uintptr_t) __builtin_return_address(0) - (uintptr_t) branch_taken;
	bool *taken = &branch_taken[(block ^ (previous_block * 31)) % lengthof(branch_taken)];

	previous_block = block;
	branches += !*taken;
	*taken = true;
}

static void
parse_statements(const char *input)
{
	raw_parser(input, RAW_PARSE_DEFAULT);
}

static void
parse_type(const char *input)
{
	statement_parse_type(input);
}

static void
parse_pattern(const char *input)
{
	formatter_check_pattern(input, -1);
}

static void
parse_iceberg(const char *input)
{
	import_statement(import_read(cstring_to_text(input)), makeRangeVar(NULL, "n", -1));
}

static const struct
{
	const char *name;
	void (*parse)(const char *input);
} parsers[] = {
	{"statements", parse_statements}, {"definitions", parse_statements}, {"types", parse_type},
	{"patterns", parse_pattern},	  {"iceberg", parse_iceberg},
};

static void
note_finding(Fuzzer *fuzzer, const ErrorData *error, const char *input)
{
	Node *place = (Node *) makeString(psprintf("%s:%d", error->filename, error->lineno));

	if (list_member(fuzzer->places, place) || list_length(fuzzer->places) == MAX_FINDINGS)
		return;
	fuzzer->places = lappend(fuzzer->places, place);
	fuzzer->findings = lappend(fuzzer->findings, psprintf("%s at %s: %s\n    from: %s",
														  unpack_sql_state(error->sqlerrcode),
														  strVal(place), error->message, input));
}

/* An example must succeed. Any other input must succeed, or be refused in time and in due form. */
static void
attempt(Fuzzer *fuzzer, const char *input, bool is_example, MemoryContext lasting)
{
	MemoryContext scratch = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	bool drawn = pg_prng_uint64_range(&fuzzer->generator, 1, fuzzer->use_one_in) == 1;
	volatile bool passed = false;
	ErrorData *volatile error = NULL;
	int known_branches;

	pgstat_report_activity(STATE_RUNNING, input);
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(scratch);
	enable_timeout_after(STATEMENT_TIMEOUT, HANG_MILLISECONDS);
	known_branches = branches;
	PG_TRY();
	{
		fuzzer->parse(input);
		passed = true;
		fuzzer->passes++;
		if (is_example || drawn || branches > known_branches)
		{
			fuzzer->uses++;
			OidFunctionCall1(fuzzer->use, CStringGetTextDatum(input));
			fuzzer->successes++;
		}
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(scratch);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	disable_timeout(STATEMENT_TIMEOUT, false);
	RollbackAndReleaseCurrentSubTransaction();
	CurrentResourceOwner = owner;

	MemoryContextSwitchTo(lasting);
	if (error != NULL && (is_example || error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
						  ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INTERNAL_ERROR))
		note_finding(fuzzer, error, input);
	else if (passed && (is_example || branches > known_branches))
		fuzzer->parsed = lappend(fuzzer->parsed, pstrdup(input));
	else if (branches > known_branches)
		fuzzer->refused = lappend(fuzzer->refused, pstrdup(input));
	MemoryContextSwitchTo(scratch);
}

/* Mostly from an input that passed, and then often from an example: those are known to work. */
static char *
next_input(Fuzzer *fuzzer, int examples)
{
	uint64 choice = pg_prng_uint64_range(&fuzzer->generator, 1, 8);
	List *pool = choice == 1 && fuzzer->refused != NIL ? fuzzer->refused : fuzzer->parsed;
	int count = choice > 5 ? examples : list_length(pool);

	return mutate(&fuzzer->generator,
				  list_nth(pool, (int) pg_prng_uint64_range(&fuzzer->generator, 0, count - 1)),
				  fuzzer->parsed);
}

static void
run(Fuzzer *fuzzer, ArrayType *examples, int64 inputs)
{
	MemoryContext lasting = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(lasting, "one input", ALLOCSET_SMALL_SIZES);
	ArrayIterator iterator = array_create_iterator(examples, 0, NULL);
	int good_examples;
	Datum example;
	bool isnull;

	MemoryContextSwitchTo(scratch);
	while (array_iterate(iterator, &example, &isnull))
		attempt(fuzzer, TextDatumGetCString(example), true, lasting);
	good_examples = list_length(fuzzer->parsed);
	if (good_examples == 0)
		ereport(ERROR, errmsg("no example works"),
				fuzzer->findings != NIL ? errdetail("%s", (char *) linitial(fuzzer->findings)) : 0);

	fuzzer->passes = fuzzer->uses = fuzzer->successes = 0;
	for (int64 i = 0; i < inputs; i++)
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(scratch);
		attempt(fuzzer, next_input(fuzzer, good_examples), false, lasting);
	}
	MemoryContextSwitchTo(lasting);
}

PG_FUNCTION_INFO_V1(distbucket_fuzz);

/* See setup.sql for the arguments and the result. */
Datum
distbucket_fuzz(PG_FUNCTION_ARGS)
{
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	Fuzzer *fuzzer = palloc0(sizeof(Fuzzer));
	StringInfo findings = makeStringInfo();
	TupleDesc descriptor;
	ListCell *cell;

	for (size_t i = 0; i < lengthof(parsers); i++)
	{
		if (strcmp(name, parsers[i].name) == 0)
			fuzzer->parse = parsers[i].parse;
	}
	if (fuzzer->parse == NULL)
		elog(ERROR, "there is no parser for \"%s\"", name);
	fuzzer->use = PG_GETARG_OID(2);
	fuzzer->use_one_in = PG_GETARG_INT32(3);
	pg_prng_seed(&fuzzer->generator, PG_GETARG_INT64(5));
	run(fuzzer, PG_GETARG_ARRAYTYPE_P(1), PG_GETARG_INT64(4));

	foreach(cell, fuzzer->findings)
		appendStringInfo(findings, "%s\n", (char *) lfirst(cell));
	get_call_result_type(fcinfo, NULL, &descriptor);
	return HeapTupleGetDatum(
		heap_form_tuple(BlessTupleDesc(descriptor),
						(Datum[]){Int64GetDatum(fuzzer->passes), Int64GetDatum(fuzzer->uses),
								  Int64GetDatum(fuzzer->successes), Int32GetDatum(branches),
								  CStringGetTextDatum(findings->data)},
						(bool[5]){false}));
}
