/*
 * body_names.c
 *	  Pick the names out of a function's body, without parsing it.
 *
 * In SQL and PL/pgSQL, comments are skipped, and the words around a name can show that it is
 * selected from or called. A literal may hold any name, as one cast to regconfig does.
 */
#include "postgres.h"

#include "common/keywords.h"
#include "nodes/makefuncs.h"
#include "parser/scansup.h"

#include "ivm/check/body_names.h"
#include "syntax/lexer.h"

/* How far a statement, or the text in a pair of brackets, has come. */
typedef enum Clause
{
	CLAUSE_OTHER, /* where FROM is that of extract() or its kin */
	CLAUSE_SELECT,
	CLAUSE_FROM
} Clause;

typedef struct BodyScan
{
	const char *body;
	Token token;
	Token previous;
	List *clauses;	 /* one for each open bracket, and the statement; innermost last */
	bool wants_item; /* of a FROM clause */
	List *with_names;
	BodyNames names;
} BodyScan;

static const char *const ends_of_from[] = {"where", "group", "having", "window",	"order",
										   "limit", "into",	 "union",  "intersect", "except",
										   "loop",	"for",	 NULL};

static bool
is_word_character(char c)
{
	return IS_HIGHBIT_SET(c) || isalnum((unsigned char) c) || c == '_' || c == '$';
}

static char *
make_name(const char *start, size_t length, bool quoted)
{
	char *name =
		quoted ? pnstrdup(start, length) : downcase_identifier(start, (int) length, false, true);

	truncate_identifier(name, (int) strlen(name), false);
	return name;
}

/* Each word as PostgreSQL would fold it, and whatever stands between two double quotes. */
static List *
add_words(List *words, const char *text)
{
	for (const char *c = text; *c != '\0';)
	{
		size_t length = 0;

		if (*c == '"')
			words = lappend(words, make_name(c + 1, strcspn(c + 1, "\""), true));
		while (is_word_character(c[length]) && c[0] != '$')
			length++;
		if (length > 0)
			words = lappend(words, make_name(c, length, false));
		c += Max(length, 1);
	}
	return words;
}

