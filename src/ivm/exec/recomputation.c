/*
 * recomputation.c
 *	  Compute an operator's rows anew for some keys, and write the difference to its store.
 *
 * IS NOT DISTINCT FROM can use no index and no hash table. So keys are sorted
 * into sets by which of their columns are null, and each set gets its own query.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "ivm/exec/recomputation.h"

typedef struct KeySet
{
	uint32 nulls; /* a bit for each key */
	NamedRows *keys;
} KeySet;

Recomputation
recomputation_begin(OperatorState *state)
{
	return (Recomputation){state, store_begin(state), NIL};
}

/* Schedules the key with which the row begins. The caller has fetched its stored rows. */
void
recomputation_schedule(Recomputation *work, TupleTableSlot *row)
{
	const Operator *op = work->state->op;
	DeltaPool *pool = work->state->parent->pool;
	MemoryContext caller;
	uint32 nulls = 0;
	Query *keys;
	KeySet *set;
	ListCell *cell;

	for (int i = 0; i < list_length(op->keys); i++)
		nulls |= (uint32) row->tts_isnull[i] << i;
	foreach(cell, work->sets)
	{
		if (((KeySet *) lfirst(cell))->nulls == nulls)
		{
			delta_add_row(row, ((KeySet *) lfirst(cell))->keys);
			return;
		}
	}

	keys = tree_select(NIL, circuit_key_expressions(op));
	caller = MemoryContextSwitchTo(pool->context);
	set = palloc(sizeof(KeySet));
	*set = (KeySet){nulls, delta_create_rows(pool, tree_row_type(keys->targetList))};
	work->sets = lappend(work->sets, set);
	MemoryContextSwitchTo(caller);
	delta_add_row(row, set->keys);
}

/* Returns the input, restricted to the rows that have one of the keys. */
static Query *
restrict_input(const Operator *op, Query *input, const KeySet *set)
{
	RangeTblRef *reference = makeNode(RangeTblRef);
	List *values;
	ListCell *cell;

	if (op->keys == NIL)
		return input;
	input = copyObject(input);
	input->rtable = lappend(input->rtable, delta_rte(set->keys));
	reference->rtindex = list_length(input->rtable);
	input->jointree->fromlist = lappend(input->jointree->fromlist, reference);
	values = tree_columns(reference->rtindex, set->keys->type, list_length(op->keys));

	foreach(cell, op->keys)
	{
		Expr *key = ((const OperatorKey *) lfirst(cell))->expression;
		Oid equality = lookup_type_cache(exprType((Node *) key), TYPECACHE_EQ_OPR)->eq_opr;

		tree_add_condition(input, set->nulls & (1U << foreach_current_index(cell))
									  ? tree_is_null(key)
									  : make_opclause(equality, BOOLOID, false, key,
													  list_nth(values, foreach_current_index(cell)),
													  InvalidOid, exprCollation((Node *) key)));
	}
	return input;
}

/* Recomputes the scheduled keys, writes the store, and sets the operator's delta. */
void
recomputation_end(Recomputation *work)
{
	const Operator *op = work->state->op;
	ListCell *set;
	ListCell *input;

	foreach(set, work->sets)
	{
		List *inputs = NIL;

		foreach(input, op->inputs)
			inputs = lappend(inputs, restrict_input(op, lfirst(input), lfirst(set)));
		circuit_state_run(work->state->parent, circuit_definition(op, inputs), difference_add_new,
						  work->update->difference);
	}
	work->state->delta = store_end(work->update);
}

static void
fetch_and_schedule_key(TupleTableSlot *key, void *work)
{
	store_fetch_key(((Recomputation *) work)->update, key);
	recomputation_schedule(work, key);
}

/* Recomputes the distinct keys that the query yields. Without keys, a row stands for all. */
void
recomputation_of_keys(OperatorState *state, const Query *keys)
{
	Recomputation work = recomputation_begin(state);

	circuit_state_run(state->parent, keys, fetch_and_schedule_key, &work);
	recomputation_end(&work);
}

/* Makes the store hold the operator's result, whatever it held before. */
void
recomputation_of_all(OperatorState *state)
{
	StoreUpdate *update = store_begin(state);

	store_fetch_all(update);
	circuit_state_run(state->parent, circuit_definition(state->op, state->op->inputs),
					  difference_add_new, update->difference);
	store_end(update);
}
