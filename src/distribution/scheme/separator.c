/*
 * separator.c
 *	  Find the simplest value that is above one key and not above the next.
 *
 * Anyone can read a partition's bounds in pg_class, so a bound should say no more
 * about the rows than it takes to divide them. Between 1187 and 1342 we choose 1300,
 * between 'miller' and 'morgan' we choose 'mo', and between two instants on either
 * side of midnight, midnight. Where the keys differ only in their last digit or
 * letter, nothing is simpler than the upper one.
 *
 * Candidates are guessed as text, simplest first. Each is then read by the type's
 * input function, which also applies a domain's checks, and compared in the key's own
 * order. So a guess may be wrong for a type or a collation, but the result cannot be.
 *
 * The caller has entered scope_enter_portable(), and resets the memory context.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "distribution/scheme/key_types.h"
#include "distribution/scheme/separator.h"
#include "util/scope.h"
#include "util/sql.h"

/* A search ends when the type has rejected this many candidates. */
#define MAX_REJECTIONS 200

#define DIGITS "0123456789"

/* A value of an enum inside the key. It cannot be shortened or filled in like another word. */
typedef struct EnumLabel
{
	const char *text;
	const char *lowest; /* the label that sorts first in its enum */
} EnumLabel;

typedef struct SeparatorSearch
{
	Form_pg_attribute column;
	SortSupport order;
	Datum lower;
	Datum upper;
	char *lower_text;
	char *upper_text;
	Oid base_type;
	char category;
	int max_bytes;
	List *enum_labels;

	bool avoids_upper; /* the upper key must not be the result */
	int accepted;	   /* how many candidates were values of the type */
	int rejected;

	const char *candidate; /* for read_candidate() */
	Datum value;
	char *result;
} SeparatorSearch;

/* What takes the place of each digit and letter that a candidate hides. */
typedef struct Filler
{
	char digit;
	char lowercase;
	char uppercase;
	bool in_lower; /* it is put into the lower key, and not the upper */
} Filler;

/* Zeros lower most values, but raise a negative one. */
static const Filler fillers[] = {
	{'0', '0', '0', false},
	{'0', 'a', 'A', false},
	{'0', '0', '0', true},
	{'9', 'z', 'Z', true},
};

/* Passes the candidate through the input function of the column's type. */
static void
read_candidate(void *argument)
{
	SeparatorSearch *search = argument;
	Oid input;
	Oid parameter;

	getTypeInputInfo(search->column->atttypid, &input, &parameter);
	search->value = OidInputFunctionCall(input, pstrdup(search->candidate), parameter,
										 search->column->atttypmod);
}

/* Sets the search's result, and returns true, if the candidate separates the keys. */
static bool
try_candidate(SeparatorSearch *search, const char *candidate)
{
	int to_upper;

	CHECK_FOR_INTERRUPTS();
	if (search->rejected == MAX_REJECTIONS)
		return false;
	search->candidate = candidate;
	if (scope_try_optional(read_candidate, search) != NULL)
	{
		search->rejected++;
		return false;
	}
	search->accepted++;
	to_upper = ApplySortComparator(search->value, false, search->upper, false, search->order);
	if (to_upper > 0 || (to_upper == 0 && search->avoids_upper) ||
		ApplySortComparator(search->value, false, search->lower, false, search->order) <= 0)
		return false;
	search->result = sql_value_text(search->value, search->column->atttypid);
	return true;
}

static Datum
read_numeric(const char *text)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

static char *
print_numeric(Datum number)
{
	return DatumGetCString(
		DirectFunctionCall1(numeric_out, DirectFunctionCall1(numeric_trim_scale, number)));
}

