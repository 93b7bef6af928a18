/*
 * mutate.c
 *	  Edit a text by tokens, with no knowledge of its grammar.
 *
 * Most edits put in something that has stood in a like place in another input,
 * so most results get far into a parser. Valid UTF-8 stays valid.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "mutate.h"

#define MAX_INPUT 4096
#define GENTLE_TRIES 10
#define DIGITS "0123456789"

/* A text, cut into tokens. Each has the white space that follows it. */
typedef struct Tokens
{
	const char *text;
	int count;
	int starts[MAX_INPUT + 1]; /* the last is the length of the text */
} Tokens;

/* clang-format off */
static const char *const odd_numbers[] = {
	"0", "1", "2", "3", "7", "32", "33", "38", "39", "1000", "2501", "32768", "2147483447", "2147483647",
	"2147483648", "4294967297", "9223372036854775807", "99999999999999999999", "-1", "-2147483648",
	"-9223372036854775808", "1e99", "1.5", "1L", "0x1F", "1_0", "00",
};
static const char *const odd_texts[] = {
	"", " ", "\n", "\r", "\t", "//", "--", "/*", "*/", "'", "\"", "`", "[", "]", "(", ")", "{", "}", "<", ">",
	"''", "\"\"", "[]", "()", "{}", "$$", "$a$", "$1", "@", "?", ";", ",", ".", "=", "-", "*", "\\", "%s", "%n",
	"E'", "U&", "B'", "N'", " UESCAPE '!'", "\\u0000", "\\ud800", "é", "\xf0\x9f\x98\x80", "\xef\xbb\xbf",
	"null", "NULL", "true", "ctid", "xmin", "tableoid",
	"a_name_of_sixty_three_bytes_which_is_the_longest_that_is_allowe",
	"a_name_that_has_a_wide_character_where_it_will_have_to_be_cut_éé",
};
/* clang-format on */

static pg_prng_state *generator;

static int
below(int limit)
{
	return (int) pg_prng_uint64_range(generator, 0, limit - 1);
}

static bool
is_word_byte(char c)
{
	return IS_HIGHBIT_SET(c) || isalnum((unsigned char) c) || c == '_';
}

static void
tokenize(Tokens *tokens, const char *text, bool whole_strings)
{
	const char *c = text;

	tokens->text = text;
	for (tokens->count = 0; *c != '\0' && tokens->count < MAX_INPUT; tokens->count++)
	{
		const char *closing = whole_strings && (*c == '\'' || *c == '"') ? strchr(c + 1, *c) : NULL;

		tokens->starts[tokens->count] = (int) (c - text);
		if (closing != NULL)
			c = closing + 1;
		else if (is_word_byte(*c++))
		{
			while (is_word_byte(*c))
				c++;
		}
		while (*c == ' ')
			c++;
	}
	tokens->starts[tokens->count] = (int) (c - text);
}

static const char *
token(const Tokens *tokens, int index)
{
	return tokens->text + tokens->starts[index];
}

static int
token_length(const Tokens *tokens, int index)
{
	int length = tokens->starts[index + 1] - tokens->starts[index];

	while (length > 1 && token(tokens, index)[length - 1] == ' ')
		length--;
	return length;
}

/* The first of the donor's tokens, from "from" on and around, that equals ours; else -1. */
static int
find_same(const Tokens *ours, int index, const Tokens *donor, int from)
{
	int length = token_length(ours, index);

	for (int i = 0; i < donor->count; i++)
	{
		int other = (from + i) % donor->count;

		if (*token(donor, other) == *token(ours, index) && token_length(donor, other) == length &&
			memcmp(token(donor, other), token(ours, index), length) == 0)
			return other;
	}
	return -1;
}

/* Where the item of a list ends that the token is in: at a comma, or a bracket that closes. */
static int
item_end(const Tokens *tokens, int index)
{
	for (int depth = 0; index < tokens->count; index++)
	{
		char c = *token(tokens, index);

		depth += (strchr("([{<", c) != NULL) - (strchr(")]}>", c) != NULL);
		if (depth < 0 || (depth == 0 && c == ','))
			break;
	}
	return index;
}

static int
next_with(const Tokens *tokens, int from, const char *first_bytes)
{
	for (int i = 0; i < tokens->count; i++)
	{
		if (strchr(first_bytes, *token(tokens, (from + i) % tokens->count)) != NULL)
			return (from + i) % tokens->count;
	}
	return from;
}

