/*
 * iceberg_hash.c
 *	  Iceberg's bucket transform: MurmurHash3 of the value's bytes as Iceberg
 *	  lays them out, without the sign bit, modulo the number of buckets.
 *
 * The operator classes return that hash less the constant that PostgreSQL adds
 * (see direct_hash.c), so hash partition k is Iceberg's bucket k. Pruning calls
 * them with any value, so one that Iceberg lacks, such as an infinite date,
 * raises no error there: it goes to bucket 0, with the nulls.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "common/int.h"
#include "mb/pg_wchar.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "compat.h"
#include "distribution/scheme/iceberg_hash.h"
#include "util/sql.h"

#define NO_HASH (-1)
#define EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)
#define DECIMAL_BYTES 16

static uint32
murmur3_scramble(const uint8 *bytes, size_t length)
{
	uint32 word = 0;

	while (length-- > 0)
		word = word << 8 | bytes[length];
	return pg_rotate_left32(word * 0xcc9e2d51, 15) * 0x1b873593;
}

/*
 * Computes MurmurHash3, in the x86 32-bit variant with seed 0, and clears the sign bit.
 * PostgreSQL has the last step.
 */
static int32
murmur3(const void *data, size_t length)
{
	const uint8 *bytes = data;
	size_t whole = length - length % 4;
	uint32 hash = 0;

	for (size_t i = 0; i < whole; i += 4)
		hash = pg_rotate_left32(hash ^ murmur3_scramble(bytes + i, 4), 13) * 5 + 0xe6546b64;
	hash ^= murmur3_scramble(bytes + whole, length - whole);
	return (int32) (murmurhash32(hash ^ (uint32) length) & PG_INT32_MAX);
}

static int32
of_long(int64 value)
{
	uint8 bytes[sizeof(int64)];

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8) ((uint64) value >> (i * BITS_PER_BYTE));
	return murmur3(bytes, sizeof(bytes));
}

static int32
of_date(DateADT date)
{
	return DATE_NOT_FINITE(date) ? NO_HASH : of_long((int64) date + EPOCH_DAYS);
}

static int32
of_timestamp(Timestamp time)
{
	if (TIMESTAMP_NOT_FINITE(time) || pg_add_s64_overflow(time, EPOCH_DAYS * USECS_PER_DAY, &time))
		return NO_HASH;
	return of_long(time);
}

static int32
of_binary(const bytea *value)
{
	return murmur3(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value));
}

static int32
of_string(const text *value)
{
	const char *converted;

	if (GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII)
		return of_binary(value);
	converted = pg_server_to_any(text_to_cstring(value), (int) VARSIZE_ANY_EXHDR(value), PG_UTF8);
	return murmur3(converted, strlen(converted));
}

/* Hashes all the digits that the value shows, as one integer in the shortest two's complement. */
static int32
of_decimal(Datum value)
{
	const char *digits = DatumGetCString(DirectFunctionCall1(numeric_out, value));
	int sign = digits[0] == '-' ? -1 : 1;
	uint8 bytes[DECIMAL_BYTES] = {0};
	int significant = 0;
	int start = 0;

	for (const char *c = digits + (sign < 0); *c != '\0'; c++)
	{
		int carry = sign * (*c - '0');

		if (*c == '.' || (*c == '0' && significant == 0))
			continue;
		if (!isdigit((unsigned char) *c) || ++significant > MAX_DECIMAL_DIGITS)
			return NO_HASH;
		for (int i = DECIMAL_BYTES - 1; i >= 0; i--)
		{
			carry += bytes[i] * 10;
			bytes[i] = (uint8) carry;
			carry = (carry - bytes[i]) / 256;
		}
	}
	while (start < DECIMAL_BYTES - 1 && bytes[start] == (bytes[start + 1] < 0x80 ? 0x00 : 0xff))
		start++;
	return murmur3(bytes + start, DECIMAL_BYTES - start);
}

/* Returns Iceberg's hash of a value, or NO_HASH if Iceberg has no such value. */
static int32
of_value(Datum value, Oid type)
{
	switch (type)
	{
		case INT2OID:
			return of_long(DatumGetInt16(value));
		case INT4OID:
			return of_long(DatumGetInt32(value));
		case INT8OID:
		case TIMEOID:
			return of_long(DatumGetInt64(value));
		case NUMERICOID:
			return of_decimal(value);
		case DATEOID:
			return of_date(DatumGetDateADT(value));
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return of_timestamp(DatumGetTimestamp(value));
		case TEXTOID:
		case VARCHAROID:
			return of_string(DatumGetTextPP(value));
		case UUIDOID:
			return murmur3(DatumGetUUIDP(value)->data, UUID_LEN);
		case BYTEAOID:
			return of_binary(DatumGetByteaPP(value));
		default:
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("Iceberg has no buckets for type %s", format_type_be(type)));
	}
}

/* Returns the typmod of numeric(precision, scale). */
int32
iceberg_hash_decimal_typmod(int precision, int scale)
{
	return (precision << 16 | scale) + VARHDRSZ;
}