/* Tries zero, and then the upper key rounded down to ever smaller powers of ten. */
static bool
try_round_numbers(SeparatorSearch *search)
{
	Datum upper = read_numeric(search->upper_text);
	const char *digits = print_numeric(upper);
	int whole_digits = (int) strcspn(digits, ".");
	int decimals = Max((int) strlen(digits) - whole_digits - 1, 0);

	if (try_candidate(search, "0"))
		return true;
	for (int power = whole_digits; power >= Max(-decimals, whole_digits - search->max_bytes);
		 power--)
	{
		Datum rounded = DirectFunctionCall2(numeric_trunc, upper, Int32GetDatum(-power));
		int accepted = search->accepted;

		if (DatumGetBool(DirectFunctionCall2(numeric_gt, rounded, upper)))
			rounded =
				DirectFunctionCall2(numeric_sub, rounded, read_numeric(psprintf("1e%d", power)));
		if (try_candidate(search, print_numeric(rounded)))
			return true;

		/* A domain may have a floor, so a rejection counts only if the number would have done. */
		if (search->accepted == accepted &&
			DatumGetBool(
				DirectFunctionCall2(numeric_gt, rounded, read_numeric(search->lower_text))))
			search->avoids_upper = true;
	}
	return false;
}

/*
 * Is the byte one that a filler replaces? In a date, an interval or an amount of money,
 * letters are only units.
 */
static bool
is_hidden(const SeparatorSearch *search, char byte)
{
	if (search->category == TYPCATEGORY_DATETIME || search->category == TYPCATEGORY_TIMESPAN ||
		search->category == TYPCATEGORY_NUMERIC)
		return isdigit((unsigned char) byte);
	return IS_HIGHBIT_SET(byte) || isalnum((unsigned char) byte);
}

/* Years, months and days count from one, so this turns each '2020-00-00' into '2020-01-01'. */
static void
mend_dates(char *text)
{
	for (char *date = text; *date != '\0'; date++)
	{
		if (strspn(date, DIGITS) != 4 || date[4] != '-' || strspn(date + 5, DIGITS) != 2 ||
			date[7] != '-' || strspn(date + 8, DIGITS) != 2)
			continue;
		if (strncmp(date, "0000", 4) == 0 && (date == text || !isdigit((unsigned char) date[-1])))
			date[3] = '1';
		if (strncmp(date + 5, "00", 2) == 0)
			date[6] = '1';
		if (strncmp(date + 8, "00", 2) == 0)
			date[9] = '1';
	}
}

/* Returns the EnumLabels of all the enums inside the type. */
static List *
read_enum_labels(Oid type)
{
	List *labels = NIL;
	ListCell *held;
	ListCell *row;

	foreach(held, key_types_within(type))
	{
		const char *lowest = NULL;

		if (!type_is_enum(lfirst_oid(held)))
			continue;
		foreach(row, catalog_rows(EnumRelationId, EnumTypIdSortOrderIndexId, Anum_pg_enum_enumtypid,
								  lfirst_oid(held), NULL))
		{
			EnumLabel *label = palloc(sizeof(EnumLabel));

			label->text = NameStr(((Form_pg_enum) GETSTRUCT((HeapTuple) lfirst(row)))->enumlabel);
			lowest = lowest != NULL ? lowest : label->text;
			label->lowest = lowest;
			labels = lappend(labels, label);
		}
	}
	return labels;
}

/* Returns the longest label that is in the text as whole words from "start" on, or NULL. */
static const EnumLabel *
enum_label_at(const SeparatorSearch *search, const char *text, int start, int end)
{
	const EnumLabel *found = NULL;
	int found_length = 0;
	ListCell *cell;

	if (start > 0 && is_hidden(search, text[start - 1]))
		return NULL;
	foreach(cell, search->enum_labels)
	{
		const EnumLabel *label = lfirst(cell);
		int length = (int) strlen(label->text);

		if (length > found_length && start + length <= end &&
			strncmp(text + start, label->text, length) == 0 &&
			!is_hidden(search, text[start + length]))
		{
			found = label;
			found_length = length;
		}
	}
	return found;
}

static char
filler_for(char byte, const Filler *filler)
{
	if (isdigit((unsigned char) byte))
		return filler->digit;
	return byte >= 'A' && byte <= 'Z' ? filler->uppercase : filler->lowercase;
}

