/*
 * fixpoint.c
 *	  Take changes through a recursive term, round by round.
 *
 * The result R is the least solution of R = B + T(R, E), where B is the non-recursive term, and
 * the recursive term T is an inner join of the working table with other inputs E. A *derivation*
 * is a row that B or T yields. An operator starts from the derivations that the deltas add to and
 * take from the stored rows, dB + T(R, dE). Each row that it then inserts or deletes adds or takes
 * the derivations T(row, E'). Both are the delta of a join: see join_delta.c.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "ivm/circuit/index_advice.h"
#include "ivm/circuit/scans.h"
#include "ivm/exec/fallback_cost.h"
#include "ivm/exec/fixpoint.h"
#include "ivm/exec/join_delta.h"
#include "ivm/tree/recursive_cte.h"
#include "ivm/tree/template.h"

/* Returns a copy of the recursive term that reads this RTE as its working table. */
Query *
fixpoint_read_from(const Query *term, const RangeTblEntry *working_table)
{
	Query *copy = copyObject(unconstify(Query *, term));

	*rt_fetch(recursive_cte_working_table(term), copy->rtable) = *working_table;
	return copy;
}

static Expr *
make_level(int64 level)
{
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(level), false,
							  FLOAT8PASSBYVAL);
}

/* Adds an operator for the two terms, whose store has so many counters. The caller sets identity.
 */
RecursiveOperator *
fixpoint_create(Circuit *circuit, const OperatorRoutine *routine, const char *purpose, List *terms,
				int counters)
{
	Query *base = linitial(terms);
	Query *term = lsecond(terms);
	int width = list_length(base->targetList);
	Var *level = makeVar(recursive_cte_working_table(term), (AttrNumber) (width + 1), INT8OID, -1,
						 InvalidOid, 0);
	OperatorKey *key = palloc(sizeof(OperatorKey));
	RecursiveOperator *recursion;
	Operator *op;

	tree_add_target(base, make_level(0));
	tree_add_target(term, (Expr *) makeFuncExpr(F_INT8INC, INT8OID, list_make1(level), InvalidOid,
												InvalidOid, COERCE_EXPLICIT_CALL));
	op = circuit_add(circuit, routine, purpose, terms, NULL);
	recursion = (RecursiveOperator *) op;
	if (recursion->derivations.inputs != NIL)
		return recursion;

	recursion->width = width;
	recursion->derivations =
		(Operator){.type = op->type,
				   .inputs = list_make2(base, fixpoint_read_from(term, circuit_reference(op)))};
	for (int i = 1; i <= counters; i++)
		op->type = delta_type_with(op->type, psprintf("counter%d", i), INT8OID);
	op->type = delta_type_with(op->type, "identity", INT8OID);
	*key = (OperatorKey){llast(tree_columns(1, op->type, op->type->natts)),
						 (AttrNumber) op->type->natts};
	op->keys = list_make1(key);
	return recursion;
}

/* Returns the numbers from 1 to "count". */
List *
fixpoint_first_columns(int count)
{
	List *columns = NIL;

	for (int column = 1; column <= count; column++)
		columns = lappend_int(columns, column);
	return columns;
}

void
fixpoint_plan_lookups(const Operator *op, IndexAdvice *advice)
{
	index_advice_add_join(advice, lsecond(((const RecursiveOperator *) op)->derivations.inputs));
}

void
fixpoint_find_scans(const Operator *op, ScanSearch *search)
{
	const Query *term = lsecond(((const RecursiveOperator *) op)->derivations.inputs);

	scans_add_join(search, term, tree_rtindexes((Node *) term->jointree));
}

/* Returns the WITH RECURSIVE query that joins the two terms with UNION or UNION ALL. */
Query *
fixpoint_query(const char *set_operation, const List *terms)
{
	Query *query =
		template_query(psprintf("WITH RECURSIVE r AS (TABLE t1 %s TABLE r) TABLE r", set_operation),
					   list_make1(linitial(terms)));
	const Query *both = recursive_cte_union(tree_only_rte(query)->subquery);
	RangeTblEntry *second = recursive_cte_recursive_term(both);

	second->subquery = fixpoint_read_from(lsecond(terms), tree_only_rte(second->subquery));
	return query;
}

/* Sets *delta to the derivations that the state's deltas add and take, or to NULL if none. */
StepResult
fixpoint_derive(CircuitState *state, const RecursiveOperator *op, Delta **delta)
{
	OperatorState join = {.op = &op->derivations, .parent = state};
	MemoryContext caller = MemoryContextSwitchTo(state->pool->context);
	StepResult result = join_delta_step(&join);

	MemoryContextSwitchTo(caller);
	*delta = join.delta;
	return result;
}

