/*
 * evaluate.c
 *	  Take the changes to the sources through a circuit, by one rule per operator.
 *
 * Operators are evaluated in order, and each writes its store before the next
 * begins. So whatever a query reads is as of the active snapshot.
 */
#include "postgres.h"

#include "common/int.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "ivm/exec/evaluate.h"
#include "ivm/exec/fallback_cost.h"
#include "ivm/exec/join_delta.h"
#include "ivm/operators/merge.h"
#include "ivm/exec/store.h"
#include "ivm/tree/template.h"
#include "query/query.h"
#include "util/sql.h"

static void
run(const Circuit *circuit, const Query *query, RowHandler handler, void *argument)
{
	query_run(circuit_expand(circuit, query),
			  circuit->pool != NULL ? circuit->pool->environment : NULL, handler, argument);
}

/*
 * Linear operators
 */

typedef struct Summation
{
	Batch *changes; /* takes the rows as they are, if they need no netting */
	TupleBytesSort *images;
	int width;
	int sign;
	int64 allowance;
} Summation;

static void
add_weighted_row(TupleTableSlot *row, void *argument)
{
	Summation *summation = argument;
	int64 weight = summation->sign;

	fallback_cost_spend(row, &summation->allowance);
	if (summation->changes != NULL)
	{
		batch_add(row, summation->changes);
		return;
	}
	for (int i = summation->width; i < row->tts_tupleDescriptor->natts; i++)
	{
		if (pg_mul_s64_overflow(weight, DatumGetInt64(row->tts_values[i]), &weight))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("a join has too many identical rows"));
	}
	tuple_bytes_add(summation->images, row->tts_values, row->tts_isnull, InvalidOid, weight);
}

/* The one input of a linear operator, or the two of a UNION ALL, add up. */
static Batch *
evaluate_linear(const Circuit *circuit, const Operator *op)
{
	Summation summation = {.width = op->type->natts, .allowance = circuit->allowance};
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, op->inputs)
		terms = list_concat(terms, join_delta_terms(circuit, lfirst(cell), NULL));
	if (terms == NIL)
		return NULL;

	/* A single term pairs only rows that have existed together, and sums will add them up. */
	if (list_length(terms) == 1 && op->feeds_sums)
		summation.changes = batch_create_delta(circuit->pool, op->type);
	else
		summation.images = tuple_bytes_begin(op->type);
	foreach(cell, terms)
	{
		Term *term = lfirst(cell);

		fallback_cost_restrain(circuit, term->query);
		summation.sign = term->sign;
		run(circuit, term->query, add_weighted_row, &summation);
	}
	if (summation.images != NULL)
		return batch_consolidate(circuit->pool, op->type, summation.images);
	return tuplestore_tuple_count(summation.changes->rows) > 0 ? summation.changes : NULL;
}

/*
 * Recomputing by key
 *
 * IS NOT DISTINCT FROM can use no index and no hash table. So keys are sorted
 * into sets by which of their columns are null, and each set gets its own query.
 */

typedef struct KeySet
{
	uint32 nulls; /* a bit for each key */
	Batch *keys;
} KeySet;

typedef struct Recomputation
{
	const Circuit *circuit;
	const Operator *op;
	StoreUpdate *update;
	List *sets;
	Merge *merge; /* for sums */
} Recomputation;

/* The row begins with the keys. */
static void
schedule_key(Recomputation *work, TupleTableSlot *row)
{
	MemoryContext caller;
	uint32 nulls = 0;
	List *expressions = NIL;
	KeySet *set;
	ListCell *cell;

	for (int i = 0; i < list_length(work->op->keys); i++)
		nulls |= (uint32) row->tts_isnull[i] << i;
	foreach(cell, work->sets)
	{
		if (((KeySet *) lfirst(cell))->nulls == nulls)
		{
			batch_add(row, ((KeySet *) lfirst(cell))->keys);
			return;
		}
	}

	foreach(cell, work->op->keys)
		expressions = lappend(expressions, ((OperatorKey *) lfirst(cell))->expression);
	caller = MemoryContextSwitchTo(work->circuit->pool->context);
	set = palloc(sizeof(KeySet));
	*set = (KeySet){nulls, batch_create(work->circuit->pool,
										tree_row_type(tree_select(NIL, expressions)->targetList))};
	work->sets = lappend(work->sets, set);
	MemoryContextSwitchTo(caller);
	batch_add(row, set->keys);
}

/* The input, for the rows that have one of the keys. */
static Query *
restrict_input(const Operator *op, Query *input, const KeySet *set)
{
	RangeTblRef *reference = makeNode(RangeTblRef);
	List *values;
	ListCell *cell;

	if (op->keys == NIL)
		return input;
	input = copyObject(input);
	input->rtable = lappend(input->rtable, batch_entry(set->keys));
	reference->rtindex = list_length(input->rtable);
	input->jointree->fromlist = lappend(input->jointree->fromlist, reference);
	values = tree_columns(reference->rtindex, set->keys->type, list_length(op->keys));

	foreach(cell, op->keys)
	{
		Expr *key = ((OperatorKey *) lfirst(cell))->expression;
		Oid equality = lookup_type_cache(exprType((Node *) key), TYPECACHE_EQ_OPR)->eq_opr;

		tree_add_condition(input, set->nulls & (1U << foreach_current_index(cell))
									  ? tree_is_null(key)
									  : make_opclause(equality, BOOLOID, false, key,
													  list_nth(values, foreach_current_index(cell)),
													  InvalidOid, exprCollation((Node *) key)));
	}
	return input;
}

