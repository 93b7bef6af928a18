/*
 * formatter.c
 *	  Name the partition for a time, by Java's date patterns: yyyy, MM, dd, HH,
 *	  mm, ss, and literals, in single quotes where they have letters.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "refresh/formatter.h"
#include "util/sql.h"

#define PREFIX "partition.fields."
#define SUFFIX ".date-formatter"
#define MAX_PATTERN_BYTES 255

/* The column that a property gives a formatter for, or NULL if it is another property. */
char *
formatter_column(const char *property)
{
	int length = (int) strlen(property) - (int) strlen(PREFIX) - (int) strlen(SUFFIX);

	if (length <= 0 || strncmp(property, PREFIX, strlen(PREFIX)) != 0 ||
		strcmp(property + strlen(PREFIX) + length, SUFFIX) != 0)
		return NULL;
	return pnstrdup(property + strlen(PREFIX), length);
}

static const char *
pattern_for(const TableDefinition *definition, const Key *key)
{
	DefElem *property =
		definition_find_option(definition->properties, psprintf(PREFIX "%s" SUFFIX, key->column));

	return property != NULL ? defGetString(property) : NULL;
}

static void
bad_pattern(const char *pattern, const char *fault, int location)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid date formatter \"%s\"", pattern), errdetail("%s", fault),
			errhint("Use yyyy, MM, dd, HH, mm and ss, and put other letters in single quotes."),
			sql_cursor(location));
}

/* Formats the time. "kept" gets the fields that the pattern has, and is otherwise untouched. */
static char *
format(const char *pattern, const struct pg_tm *time, struct pg_tm *kept, int location)
{
	const struct
	{
		const char *letters;
		int value;
		int *kept;
	} fields[] = {
		{"yyyy", time->tm_year, &kept->tm_year}, {"MM", time->tm_mon, &kept->tm_mon},
		{"dd", time->tm_mday, &kept->tm_mday},	 {"HH", time->tm_hour, &kept->tm_hour},
		{"mm", time->tm_min, &kept->tm_min},	 {"ss", time->tm_sec, &kept->tm_sec},
	};
	StringInfoData result;
	bool quoted = false;
	bool has_field = false;

	initStringInfo(&result);
	for (const char *c = pattern; *c != '\0';)
	{
		size_t run = 1;
		size_t i = 0;

		if (c[0] == '\'' && c[1] != '\'')
		{
			quoted = !quoted;
			c++;
			continue;
		}
		if (quoted || IS_HIGHBIT_SET(*c) ||
			(!isalpha((unsigned char) *c) && strchr("[]{}#", *c) == NULL))
		{
			appendStringInfoChar(&result, *c);
			c += *c == '\'' ? 2 : 1;
			continue;
		}

		while (c[run] == c[0])
			run++;
		while (i < lengthof(fields) &&
			   (fields[i].letters[0] != *c || strlen(fields[i].letters) != run))
			i++;
		if (i == lengthof(fields))
			bad_pattern(pattern, psprintf("\"%.*s\" is not a known field.", (int) run, c),
						location);
		appendStringInfo(&result, "%0*d", (int) run, fields[i].value);
		*fields[i].kept = fields[i].value;
		has_field = true;
		c += run;
	}
	if (quoted || !has_field)
		bad_pattern(pattern, quoted ? "A quote is never closed." : "It has no field.", location);
	return result.data;
}

void
formatter_check_pattern(const char *pattern, int location)
{
	struct pg_tm kept;

	if (strlen(pattern) > MAX_PATTERN_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a date formatter can have at most %d bytes", MAX_PATTERN_BYTES),
				sql_cursor(location));
	format(pattern, &(struct pg_tm){0}, &kept, location);
}

/* The columns that have a formatter, as Keys. */
List *
formatter_keys(const TableDefinition *definition)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, definition->partition_keys)
	{
		if (pattern_for(definition, lfirst(cell)) != NULL)
			keys = lappend(keys, lfirst(cell));
	}
	return keys;
}

bool
formatter_is_used(const TableDefinition *definition)
{
	return formatter_keys(definition) != NIL;
}

/* A second, a minute, an hour or a day: the label changes only at multiples of this. */
int64
formatter_step(const TableDefinition *definition)
{
	const struct pg_tm ones = {.tm_hour = 1, .tm_min = 1, .tm_sec = 1};
	struct pg_tm kept = {0};
	ListCell *cell;

	foreach(cell, formatter_keys(definition))
		format(pattern_for(definition, lfirst(cell)), &ones, &kept, -1);
	if (kept.tm_sec != 0 || kept.tm_min != 0)
		return kept.tm_sec != 0 ? USECS_PER_SEC : USECS_PER_MINUTE;
	return kept.tm_hour != 0 ? USECS_PER_HOUR : USECS_PER_DAY;
}

/* Gives only the keys that have a formatter. A date column gets the first day that fits. */
Label *
formatter_label(const Layout *layout, Timestamp local_time)
{
	Label *label = palloc0(sizeof(Label));
	struct pg_tm time;
	fsec_t fraction;

	if (timestamp2tm(local_time, NULL, &time, &fraction, NULL, NULL) != 0)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));
	for (int i = 0; i < layout->depth; i++)
	{
		const char *pattern = pattern_for(layout->definition, layout->levels[i].key);
		struct pg_tm kept = {.tm_year = time.tm_year, .tm_mon = 1, .tm_mday = 1};
		Oid type = layout->levels[i].base_type;
		char *text;

		if (pattern == NULL)
			continue;
		text = format(pattern, &time, &kept, -1);
		label->given[i] = true;
		if (type == DATEOID)
			label->values[i] = DateADTGetDatum(date2j(kept.tm_year, kept.tm_mon, kept.tm_mday) -
											   POSTGRES_EPOCH_JDATE);
		else if (type == TEXTOID || type == VARCHAROID || type == BPCHAROID)
			label->values[i] = CStringGetTextDatum(text);
		else
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("a date formatter needs a text or date column, but \"%s\" is of type %s",
						   layout->levels[i].key->column, format_type_be(type)));
	}
	return label;
}