static char *
span(const Tokens *tokens, int from, int to)
{
	return pnstrdup(token(tokens, from),
					tokens->starts[Min(to, tokens->count)] - tokens->starts[from]);
}

static char *
splice(const Tokens *tokens, int from, int to, const char *replacement)
{
	return psprintf("%.*s%s%s", tokens->starts[from], tokens->text, replacement,
					token(tokens, Min(to, tokens->count)));
}

static char *
repeated(const char *text, int times)
{
	StringInfoData result;

	initStringInfo(&result);
	while (times-- > 0)
		appendStringInfoString(&result, text);
	return result.data;
}

/* Replaces the first number from a place on, or else the first of all; also one inside a string. */
static char *
with_odd_number(const char *text, const char *from)
{
	const char *number = strpbrk(from, DIGITS);

	if (number == NULL)
		number = strpbrk(text, DIGITS);
	if (number == NULL)
		return NULL;
	return psprintf("%.*s%s%s", (int) (number - text), text,
					odd_numbers[below(lengthof(odd_numbers))], number + strspn(number, DIGITS));
}

/* Edits that tend to keep a text's structure. The tokens "at" and "other" are equal. */
static char *
gentle_edit(const Tokens *ours, int at, const Tokens *donor, int other)
{
	int comma = next_with(ours, at, ",");
	int donor_comma = next_with(donor, other, ",");

	switch (below(8))
	{
		case 0: /* the token after a like one */
			return splice(ours, at, at + 2, span(donor, other, other + 2));
		case 1: /* the rest of an item */
		case 2:
			return splice(ours, at, item_end(ours, at), span(donor, other, item_end(donor, other)));
		case 3: /* the rest of the text */
			return splice(ours, at, ours->count, token(donor, other));
		case 4: /* one more item */
			return splice(ours, comma, comma,
						  span(donor, donor_comma, item_end(donor, donor_comma + 1)));
		case 5: /* one item less */
			return splice(ours, comma, item_end(ours, comma + 1), "");
		case 6: /* another token that begins alike */
			other = next_with(donor, below(donor->count), pnstrdup(token(ours, at), 1));
			return splice(ours, at, at + 1, span(donor, other, other + 1));
		default:
			return with_odd_number(ours->text, token(ours, at));
	}
}

/* Drops or doubles one character. */
static char *
misspelt(const char *word)
{
	int at = below((int) strlen(word));

	if (IS_HIGHBIT_SET(word[at]))
		return pstrdup(word);
	return below(2) == 0 ? psprintf("%.*s%s", at, word, word + at + 1)
						 : psprintf("%.*s%s", at + 1, word, word + at);
}

static char *
rough_edit(const Tokens *ours, int at, const Tokens *donor, int other)
{
	switch (below(7))
	{
		case 0:
			return splice(ours, at, at + 1 + below(4), "");
		case 1:
			return splice(ours, at, at + below(2), span(donor, other, other + 1 + below(4)));
		case 2:
			return splice(ours, at, at, repeated(span(ours, at, at + 1 + below(4)), 1 << below(7)));
		case 3:
			return splice(ours, at, ours->count, "");
		case 4:
			return splice(ours, at, at + 1, misspelt(span(ours, at, at + 1)));
		default:
			return splice(ours, at, at + below(2), odd_texts[below(lengthof(odd_texts))]);
	}
}

/* NULL if the inputs that were drawn do not suit the kind of edit. */
static char *
try_edit(const char *input, List *donors, bool gentle)
{
	static Tokens ours;
	static Tokens donor;
	bool whole_strings = below(4) > 0;
	int at;
	int other;

	tokenize(&ours, input[0] != '\0' ? input : " ", whole_strings);
	tokenize(&donor, list_nth(donors, below(list_length(donors))), whole_strings);
	if (donor.count == 0)
		return NULL;
	at = below(ours.count);
	other = below(donor.count);
	if (!gentle)
		return rough_edit(&ours, at, &donor, other);
	other = find_same(&ours, at, &donor, other);
	return other >= 0 ? gentle_edit(&ours, at, &donor, other) : NULL;
}

/* The donors are C strings. */
char *
mutate(pg_prng_state *state, const char *input, List *donors)
{
	generator = state;
	do
	{
		bool gentle = below(5) > 0;
		const char *edited = NULL;

		for (int tries = 0; edited == NULL || strlen(edited) >= MAX_INPUT; tries++)
			edited = try_edit(input, donors, gentle && tries < GENTLE_TRIES);
		input = edited;
	} while (below(5) == 0);
	return pstrdup(input);
}
