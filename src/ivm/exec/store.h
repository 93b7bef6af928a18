/*
 * store.h
 *	  The stored results of operators.
 */
#ifndef DISTBUCKET_STORE_H
#define DISTBUCKET_STORE_H

#include "ivm/exec/circuit_state.h"
#include "query/difference.h"

typedef struct StoreKey
{
	Form_pg_attribute column;
	struct TypeCacheEntry *type;
	bool has_equalimage;
} StoreKey;

/*
 * A change to some of a store's rows. Those that are fetched into the difference
 * are replaced by what is then added to it. Others can be replaced one by one.
 */
typedef struct StoreUpdate
{
	Difference *difference;

	const Operator *op;
	CircuitMode mode;
	const TableAsStore *table; /* if that is read in place of a store; or NULL */
	Delta *delta;			   /* with CIRCUIT_STEP */
	StoreKey keys[CIRCUIT_MAX_KEYS];
	MemoryContext row_context;
	Relation relation;
	struct ResultRelInfo *indexes;
	TupleTableSlot *slot;
	Relation index;
	struct IndexScanDescData *scan;
} StoreUpdate;

extern bool store_is_like_table(const Circuit *circuit);
extern bool store_find_all(CircuitState *state, Oid table);
extern void store_create_all(CircuitState *state, Oid table);
extern void store_drop_all(Oid table);

extern StoreUpdate *store_begin(const OperatorState *state);
extern void store_fetch_all(StoreUpdate *update);
extern void store_fetch_key(StoreUpdate *update, const TupleTableSlot *key);
extern TupleTableSlot *store_find(StoreUpdate *update, const TupleTableSlot *key);
extern TupleTableSlot *store_find_next(StoreUpdate *update, const TupleTableSlot *key);
extern void store_fetch_row(StoreUpdate *update, TupleTableSlot *stored);
extern void store_replace(StoreUpdate *update, TupleTableSlot *stored, TupleTableSlot *row);
extern Delta *store_end(StoreUpdate *update);

#endif
