/*
 * exact_power.c
 *	  The exact value of a float, or of its square, as a numeric.
 *
 * A finite float is an integer times a power of two, and so has a finite decimal expansion.
 * The cast to numeric keeps only 15 digits of it.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "fmgr.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

#include "compat.h"

/* The least float8 is 2 to this power. */
#define MIN_EXPONENT (DBL_MIN_EXP - DBL_MANT_DIG)

PG_FUNCTION_INFO_V1(distbucket_exact_power);

/* Returns 2 to the power. Each is computed once: all together take under a megabyte. */
static Numeric
power_of_two(int exponent)
{
	static Numeric powers[DBL_MAX_EXP - MIN_EXPONENT];
	Numeric *known = &powers[exponent - MIN_EXPONENT];
	Numeric power;

	Assert(exponent >= MIN_EXPONENT && exponent < DBL_MAX_EXP);
	if (*known != NULL)
		return *known;
	if (exponent == -1)
		power = int64_div_fast_to_numeric(5, 1);
	else if (exponent == 0 || exponent == 1)
		power = int64_to_numeric(exponent + 1);
	else
		power = numeric_mul_opt_error(power_of_two(exponent / 2),
									  power_of_two(exponent - exponent / 2), NULL);
	*known = memcpy(MemoryContextAlloc(TopMemoryContext, VARSIZE(power)), power, VARSIZE(power));
	return *known;
}

/* distbucket.exact_power(value float8, power int) is null for NaN and the infinities. */
Datum
distbucket_exact_power(PG_FUNCTION_ARGS)
{
	float8 value = PG_GETARG_FLOAT8(0);
	int32 power = PG_GETARG_INT32(1);
	int exponent;
	int64 mantissa;
	int zeros;
	Numeric exact;

	if (power != 1 && power != 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("power must be 1 or 2"));
	if (!isfinite(value))
		PG_RETURN_NULL();
	if (value == 0)
		PG_RETURN_NUMERIC(int64_to_numeric(0));

	mantissa = (int64) ldexp(frexp(value, &exponent), DBL_MANT_DIG);
	zeros = pg_rightmost_one_pos64((uint64) mantissa);
	exact = numeric_mul_opt_error(int64_to_numeric(mantissa / (INT64CONST(1) << zeros)),
								  power_of_two(exponent - DBL_MANT_DIG + zeros), NULL);
	PG_RETURN_NUMERIC(power == 1 ? exact : numeric_mul_opt_error(exact, exact, NULL));
}
