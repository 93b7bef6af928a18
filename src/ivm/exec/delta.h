/*
 * delta.h
 *	  Rows that one step of a refresh leaves for the queries of another.
 */
#ifndef DISTBUCKET_DELTA_H
#define DISTBUCKET_DELTA_H

#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"
#include "utils/tuplestore.h"

#include "util/tuple_bytes.h"

typedef struct BatchPool
{
	QueryEnvironment *environment;
	List *batches;
	MemoryContext context;
} BatchPool;

/*
 * In a batch of changes, the last column is a weight: how many copies came, or if
 * negative, went.
 */
typedef struct Batch
{
	char *name;
	TupleDesc type;
	Tuplestorestate *rows;
} Batch;

extern BatchPool *batch_pool_begin(void);
extern void batch_pool_end(BatchPool *pool);

extern Batch *batch_create(BatchPool *pool, TupleDesc type);
extern void batch_add(TupleTableSlot *row, void *batch);
extern RangeTblEntry *batch_entry(const Batch *batch);
extern Query *batch_query(const Batch *batch);

extern TupleDesc batch_type_with(TupleDesc row_type, const char *name, Oid last_type);
extern Batch *batch_create_delta(BatchPool *pool, TupleDesc row_type);
extern void batch_add_with(Batch *batch, TupleTableSlot *row, Datum last);
extern Batch *batch_consolidate(BatchPool *pool, TupleDesc row_type, TupleBytesSort *images);

#endif
