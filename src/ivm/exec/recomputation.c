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
#include "rewrite/rewriteManip.h"
#include "utils/typcache.h"

#include "ivm/circuit/range_lookup.h"
#include "ivm/exec/recomputation.h"

typedef struct KeySet
{
	uint32 nulls;		  /* a bit for each key */
	const List *extremes; /* OrderedLookups, if only their columns are to be recomputed */
	NamedRows *keys;	  /* with those, they are whole rows */
} KeySet;

Recomputation
recomputation_begin(OperatorState *state)
{
	return (Recomputation){state, store_begin(state), NIL, NULL};
}

static void
add_to_set(Recomputation *work, TupleTableSlot *row, const List *extremes)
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
		if (((KeySet *) lfirst(cell))->nulls == nulls &&
			((KeySet *) lfirst(cell))->extremes == extremes)
		{
			delta_add_row(row, ((KeySet *) lfirst(cell))->keys);
			return;
		}
	}

	keys = tree_select(NIL, circuit_key_expressions(op));
	caller = MemoryContextSwitchTo(pool->context);
	set = palloc(sizeof(KeySet));
	*set = (KeySet){
		nulls, extremes,
		delta_create_rows(pool, extremes != NIL ? op->type : tree_row_type(keys->targetList))};
	work->sets = lappend(work->sets, set);
	MemoryContextSwitchTo(caller);
	delta_add_row(row, set->keys);
}

/* Schedules the key with which the row begins. The caller has fetched its stored rows. */
void
recomputation_schedule(Recomputation *work, TupleTableSlot *row)
{
	add_to_set(work, row, NIL);
}

/*
 * Schedules a group's new row, which is right but for the results of the OrderedLookups. The
 * caller has fetched its stored row.
 */
void
recomputation_schedule_extremes(Recomputation *work, TupleTableSlot *row, const List *lookups)
{
	Assert(lookups != NIL);
	add_to_set(work, row, lookups);
}

/* Is there an index that serves the lookup? */
bool
recomputation_can_look_up(const OperatorState *state, const OrderedLookup *lookup)
{
	return ordered_lookup_has_index(lookup,
									circuit_has_store(lookup->storage)
										? circuit_state_of(state->parent, lookup->storage)->store
										: lookup->storage->table);
}

/* Adds the conditions that the keys are those of the set, which is this RTE, so many levels up. */
static void
match_keys(const Operator *op, Query *query, const KeySet *set, int rtindex, int levels_up)
{
	List *values = tree_columns(rtindex, set->keys->type, list_length(op->keys));
	ListCell *cell;

	IncrementVarSublevelsUp((Node *) values, levels_up, 0);
	foreach(cell, op->keys)
	{
		Expr *key = ((const OperatorKey *) lfirst(cell))->expression;
		Oid equality = lookup_type_cache(exprType((Node *) key), TYPECACHE_EQ_OPR)->eq_opr;

		tree_add_condition(query, set->nulls & (1U << foreach_current_index(cell))
									  ? tree_is_null(key)
									  : make_opclause(equality, BOOLOID, false, key,
													  list_nth(values, foreach_current_index(cell)),
													  InvalidOid, exprCollation((Node *) key)));
	}
}

/* Lets an index find the rows for those keys of the set that are time buckets. */
static void
add_bucket_ranges(const OperatorState *state, Query *query, const KeySet *set, int rtindex)
{
	List *values = tree_columns(rtindex, set->keys->type, list_length(state->op->keys));
	ListCell *cell;

	foreach(cell, circuit_key_expressions(state->op))
	{
		int key = foreach_current_index(cell);

		range_lookup_add_bucket(state->parent->circuit, query, lfirst(cell),
								set->nulls & (1U << key) ? NULL : list_nth(values, key));
	}
}

/* Returns the lookup as a subquery of a query that has the set as this RTE. */
static Query *
lookup_for_set(const Operator *op, const OrderedLookup *lookup, const KeySet *set, int rtindex)
{
	Query *query = ordered_lookup_query(lookup, set->nulls);

	match_keys(op, query, set, rtindex, 1);
	return query;
}

/* Returns the input, restricted to the rows that have one of the keys. */
static Query *
restrict_input(const Recomputation *work, Query *input, const KeySet *set)
{
	const Operator *op = work->state->op;
	RangeTblRef *reference = makeNode(RangeTblRef);

	if (op->keys == NIL && work->first_rows == NULL)
		return input;
	input = copyObject(input);
	input->rtable = lappend(input->rtable, delta_rte(set->keys));
	reference->rtindex = list_length(input->rtable);
	if (work->first_rows == NULL)
	{
		input->jointree->fromlist = lappend(input->jointree->fromlist, reference);
		match_keys(op, input, set, reference->rtindex, 0);
		add_bucket_ranges(work->state, input, set, reference->rtindex);
		return input;
	}
	input->jointree->fromlist = lcons(reference, input->jointree->fromlist);
	linitial(input->rtable) =
		tree_subquery(lookup_for_set(op, work->first_rows, set, reference->rtindex));
	linitial_node(RangeTblEntry, input->rtable)->lateral = true;
	return input;
}

/* Returns a query for the set's rows, with their extremes looked up. */
static Query *
look_up_extremes(const Operator *op, const KeySet *set)
{
	Query *rows = delta_query(set->keys);
	ListCell *cell;

	foreach(cell, set->extremes)
	{
		const OrderedLookup *lookup = lfirst(cell);
		SubLink *value = makeNode(SubLink);

		value->subLinkType = EXPR_SUBLINK;
		value->subselect = (Node *) lookup_for_set(op, lookup, set, 1);
		value->location = -1;
		list_nth_node(TargetEntry, rows->targetList, lookup->result - 1)->expr = (Expr *) value;
	}
	return rows;
}

/* Returns a query for the operator's rows that have the set's keys. */
static Query *
query_for_set(const Recomputation *work, const KeySet *set)
{
	const Operator *op = work->state->op;
	List *inputs = NIL;
	ListCell *cell;

	if (set->extremes != NIL)
		return look_up_extremes(op, set);
	foreach(cell, op->inputs)
		inputs = lappend(inputs, restrict_input(work, lfirst(cell), set));
	return circuit_definition(op, inputs);
}

/* Recomputes the scheduled keys, writes the store, and sets the operator's delta. */
void
recomputation_end(Recomputation *work)
{
	ListCell *set;

	foreach(set, work->sets)
		circuit_state_run(work->state->parent, query_for_set(work, lfirst(set)), difference_add_new,
						  work->update->difference);
	work->state->delta = store_end(work->update);
}

static void
fetch_and_schedule_key(TupleTableSlot *key, void *work)
{
	store_fetch_key(((Recomputation *) work)->update, key);
	recomputation_schedule(work, key);
}

/* Does what recomputation_of_keys() does, from only the rows that the lookup gives, if any. */
void
recomputation_of_first_rows(OperatorState *state, const Query *keys, const OrderedLookup *lookup)
{
	Recomputation work = recomputation_begin(state);

	if (lookup != NULL && recomputation_can_look_up(state, lookup))
		work.first_rows = lookup;
	circuit_state_run(state->parent, keys, fetch_and_schedule_key, &work);
	recomputation_end(&work);
}

/* Recomputes the distinct keys that the query yields. Without keys, a row stands for all. */
void
recomputation_of_keys(OperatorState *state, const Query *keys)
{
	recomputation_of_first_rows(state, keys, NULL);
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