/* Begins a round. The caller sets own->delta to the rows that it inserts and deletes. */
FixpointRound *
fixpoint_begin_round(const OperatorState *state)
{
	const CircuitState *parent = state->parent;
	int count = list_length(parent->circuit->operators);
	MemoryContext context =
		AllocSetContextCreate(parent->pool->context, "recursion round", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FixpointRound *round = palloc(sizeof(FixpointRound));

	CHECK_FOR_INTERRUPTS();
	*round = (FixpointRound){.context = context, .circuit = *parent};
	round->circuit.pool = delta_pool_begin();
	round->circuit.operators = palloc(count * sizeof(OperatorState));
	for (int i = 0; i < count; i++)
	{
		round->circuit.operators[i] = parent->operators[i];
		round->circuit.operators[i].parent = &round->circuit;
		round->circuit.operators[i].delta = NULL;
	}
	round->own = circuit_state_of(&round->circuit, state->op);
	MemoryContextSwitchTo(caller);
	return round;
}

/*
 * Sets *delta to the derivations that the round's rows add and take, or to NULL. Counts those
 * rows in *followed, and gives up once a full refresh is cheaper.
 */
StepResult
fixpoint_follow(FixpointRound *round, int64 *followed, Delta **delta)
{
	if (round->own->delta != NULL)
		*followed += tuplestore_tuple_count(round->own->delta->rows);
	if (!fallback_cost_admit_derived(round->own, *followed))
		return STEP_TOO_MANY_DERIVED;
	return fixpoint_derive(&round->circuit, (const RecursiveOperator *) round->own->op, delta);
}

/* Frees a round, with the derivations that it has found. It may be NULL. */
void
fixpoint_end_round(FixpointRound *round)
{
	if (round == NULL)
		return;
	delta_pool_end(round->circuit.pool);
	MemoryContextDelete(round->context);
}

/* Gives the handler each of the rows, which no query has read. NULL stands for none. */
void
fixpoint_read(const NamedRows *named, RowHandler handler, void *argument)
{
	MemoryContext row_context;
	TupleTableSlot *row;

	if (named == NULL)
		return;
	row_context =
		AllocSetContextCreate(CurrentMemoryContext, "derived row", ALLOCSET_DEFAULT_SIZES);
	row = MakeSingleTupleTableSlot(named->type, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(named->rows, true, false, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		handler(row, argument);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	ExecDropSingleTupleTableSlot(row);
	MemoryContextDelete(row_context);
	tuplestore_rescan(named->rows);
}

/* Opens the store for writes that make no delta, as most concern only levels and counters. */
StoreUpdate *
fixpoint_begin_writing(const OperatorState *state)
{
	CircuitState parent = {.circuit = state->parent->circuit, .mode = CIRCUIT_FILL};

	return store_begin(&(OperatorState){.op = state->op, .parent = &parent, .store = state->store});
}

/* Makes a virtual slot hold a row for the store. The numbers are its level and its counters. */
void
fixpoint_form_row(const RecursiveOperator *op, TupleTableSlot *columns, const int64 *numbers,
				  TupleTableSlot *row)
{
	int last = op->op.type->natts - 1;

	slot_getallattrs(columns);
	ExecClearTuple(row);
	memcpy(row->tts_values, columns->tts_values, op->width * sizeof(Datum));
	memset(row->tts_isnull, false, (last + 1) * sizeof(bool));
	memcpy(row->tts_isnull, columns->tts_isnull, op->width * sizeof(bool));
	for (int i = op->width; i < last; i++)
		row->tts_values[i] = Int64GetDatum(numbers[i - op->width]);
	row->tts_values[last] = Int64GetDatum(tuple_bytes_hash_row(row, op->identity));
	ExecStoreVirtualTuple(row);
}

/*
 * Returns a stored row with the identity of this one, or NULL. That is the first such row, or if
 * the previous one is given, the next.
 */
TupleTableSlot *
fixpoint_find(StoreUpdate *update, TupleTableSlot *row, const TupleTableSlot *previous)
{
	const RecursiveOperator *op = (const RecursiveOperator *) update->op;
	int last = op->op.type->natts - 1;
	const TupleTableSlot key = {.tts_values = &row->tts_values[last],
								.tts_isnull = &row->tts_isnull[last]};
	TupleTableSlot *stored =
		previous == NULL ? store_find(update, &key) : store_find_next(update, &key);

	while (stored != NULL &&
		   tuple_bytes_count_identical(op->op.type, stored, row) < list_length(op->identity))
		stored = store_find_next(update, &key);
	return stored;
}

/* Adds a row to the operator's delta, with nulls for what only the operator itself reads. */
void
fixpoint_add_change(const RecursiveOperator *op, TupleBytesSort *changes, const TupleTableSlot *row,
					int64 weight)
{
	Datum values[MaxTupleAttributeNumber];
	bool nulls[MaxTupleAttributeNumber];

	for (int i = 0; i < op->op.type->natts; i++)
	{
		values[i] = i < op->width ? row->tts_values[i] : (Datum) 0;
		nulls[i] = i >= op->width || row->tts_isnull[i];
	}
	tuple_bytes_add(changes, values, nulls, InvalidOid, weight);
}