static int
compare_words(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

static List *
sort_words(List *words)
{
	List *distinct = NIL;
	ListCell *cell;

	list_sort(words, compare_words);
	foreach(cell, words)
	{
		if (distinct == NIL || strcmp(llast(distinct), lfirst(cell)) != 0)
			distinct = lappend(distinct, lfirst(cell));
	}
	return distinct;
}

/* Takes a symbol, or a word in lower case. */
static bool
token_is(const BodyScan *scan, Token token, const char *text)
{
	return token.end - token.start == (int) strlen(text) &&
		   pg_strncasecmp(scan->body + token.start, text, strlen(text)) == 0;
}

static bool
token_is_any(const BodyScan *scan, Token token, const char *const *texts)
{
	while (*texts != NULL && !token_is(scan, token, *texts))
		texts++;
	return *texts != NULL;
}

static Token
token_after(const BodyScan *scan, Token token)
{
	return lexer_next(scan->body, token.end);
}

static bool
is_name(Token token)
{
	return token.kind == TOKEN_WORD || token.kind == TOKEN_QUOTED_NAME;
}

static char *
name_of(const BodyScan *scan, Token token)
{
	const char *start = scan->body + token.start;
	char *name;
	int length = 0;

	if (token.kind == TOKEN_WORD)
		return make_name(start, token.end - token.start, false);

	name = palloc(token.end - token.start);
	for (const char *c = strchr(start, '"') + 1; c < scan->body + token.end - 1; c++)
	{
		name[length++] = *c;
		if (*c == '"')
			c++;
	}
	return make_name(name, length, true);
}

/* Is the name that ends at the token followed by "[(columns)] AS [[NOT] MATERIALIZED] ("? */
static bool
names_with_query(const BodyScan *scan, Token token)
{
	token = token_after(scan, token);
	if (token_is(scan, token, "("))
	{
		do
			token = token_after(scan, token);
		while (is_name(token) || token_is(scan, token, ","));
		token = token_after(scan, token);
	}
	return token_is(scan, token, "as") &&
		   token_is_any(scan, token_after(scan, token),
						(const char *const[]){"(", "not", "materialized", NULL});
}

static bool
is_keyword(const RangeVar *name)
{
	return name->schemaname == NULL && ScanKeywordLookup(name->relname, &ScanKeywords) >= 0;
}

/* Reads on to the last part of a qualified name. */
static void
scan_name(BodyScan *scan)
{
	RangeVar *name = makeRangeVar(NULL, name_of(scan, scan->token), -1);
	Token next = token_after(scan, scan->token);

	scan->names.words = lappend(scan->names.words, name->relname);
	while (token_is(scan, next, ".") && is_name(token_after(scan, next)))
	{
		scan->token = token_after(scan, next);
		next = token_after(scan, scan->token);
		name->schemaname = name->relname;
		name->relname = name_of(scan, scan->token);
		scan->names.words = lappend(scan->names.words, name->relname);
	}

	if (!scan->wants_item && names_with_query(scan, scan->token))
		scan->with_names = lappend(scan->with_names, makeString(name->relname));
	else if (token_is(scan, next, "("))
	{
		if (!is_keyword(name) && !token_is(scan, scan->previous, "as"))
			scan->names.functions = lappend(scan->names.functions, name);
	}
	else if (scan->wants_item && (name->schemaname != NULL ||
								  !list_member(scan->with_names, makeString(name->relname))))
		scan->names.relations = lappend(scan->names.relations, name);
}

/* Follows the clauses. Returns whether an item of a FROM clause comes after the token. */
static bool
scan_clause(BodyScan *scan, Token token)
{
	int *clause = &llast_int(scan->clauses);

	if (token_is(scan, token, "(") || token_is(scan, token, "["))
	{
		scan->clauses = lappend_int(scan->clauses, scan->wants_item ? CLAUSE_FROM : CLAUSE_OTHER);
		return scan->wants_item;
	}
	if (token_is(scan, token, ")") || token_is(scan, token, "]"))
		scan->clauses = list_truncate(scan->clauses, Max(list_length(scan->clauses) - 1, 1));
	else if (token_is_any(scan, token, (const char *const[]){";", "values", "with", NULL}) &&
			 !token_is(scan, token_after(scan, token), "ordinality"))
		*clause = CLAUSE_OTHER;
	else if (token_is(scan, token, "select") || token_is(scan, token, "perform") ||
			 (*clause == CLAUSE_FROM && token_is_any(scan, token, ends_of_from)))
		*clause = CLAUSE_SELECT;
	else if (*clause == CLAUSE_SELECT && token_is(scan, token, "from") &&
			 !token_is(scan, scan->previous, "distinct"))
	{
		*clause = CLAUSE_FROM;
		return true;
	}
	else if (*clause == CLAUSE_FROM &&
			 (token_is(scan, token, ",") || token_is(scan, token, "join")))
		return true;
	else
		return token_is(scan, token, "table") ||
			   (scan->wants_item && token_is(scan, token, "only"));
	return false;
}

/* For a body in SQL or PL/pgSQL. */
BodyNames
body_names_in_sql(const char *body)
{
	static const char *const openers[] = {"select", "table",   "values", "with",
										  "only",	"lateral", "rows",	 NULL};
	BodyScan scan = {.body = body, .clauses = list_make1_int(CLAUSE_OTHER)};

	while ((scan.token = token_after(&scan, scan.previous)).kind != TOKEN_END)
	{
		Token first = scan.token;

		if (is_name(first) && !token_is_any(&scan, first, openers))
			scan_name(&scan);
		else if (first.kind != TOKEN_SYMBOL)
			scan.names.words =
				add_words(scan.names.words, pnstrdup(body + first.start, first.end - first.start));
		scan.names.has_execute |= token_is(&scan, first, "execute");
		scan.wants_item = scan_clause(&scan, first);
		scan.previous = scan.token;
	}
	scan.names.words = sort_words(scan.names.words);
	return scan.names;
}

/* For a body in any other language. */
BodyNames
body_names_in_text(const char *body)
{
	return (BodyNames){.words = sort_words(add_words(NIL, body))};
}