/* Returns the text with the digits, letters and enum labels from "start" up to "end" replaced. */
static char *
fill(const SeparatorSearch *search, const char *text, int start, int end, const Filler *filler)
{
	StringInfoData filled;

	initStringInfo(&filled);
	for (int next = 0; next < end;)
	{
		const EnumLabel *label = enum_label_at(search, text, next, end);
		int length = label != NULL ? (int) strlen(label->text) : pg_mblen(text + next);

		if (next < start || (label == NULL && !is_hidden(search, text[next])))
			appendBinaryStringInfo(&filled, text + next, length);
		else if (label != NULL)
			appendStringInfoString(&filled, label->lowest);
		else
			appendStringInfoChar(&filled, filler_for(text[next], filler));
		next += length;
	}
	appendStringInfoString(&filled, text + end);
	mend_dates(filled.data);
	return filled.data;
}

static bool
ends_with(const char *text, const char *ending)
{
	return strlen(text) >= strlen(ending) &&
		   strcmp(text + strlen(text) - strlen(ending), ending) == 0;
}

/*
 * Tries a key's first bytes with a filler for the rest. A domain may insist on an
 * ending, such as '@example.com'. So while the type rejects the candidate, it keeps
 * ever more of the last words, as far as both keys have them.
 */
static bool
try_filled(SeparatorSearch *search, int kept, const Filler *filler)
{
	const char *text = filler->in_lower ? search->lower_text : search->upper_text;
	const char *other = filler->in_lower ? search->upper_text : search->lower_text;
	const char *comma = strchr(text, ',');
	int accepted = search->accepted;
	int length;

	/* A range that is told apart by its start needs no end. */
	if (type_is_range(search->base_type) && comma != NULL && kept <= comma - text)
		text = psprintf("%.*s,)", (int) (comma - text), text);
	length = (int) strlen(text);
	if (length > search->max_bytes || kept > length)
		return false;
	kept = pg_mbcliplen(text, length, kept);
	for (int end = length;
		 end >= kept && search->accepted == accepted && ends_with(other, text + end); end--)
	{
		char *candidate;

		if (end < length && is_hidden(search, text[end]))
			continue;
		candidate = fill(search, text, kept, end, filler);

		/* The words that are kept must not add up to the whole key. */
		if (end < length && strcmp(candidate, text) == 0)
			break;
		if (try_candidate(search, candidate))
			return true;
	}
	return false;
}

/* Tries the candidates that show this many bytes of a key's text. */
static bool
try_showing(SeparatorSearch *search, int kept)
{
	int accepted = search->accepted;

	if (search->category == TYPCATEGORY_STRING || search->base_type == BYTEAOID ||
		search->base_type == VARBITOID)
	{
		char *prefix = pnstrdup(search->upper_text, kept);

		if (search->base_type == BYTEAOID && kept % 2 == 1)
			prefix = psprintf("%s0", prefix);
		if (try_candidate(search, prefix))
			return true;

		/* A filler shows the key's length and shape, and so is for types that need them. */
		if (search->accepted > accepted)
			return false;
	}
	for (size_t i = 0; i < lengthof(fillers); i++)
	{
		if (try_filled(search, kept, &fillers[i]))
			return true;
	}

	/* The keys differ in what has been shown, so what follows is not needed to tell them apart. */
	search->avoids_upper = true;
	return false;
}

/* Returns the length of the keys' common prefix, in whole characters. */
static int
common_bytes(const SeparatorSearch *search)
{
	int common = 0;

	while (search->upper_text[common] != '\0' &&
		   search->upper_text[common] == search->lower_text[common])
		common++;
	return pg_mbcliplen(search->upper_text, (int) strlen(search->upper_text), common);
}

