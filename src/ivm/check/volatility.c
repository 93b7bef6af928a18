/*
 * volatility.c
 *	  Tell by its label and its name whether a function gives each refresh the same result.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "ivm/check/volatility.h"

/*
 * Built-in functions with these prefixes are STABLE only for the sake of settings
 * that every refresh pins, such as TimeZone, or of a type's output function.
 */
static const char *const pinned_functions[] = {
	"anytextcat",
	"array_to_json",
	"array_to_string",
	"cash_",
	"concat",
	"date",
	"enum_cmp",
	"extract",
	"format",
	"generate_series",
	"in_range",
	"interval_",
	"json",
	"make_timestamptz",
	"money",
	"numeric",
	"overlaps",
	"phraseto_tsquery",
	"plainto_tsquery",
	"quote_",
	"row_to_json",
	"textanycat",
	"time",
	"to_char",
	"to_date",
	"to_json",
	"to_number",
	"to_timestamp",
	"to_tsquery",
	"to_tsvector",
	"ts_headline",
	"ts_match_",
	"websearch_to_tsquery",
	"xml",
};

/* These have such a prefix, but look at the clock or the catalogs. */
static bool
is_exception(Oid function)
{
	return function == F_FORMAT_TYPE || function == F_TIMETZ_TIME ||
		   function == F_TIMEZONE_TEXT_TIMETZ;
}

/* These are marked IMMUTABLE, but look at the catalogs or the timeline. */
static bool
is_mislabeled(Oid function)
{
	return function == F_PG_PARTITION_ROOT || function == F_PG_WALFILE_NAME ||
		   function == F_PG_WALFILE_NAME_OFFSET;
}

static bool
converts_text(const char *name)
{
	const char *suffix = strrchr(name, '_');

	return suffix != NULL && (strcmp(suffix, "_in") == 0 || strcmp(suffix, "_out") == 0);
}

bool
volatility_is_deterministic(Oid function)
{
	char *name;

	if (func_volatile(function) != PROVOLATILE_STABLE)
		return func_volatile(function) == PROVOLATILE_IMMUTABLE && !is_mislabeled(function);
	if (function >= FirstNormalObjectId || is_exception(function))
		return false;
	name = get_func_name(function);
	for (size_t i = 0; i < lengthof(pinned_functions); i++)
	{
		if (strncmp(name, pinned_functions[i], strlen(pinned_functions[i])) == 0)
			return true;
	}
	return converts_text(name) || function == F_AGE_TIMESTAMPTZ_TIMESTAMPTZ;
}

/* For a function that is not deterministic. The caller puts a subject before it. */
char *
volatility_describe_call(Oid function)
{
	return psprintf("calls %s(), which is %s", get_func_name(function),
					func_volatile(function) == PROVOLATILE_VOLATILE ? "volatile" : "not immutable");
}
