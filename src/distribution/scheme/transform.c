/*
 * transform.c
 *	  The range of values that share a partition under year(), month(), day(),
 *	  hour() or truncate(). These are Iceberg's transforms: they round down,
 *	  and times with a zone are taken in UTC.
 *
 * Call under scope_enter_portable.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/pg_locale.h"

#include "compat.h"
#include "distribution/scheme/transform.h"
#include "util/sql.h"

#define MAX_CODE_POINT 0x10ffff

static bool
is_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

/* Does the transform apply to the type, in this database's encoding? */
bool
transform_accepts(Transform transform, Oid base_type)
{
	if (transform == TRANSFORM_IDENTITY)
		return true;
	if (transform != TRANSFORM_TRUNCATE)
		return base_type == TIMESTAMPOID || base_type == TIMESTAMPTZOID ||
			   (base_type == DATEOID && transform != TRANSFORM_HOUR);
	if (is_text(base_type))
		return GetDatabaseEncoding() == PG_UTF8 || pg_database_encoding_max_length() == 1;
	return base_type == INT2OID || base_type == INT4OID || base_type == INT8OID ||
		   base_type == NUMERICOID || base_type == BYTEAOID;
}

/*
 * Must the key be compared in byte order, rather than by its column's collation?
 * Strings with one prefix are a range only in byte order.
 */
bool
transform_needs_byte_order(const Level *level)
{
	return level->key->transform == TRANSFORM_TRUNCATE && is_text(level->base_type) &&
		   !compat_collation_is_c(level->collation);
}

/* Can strings that are equal under the column's collation lie in different partitions? */
bool
transform_needs_c_collation(const Level *level)
{
	return transform_needs_byte_order(level) && !get_collation_isdeterministic(level->collation);
}

/* Returns the text of an hour on a Julian day, or NULL if the type does not reach it. */
static char *
time_bound(Oid type, int64 day, int hour)
{
	int64 days = day - POSTGRES_EPOCH_JDATE;

	if (day < DATETIME_MIN_JULIAN ||
		day >= (type == DATEOID ? DATE_END_JULIAN : TIMESTAMP_END_JULIAN))
		return NULL;
	if (type == DATEOID)
		return sql_value_text(DateADTGetDatum((DateADT) days), type);
	return sql_value_text(TimestampGetDatum(days * USECS_PER_DAY + hour * USECS_PER_HOUR), type);
}

static bool
time_range(const Level *level, Datum value, ValueRange *range)
{
	Oid type = level->base_type;
	int hour = 0;
	int julian;
	int year;
	int month;
	int day;

	if (type == DATEOID ? DATE_NOT_FINITE(DatumGetDateADT(value))
						: TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)))
		return false;
	if (type == DATEOID)
		julian = DatumGetDateADT(value) + POSTGRES_EPOCH_JDATE;
	else
	{
		int64 time = DatumGetTimestamp(value) % USECS_PER_DAY;

		julian =
			(int) (DatumGetTimestamp(value) / USECS_PER_DAY) + POSTGRES_EPOCH_JDATE - (time < 0);
		hour = (int) ((time < 0 ? time + USECS_PER_DAY : time) / USECS_PER_HOUR);
	}
	j2date(julian, &year, &month, &day);

	if (level->key->transform == TRANSFORM_YEAR)
		*range = (ValueRange){time_bound(type, date2j(year, 1, 1), 0),
							  time_bound(type, date2j(year + 1, 1, 1), 0)};
	else if (level->key->transform == TRANSFORM_MONTH)
		*range = (ValueRange){
			time_bound(type, date2j(year, month, 1), 0),
			time_bound(type, date2j(year + month / MONTHS_PER_YEAR, month % MONTHS_PER_YEAR + 1, 1),
					   0)};
	else if (level->key->transform == TRANSFORM_DAY)
		*range = (ValueRange){time_bound(type, julian, 0), time_bound(type, (int64) julian + 1, 0)};
	else
		*range = (ValueRange){time_bound(type, julian, hour),
							  time_bound(type, (int64) julian + (hour + 1) / HOURS_PER_DAY,
										 (hour + 1) % HOURS_PER_DAY)};
	return true;
}

static void
integer_range(int64 value, int64 width, int64 minimum, int64 maximum, ValueRange *range)
{
	int64 excess = (value % width + width) % width;
	int64 bound;

	*range = (ValueRange){NULL, NULL};
	if (!pg_sub_s64_overflow(value, excess, &bound) && bound >= minimum)
		range->lower = psprintf(INT64_FORMAT, bound);
	if (!pg_add_s64_overflow(value, width - excess, &bound) && bound <= maximum)
		range->upper = psprintf(INT64_FORMAT, bound);
}

static Datum
numeric_from(const char *text)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

/*
 * Returns the scale in a typmod. A numeric's typmod holds the precision above a signed
 * scale of eleven bits.
 */
static int
numeric_scale_of(int32 typmod)
{
	int scale = typmod >= VARHDRSZ ? (typmod - VARHDRSZ) % 2048 : 0;

	return scale >= 1024 ? scale - 2048 : scale;
}