/* Shows ever more of the upper key, from the first character in which the keys differ. */
static bool
try_abbreviations(SeparatorSearch *search)
{
	const char *text = search->upper_text;
	int length = (int) strlen(text);

	for (int kept = common_bytes(search); kept < length;)
	{
		kept += pg_mblen(text + kept);
		if (kept == length || kept > search->max_bytes)
			break;
		if (try_showing(search, kept))
			return true;
	}
	return false;
}

/* An expression walker, which looks for the upper key among the constants. */
static bool
names_value(Node *node, void *argument)
{
	const SeparatorSearch *search = argument;
	const Const *constant = (const Const *) node;
	ArrayIterator elements;
	Datum element;
	bool isnull;

	if (node == NULL)
		return false;
	if (!IsA(node, Const))
		return expression_tree_walker(node, names_value, argument);
	if (constant->constisnull)
		return false;
	if (!type_is_array(constant->consttype))
		return strcmp(sql_value_text(constant->constvalue, constant->consttype),
					  search->upper_text) == 0;

	elements = array_create_iterator(DatumGetArrayTypeP(constant->constvalue), 0, NULL);
	while (array_iterate(elements, &element, &isnull))
	{
		if (!isnull && strcmp(sql_value_text(element, get_element_type(constant->consttype)),
							  search->upper_text) == 0)
			return true;
	}
	return false;
}

/* Is the upper key spelled out in a check of its domain, as in CHECK (VALUE IN ('a', 'b'))? */
static bool
is_named_by_domain(SeparatorSearch *search)
{
	DomainConstraintRef *domain = palloc(sizeof(DomainConstraintRef));
	ListCell *cell;

	InitDomainConstraintRef(search->column->atttypid, domain, CurrentMemoryContext, false);
	foreach(cell, domain->constraints)
	{
		if (names_value((Node *) lfirst_node(DomainConstraintState, cell)->check_expr, search))
			return true;
	}
	return false;
}

/* Is the upper key a value that the catalogs show, or that is no secret, such as infinity? */
static bool
is_public(const SeparatorSearch *search)
{
	if (search->category == TYPCATEGORY_BOOLEAN || search->category == TYPCATEGORY_ENUM)
		return true;
	if (search->category == TYPCATEGORY_NUMERIC || search->category == TYPCATEGORY_DATETIME)
		return strpbrk(search->upper_text, DIGITS) == NULL;
	return false;
}

static bool
is_decimal(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == OIDOID ||
		   type == NUMERICOID || type == FLOAT4OID || type == FLOAT8OID;
}

/*
 * Finds a value of the column such that lower < value <= upper, and sets "separator" to
 * its text. The lower key must sort before the upper one.
 */
SeparatorResult
separator_find(Form_pg_attribute column, SortSupport order, Datum lower, Datum upper, int max_bytes,
			   char **separator)
{
	SeparatorSearch search = {.column = column,
							  .order = order,
							  .lower = lower,
							  .upper = upper,
							  .lower_text = sql_value_text(lower, column->atttypid),
							  .upper_text = sql_value_text(upper, column->atttypid),
							  .base_type = getBaseType(column->atttypid),
							  .max_bytes = max_bytes,
							  .enum_labels = read_enum_labels(column->atttypid)};
	bool preferred;
	bool found;

	get_type_category_preferred(search.base_type, &search.category, &preferred);
	if (is_public(&search))
		found = try_candidate(&search, search.upper_text);
	else
		found =
			is_decimal(search.base_type) ? try_round_numbers(&search) : try_abbreviations(&search);
	if (!found && (int) strlen(search.upper_text) > max_bytes)
		return SEPARATOR_TOO_LONG;

	/* The whole key will do if it is needed to tell the rows apart, and not just to be accepted. */
	if (!found && (!search.avoids_upper || is_named_by_domain(&search)))
	{
		search.avoids_upper = false;
		search.rejected = 0;
		found = try_candidate(&search, search.upper_text);
	}
	if (!found)
		return SEPARATOR_ONLY_THE_KEY;
	*separator = search.result;
	return (int) strlen(search.result) <= max_bytes ? SEPARATOR_FOUND : SEPARATOR_TOO_LONG;
}
