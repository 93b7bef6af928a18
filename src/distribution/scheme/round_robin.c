/*
 * round_robin.c
 *	  Send each row to the next bucket in turn, with no hidden column.
 *
 * The table is partitioned BY LIST (next_bucket(each_row(), count, counter))
 * with our own operator class. PostgreSQL routes a row with the class's
 * comparison function, but checks a partition's constraint with its "=". Ours
 * is always true, so any row may stay in any bucket.
 *
 * Both evaluate the key, and only routing may take a turn. So next_bucket only
 * notes the counter and returns UNDRAWN, and the comparison function draws the
 * number when it first meets that. each_row() is there to keep the key from
 * being folded to a constant, which never happens to a function of a record.
 *
 * Counters are in shared memory, so that sessions which each insert one row
 * still take turns. Losing one costs no more than a random restart.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "replication/logicalworker.h"
#include "utils/memutils.h"

#include "distribution/scheme/round_robin.h"
#include "util/shared.h"

#define COUNTERS 16384
#define MAX_PROBES 16
#define UNDRAWN (-1)

/* Each holds its tag in the high half, and the next bucket in the low half. 0 is free. */
static pg_atomic_uint64 *counters;

static struct
{
	uint32 tag;
	int32 buckets;
	int32 bucket;
} turn = {0, 1, 0};

static Size
memory_size(void)
{
	return COUNTERS * sizeof(pg_atomic_uint64);
}

static void
initialize_memory(void *memory)
{
	counters = memory;
	for (int i = 0; i < COUNTERS; i++)
		pg_atomic_init_u64(&counters[i], 0);
}

void
round_robin_request_memory(void)
{
	static SharedArea area = {"distbucket round robin", memory_size, initialize_memory, NULL};

	shared_request(&area);
}

/* Returns the counter with this tag, or else a free one, or else a random one to take over. */
static pg_atomic_uint64 *
find_counter(uint32 tag)
{
	uint32 home = tag >> 1;

	if (counters == NULL)
		initialize_memory(MemoryContextAlloc(TopMemoryContext, memory_size()));
	for (uint32 probe = 0; probe < MAX_PROBES; probe++)
	{
		pg_atomic_uint64 *counter = &counters[(home + probe) % COUNTERS];
		uint64 value = pg_atomic_read_u64(counter);

		if (value == 0 || value >> 32 == tag)
			return counter;
	}
	return &counters[(home + pg_prng_uint32(&pg_global_prng_state) % MAX_PROBES) % COUNTERS];
}

/* Advances a counter, and returns the bucket whose turn it is. */
static int32
draw(uint32 tag, uint32 buckets)
{
	pg_atomic_uint64 *counter = find_counter(tag);
	uint64 seen = pg_atomic_read_u64(counter);
	uint32 bucket;

	do
		bucket =
			(seen >> 32 == tag ? (uint32) seen : pg_prng_uint32(&pg_global_prng_state)) % buckets;
	while (!pg_atomic_compare_exchange_u64(counter, &seen, (uint64) tag << 32 | (bucket + 1)));
	return (int32) bucket;
}

/*
 * Raises an error if a logical replication worker is applying an UPDATE or DELETE.
 *
 * A subscriber routes the row of an UPDATE or DELETE to find its bucket, and skips the
 * change if the row is not there. Only the error context tells which change is being
 * applied; it has more lines inside a trigger.
 *
 * Such a subscription is refused now, but one can be left from version 0.1.
 */
static void
refuse_replicated_change(void)
{
	char *context = GetErrorContextStack();

	if (context != NULL && strchr(context, '\n') == NULL &&
		(strstr(context, "UPDATE") != NULL || strstr(context, "DELETE") != NULL))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot apply a replicated UPDATE or DELETE to a ROUND ROBIN table"),
				errhint("On the subscriber, use MODIFY DISTRIBUTION to give the table a key."));
}

PG_FUNCTION_INFO_V1(distbucket_each_row);
PG_FUNCTION_INFO_V1(distbucket_next_bucket);
PG_FUNCTION_INFO_V1(distbucket_round_robin_compare);
PG_FUNCTION_INFO_V1(distbucket_round_robin_equal);

Datum
distbucket_each_row(PG_FUNCTION_ARGS)
{
	PG_RETURN_NULL();
}

/* Notes which counter the current row is to draw from, and returns UNDRAWN. */
Datum
distbucket_next_bucket(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(1) || PG_ARGISNULL(2) || PG_GETARG_INT32(1) < 1)
		PG_RETURN_NULL();
	turn.buckets = PG_GETARG_INT32(1);
	turn.tag =
		murmurhash32(hash_combine(hash_combine(MyDatabaseId, turn.buckets), PG_GETARG_INT32(2))) |
		1;
	turn.bucket = UNDRAWN;
	PG_RETURN_INT32(UNDRAWN);
}

/* Returns the value, or for UNDRAWN the current row's bucket, which is drawn only once. */
static int32
drawn(int32 value)
{
	if (value != UNDRAWN)
		return value;
	if (turn.bucket != UNDRAWN)
		return turn.bucket;
	if (turn.buckets > 1 && IsLogicalWorker())
		refuse_replicated_change();
	turn.bucket = draw(turn.tag, turn.buckets);
	return turn.bucket;
}

Datum
distbucket_round_robin_compare(PG_FUNCTION_ARGS)
{
	int32 a = drawn(PG_GETARG_INT32(0));
	int32 b = drawn(PG_GETARG_INT32(1));

	PG_RETURN_INT32((a > b) - (a < b));
}

Datum
distbucket_round_robin_equal(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(true);
}
