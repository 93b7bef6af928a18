/*
 * direct_hash.c
 *	  Hash functions that put a row in bucket "value mod n".
 *
 * For a one-column key, PostgreSQL adds a constant to the column's hash and
 * takes the remainder. These return the value less that constant. Pruning calls
 * them with any value, so they never raise; a constraint refuses negative keys.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "fmgr.h"

static Datum
direct_hash(int64 value)
{
	return UInt64GetDatum((uint64) value - hash_combine64(0, 0));
}

PG_FUNCTION_INFO_V1(distbucket_direct_hash_int2);
PG_FUNCTION_INFO_V1(distbucket_direct_hash_int4);
PG_FUNCTION_INFO_V1(distbucket_direct_hash_int8);

Datum
distbucket_direct_hash_int2(PG_FUNCTION_ARGS)
{
	return direct_hash(PG_GETARG_INT16(0));
}

Datum
distbucket_direct_hash_int4(PG_FUNCTION_ARGS)
{
	return direct_hash(PG_GETARG_INT32(0));
}

Datum
distbucket_direct_hash_int8(PG_FUNCTION_ARGS)
{
	return direct_hash(PG_GETARG_INT64(0));
}