/* Returns the text of a bound, or NULL if it has more digits than the column. */
static char *
numeric_bound(Datum bound, int32 typmod)
{
	int precision = ((typmod - VARHDRSZ) >> 16) & 0xffff;
	int scale = numeric_scale_of(typmod);

	if (typmod >= VARHDRSZ &&
		DatumGetBool(DirectFunctionCall2(numeric_ge, DirectFunctionCall1(numeric_abs, bound),
										 numeric_from(psprintf("1e%d", precision - scale)))))
		return NULL;
	return sql_value_text(bound, NUMERICOID);
}

/*
 * Finds the range of truncate() for a numeric. The width counts units of the column's
 * last decimal place.
 */
static bool
numeric_range(const Level *level, Datum value, ValueRange *range)
{
	int scale = numeric_scale_of(level->typmod);
	Datum width = numeric_from(psprintf("%de%d", level->key->width, -scale));
	Datum excess;
	Datum lower;

	if (numeric_is_nan(DatumGetNumeric(value)) || numeric_is_inf(DatumGetNumeric(value)) ||
		DatumGetBool(DirectFunctionCall2(numeric_ge, DirectFunctionCall1(numeric_abs, value),
										 numeric_from(psprintf("1e%d", MAX_BOUND_LENGTH)))))
		return false;
	excess = DirectFunctionCall2(numeric_mod, value, width);
	excess =
		DirectFunctionCall2(numeric_mod, DirectFunctionCall2(numeric_add, excess, width), width);
	lower = DirectFunctionCall2(numeric_round, DirectFunctionCall2(numeric_sub, value, excess),
								Int32GetDatum(scale));
	range->lower = numeric_bound(lower, level->typmod);
	range->upper = numeric_bound(DirectFunctionCall2(numeric_add, lower, width), level->typmod);
	return true;
}

/*
 * Turns the bytes into the least string above all that begin with them. Returns its
 * length, or -1 if there is none.
 */
static int
next_prefix(unsigned char *bytes, int length, bool utf8)
{
	while (length > 0)
	{
		int start = length - 1;
		pg_wchar last;

		while (utf8 && start > 0 && (bytes[start] & 0xc0) == 0x80)
			start--;
		last = utf8 ? utf8_to_unicode(bytes + start) : bytes[start];
		if (!utf8 && last < 0xff)
		{
			bytes[start]++;
			return length;
		}
		if (utf8 && last < MAX_CODE_POINT)
		{
			unicode_to_utf8(last == 0xd7ff ? 0xe000 : last + 1, bytes + start);
			return start + pg_utf_mblen(bytes + start);
		}
		length = start;
	}
	return -1;
}

static char *
string_bound(const unsigned char *bytes, int length, Oid type)
{
	if (length < 0)
		return NULL;
	return sql_value_text(PointerGetDatum(cstring_to_text_with_len((const char *) bytes, length)),
						  type);
}

/*
 * Finds the range of truncate() for text or bytea. A string shorter than the width has
 * a partition to itself.
 */
static void
string_range(const Level *level, Datum value, ValueRange *range)
{
	bool utf8 = is_text(level->base_type) && GetDatabaseEncoding() == PG_UTF8;
	const struct varlena *string = PG_DETOAST_DATUM_PACKED(value);
	const char *data = VARDATA_ANY(string);
	int size = (int) VARSIZE_ANY_EXHDR(string);
	int width = level->key->width;
	int length = utf8 ? pg_mbcharcliplen(data, size, width) : Min(size, width);
	unsigned char *bytes = palloc0(length + MAX_MULTIBYTE_CHAR_LEN);

	if (level->base_type == VARCHAROID && level->typmod >= VARHDRSZ)
		width = Min(width, level->typmod - VARHDRSZ);
	memcpy(bytes, data, length);
	range->lower = string_bound(bytes, length, level->base_type);
	if ((utf8 ? pg_mbstrlen_with_len(data, length) : length) < width)
		bytes[length++] = is_text(level->base_type) ? 1 : 0;
	else
		length = next_prefix(bytes, length, utf8);
	range->upper = string_bound(bytes, length, level->base_type);
}

/*
 * Finds the range of values that share a partition with this one. Returns false for a
 * value that no partition can hold: an infinity, NaN or a vast number.
 */
bool
transform_range(const Level *level, Datum value, ValueRange *range)
{
	int width = level->key->width;

	/* Users can write a stored definition. */
	if (!transform_accepts(level->key->transform, level->base_type))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("the table's definition applies %s to column \"%s\" of type %s",
					   definition_transform_name(level->key->transform), level->key->column,
					   format_type_be(level->type)));
	if (level->key->transform != TRANSFORM_TRUNCATE)
		return time_range(level, value, range);
	if (level->base_type == NUMERICOID)
		return numeric_range(level, value, range);

	if (level->base_type == INT2OID)
		integer_range(DatumGetInt16(value), width, PG_INT16_MIN, PG_INT16_MAX, range);
	else if (level->base_type == INT4OID)
		integer_range(DatumGetInt32(value), width, PG_INT32_MIN, PG_INT32_MAX, range);
	else if (level->base_type == INT8OID)
		integer_range(DatumGetInt64(value), width, PG_INT64_MIN, PG_INT64_MAX, range);
	else
		string_range(level, value, range);
	return true;
}
