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

typedef struct DeltaPool
{
	QueryEnvironment *environment;
	List *members;
	MemoryContext context;
} DeltaPool;

/* Rows that a query can read by name, as an ephemeral named relation. */
typedef struct NamedRows
{
	char *name;
	TupleDesc type;
	Tuplestorestate *rows;
} NamedRows;

/* The last column of a delta is a weight: the copies inserted, or if negative, deleted. */
typedef NamedRows Delta;

extern DeltaPool *delta_pool_begin(void);
extern void delta_pool_end(DeltaPool *pool);

extern NamedRows *delta_create_rows(DeltaPool *pool, TupleDesc type);
extern void delta_add_row(TupleTableSlot *row, void *named);
extern RangeTblEntry *delta_rte(const NamedRows *named);
extern Query *delta_query(const NamedRows *named);

extern TupleDesc delta_type_with(TupleDesc row_type, const char *name, Oid last_type);
extern Delta *delta_create(DeltaPool *pool, TupleDesc row_type);
extern void delta_add_weighted(Delta *delta, TupleTableSlot *row, int64 weight);
extern Delta *delta_consolidate(DeltaPool *pool, TupleDesc row_type, TupleBytesSort *sort);

#endif
