/*
 * store.h
 *	  The stored results of operators.
 */
#ifndef DISTBUCKET_STORE_H
#define DISTBUCKET_STORE_H

#include "incremental/batch.h"
#include "incremental/circuit.h"
#include "refresh/difference.h"

typedef struct StoreKey
{
	Form_pg_attribute column;
	struct TypeCacheEntry *type;
} StoreKey;

/* A change to some of a store's rows: fetch them, add their successors, and write. */
typedef struct StoreUpdate
{
	Difference *difference;
	Batch *fetched; /* if the caller sets it, it gets a copy of each fetched row */

	const Operator *op;
	StoreKey keys[CIRCUIT_MAX_KEYS];
	MemoryContext row_context;
	Relation relation;
	TupleTableSlot *slot;
	Relation index;
	struct IndexScanDescData *scan;
} StoreUpdate;

extern bool store_find_all(Circuit *circuit, Oid table);
extern void store_create_all(Circuit *circuit, Oid table);
extern void store_drop_all(Oid table);

extern StoreUpdate *store_begin(const Operator *op);
extern void store_fetch_all(StoreUpdate *update);
extern void store_fetch_key(StoreUpdate *update, TupleTableSlot *key);
extern Batch *store_write(StoreUpdate *update, BatchPool *pool);

#endif