/* Reads the typmod of a numeric. Returns false if no Iceberg decimal is like it. */
bool
iceberg_hash_decimal_digits(int32 typmod, int *precision, int *scale)
{
	if (typmod < VARHDRSZ)
		return false;
	*precision = (typmod - VARHDRSZ) >> 16;
	*scale = (typmod - VARHDRSZ) & 0xffff; /* large, if it is negative */
	return *precision <= MAX_DECIMAL_DIGITS && *scale <= MAX_DECIMAL_DIGITS;
}

/*
 * Returns the type's part of its operator class's name, or NULL if Iceberg has no
 * buckets for it.
 */
static const char *
class_name(Oid type, int32 typmod)
{
	static const struct
	{
		Oid type;
		const char *name;
	} classes[] = {
		{INT2OID, "int2"},
		{INT4OID, "int4"},
		{INT8OID, "int8"},
		{DATEOID, "date"},
		{TIMEOID, "time"},
		{TEXTOID, "text"},
		{VARCHAROID, "text"},
		{UUIDOID, "uuid"},
		{BYTEAOID, "bytea"},
		{TIMESTAMPOID, "timestamp"},
		{TIMESTAMPTZOID, "timestamptz"},
	};
	int precision;
	int scale;

	type = getBaseTypeAndTypmod(type, &typmod);
	if (type == NUMERICOID && iceberg_hash_decimal_digits(typmod, &precision, &scale))
		return psprintf("numeric_%d", scale);
	for (size_t i = 0; i < lengthof(classes); i++)
	{
		if (classes[i].type == type)
			return classes[i].name;
	}
	return NULL;
}

/*
 * Returns the qualified name of the operator class for a bucket key. Raises an error if
 * the column cannot have Iceberg's buckets.
 */
char *
iceberg_hash_operator_class(Oid table, const Key *key)
{
	const char *name;
	Oid type;
	int32 typmod;
	Oid collation;
	bool ambiguous;

	get_atttypetypmodcoll(table, get_attnum(table, key->column), &type, &typmod, &collation);
	name = class_name(type, typmod);
	ambiguous = OidIsValid(collation) && !get_collation_isdeterministic(collation);
	if (name == NULL || ambiguous)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" of type %s cannot have Iceberg's buckets", key->column,
				   format_type_with_typemod(type, typmod)),
			ambiguous
				? errdetail("Under its collation, equal strings can have different bytes.")
				: errdetail(
					  "They are for integers, numeric(p, s) with both from 0 to %d, date, time, timestamps, text, varchar, uuid and bytea.",
					  MAX_DECIMAL_DIGITS),
			sql_cursor(key->location));
	return psprintf("distbucket.iceberg_%s_ops", name);
}

/* What a function of this file has found out about its first argument. */
typedef struct IcebergHashArgument
{
	Oid type;
	int scale;
} IcebergHashArgument;

static IcebergHashArgument *
remember_argument(FmgrInfo *function, Oid type)
{
	IcebergHashArgument *argument =
		MemoryContextAllocZero(function->fn_mcxt, sizeof(IcebergHashArgument));

	argument->type = getBaseType(type);
	function->fn_extra = argument;
	return argument;
}

PG_FUNCTION_INFO_V1(distbucket_iceberg_hash);

/*
 * The support function of all the operator classes. 14.2 and 14.20 must hash as
 * the column holds them, and a support function is told nothing of the column.
 * So each scale has a class of its own, whose function's name ends in the scale.
 */
Datum
distbucket_iceberg_hash(PG_FUNCTION_ARGS)
{
	IcebergHashArgument *argument = fcinfo->flinfo->fn_extra;
	Datum value = PG_GETARG_DATUM(0);
	int32 hash;

	if (argument == NULL)
	{
		const char *suffix = strrchr(get_func_name(fcinfo->flinfo->fn_oid), '_');
		Oid *types;
		int count;

		get_func_signature(fcinfo->flinfo->fn_oid, &types, &count);
		argument = remember_argument(fcinfo->flinfo, types[0]);
		argument->scale = suffix != NULL ? (int) strtol(suffix + 1, NULL, 10) : 0;
	}
	if (argument->type == NUMERICOID)
		value = DirectFunctionCall2(numeric_trunc, value, Int32GetDatum(argument->scale));
	hash = of_value(value, argument->type);
	PG_RETURN_UINT64((uint64) (hash == NO_HASH ? 0 : hash) - hash_combine64(0, 0));
}

PG_FUNCTION_INFO_V1(distbucket_iceberg_bucket);

/*
 * Returns Iceberg's bucket number for a value. A numeric is taken at its own scale,
 * which for a column's value is the column's.
 */
Datum
distbucket_iceberg_bucket(PG_FUNCTION_ARGS)
{
	const IcebergHashArgument *argument = fcinfo->flinfo->fn_extra;
	int32 buckets = PG_GETARG_INT32(1);
	int32 hash;

	if (buckets < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the number of buckets must be at least 1"));
	if (argument == NULL)
		argument = remember_argument(fcinfo->flinfo, get_fn_expr_argtype(fcinfo->flinfo, 0));
	hash = of_value(PG_GETARG_DATUM(0), argument->type);
	if (hash == NO_HASH)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("Iceberg has no bucket for this value of type %s",
					   format_type_be(argument->type)),
				errdetail("The value is infinite, NaN, or outside the range of Iceberg's type."));
	PG_RETURN_INT32(hash % buckets);
}