/* Recomputes the scheduled keys, and writes the store. */
static Batch *
finish(Recomputation *work)
{
	ListCell *set;
	ListCell *input;

	foreach(set, work->sets)
	{
		List *inputs = NIL;

		foreach(input, work->op->inputs)
			inputs = lappend(inputs, restrict_input(work->op, lfirst(input), lfirst(set)));
		run(work->circuit, circuit_definition(work->op, inputs), difference_add_new,
			work->update->difference);
	}
	return store_end(work->update);
}

/* A query for the distinct keys that the changes can affect; NULL if no input has changed. */
static Query *
find_affected_keys(const Circuit *circuit, const Operator *op)
{
	List *queries = NIL;
	List *arms = NIL;
	ListCell *probe;
	ListCell *term;

	foreach(probe, op->probes)
	{
		foreach(term, join_delta_terms(circuit, ((Probe *) lfirst(probe))->query,
									   ((Probe *) lfirst(probe))->watched))
		{
			Query *query = ((Term *) lfirst(term))->query;

			query->targetList = list_truncate(query->targetList, list_length(op->keys));
			queries = lappend(queries, query);
			arms = lappend(arms, psprintf("SELECT * FROM t%d", list_length(queries)));
		}
	}
	if (queries == NIL)
		return NULL;
	return template_query(psprintf(op->keys != NIL ? "SELECT DISTINCT * FROM (%s) keys"
												   : "SELECT FROM (%s) keys LIMIT 1",
								   sql_join(arms, " UNION ALL ")),
						  queries);
}

static void
fetch_and_schedule_key(TupleTableSlot *key, void *work)
{
	store_fetch_key(((Recomputation *) work)->update, key);
	schedule_key(work, key);
}

static Batch *
evaluate_keyed(const Circuit *circuit, const Operator *op, const Query *affected_keys)
{
	Recomputation work = {.circuit = circuit, .op = op};

	if (affected_keys == NULL)
		return NULL;
	work.update = store_begin(op, circuit->pool);
	run(circuit, affected_keys, fetch_and_schedule_key, &work);
	return finish(&work);
}

/*
 * Sums and LIMIT, which each read one operator
 */

static const Operator *
only_input(const Circuit *circuit, const Operator *op)
{
	return circuit_resolve(circuit, linitial(linitial_node(Query, op->inputs)->rtable));
}

static void
add_share(TupleTableSlot *share, void *argument)
{
	Recomputation *work = argument;
	TupleTableSlot *stored = store_find(work->update, share);
	MergedGroup group = merge_group(work->merge, share, stored);

	if (!group.doubtful)
	{
		store_replace(work->update, stored, group.row);
		return;
	}
	if (stored != NULL)
		store_fetch_row(work->update, stored);
	schedule_key(work, share);
}

static Batch *
evaluate_sums(const Circuit *circuit, const Operator *op)
{
	const Batch *changes = only_input(circuit, op)->changes;
	Recomputation work = {.circuit = circuit, .op = op};

	if (changes == NULL)
		return NULL;
	work.update = store_begin(op, circuit->pool);
	work.merge = merge_begin(op, changes);
	run(circuit, work.merge->shares, add_share, &work);
	merge_end(work.merge);
	return finish(&work);
}

/*
 * A query that has a row unless all changed rows sort after a full set of kept
 * ones. It applies the limit, with ties, to both together.
 */
static Query *
find_change_within_limit(const Circuit *circuit, const Operator *op)
{
	const Batch *changes = only_input(circuit, op)->changes;
	int width = op->type->natts;
	Query *query = copyObject(linitial_node(Query, op->inputs));
	Query *changed;

	if (changes == NULL)
		return NULL;
	if (query->sortClause == NIL)
		return tree_select(NIL, NIL);

	changed = batch_query(changes);
	changed->targetList = list_truncate(changed->targetList, width);
	linitial(query->rtable) =
		tree_subquery(template_query("SELECT *, false FROM t1 UNION ALL SELECT *, true FROM t2",
									 list_make2(circuit_select(op, width), changed)));
	tree_add_target(query,
					(Expr *) makeVar(1, (AttrNumber) (width + 1), BOOLOID, -1, InvalidOid, 0));
	query->limitOffset = NULL;
	query->limitOption = LIMIT_OPTION_WITH_TIES;
	return template_query(psprintf("SELECT FROM t1 WHERE c%d LIMIT 1", width + 1),
						  list_make1(query));
}

/* The sources must have their changes. Returns those of the result, or NULL. */
Batch *
evaluate_changes(Circuit *circuit)
{
	ListCell *cell;

	foreach(cell, circuit->operators)
	{
		Operator *op = lfirst(cell);

		switch (op->kind)
		{
			case OPERATOR_SOURCE:
				break;
			case OPERATOR_LINEAR:
			case OPERATOR_UNION_ALL:
				op->changes = evaluate_linear(circuit, op);
				break;
			case OPERATOR_KEYED:
				op->changes = evaluate_keyed(circuit, op, find_affected_keys(circuit, op));
				break;
			case OPERATOR_SUMS:
				op->changes = evaluate_sums(circuit, op);
				break;
			case OPERATOR_LIMIT:
				op->changes = evaluate_keyed(circuit, op, find_change_within_limit(circuit, op));
				break;
		}
	}
	return circuit->result->changes;
}

/* Makes the operator's store hold its result. The stores that it reads must do so already. */
void
evaluate_in_full(Circuit *circuit, const Operator *op)
{
	StoreUpdate *update = store_begin(op, NULL);

	store_fetch_all(update);
	run(circuit, circuit_definition(op, op->inputs), difference_add_new, update->difference);
	store_end(update);
}
