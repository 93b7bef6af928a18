/*
 * join_delta.c
 *	  Derive the delta of an inner join from the deltas of its inputs.
 *
 * Only the present state of a table can be read, so with A' = A + dA and so on:
 *
 *	  A'B' - AB = dA B' + A' dB - dA dB
 *
 * There is one term for each nonempty set of changed inputs, and every one can use the
 * indexes of the others. A term may pair rows that never existed together. They cancel out.
 *
 * Where that would be too many terms, B is one changed input, and A the join of the others,
 * whose delta is worked out first in the same way. So each input adds three terms, and rows
 * cancel before they are joined to the next. Reading each input as it was, B' - dB, would
 * take few terms too, but n updates that meet in one row would multiply to 3^n rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/int.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/planmain.h"
#include "parser/parsetree.h"
#include "port/pg_bitutils.h"
#include "rewrite/rewriteManip.h"

#include "ivm/circuit/key_types.h"
#include "ivm/exec/fallback_cost.h"
#include "ivm/exec/join_delta.h"
#include "ivm/tree/join_order.h"
#include "util/scope.h"

#define MAX_INPUTS_BY_SETS 4
#define MIN_ROWS_TO_FILTER 32
#define MAX_ROWS_TO_FILTER 20000
#define MIN_ROWS_TO_SORT 8
#define MAX_ROWS_TO_SORT 20000

/* In a join too wide for the planner to try all orders, it tries those of so many at a time. */
#define WIDE_COLLAPSE_LIMIT "4"

/* A row of the query counts "sign" times the product of the weights that follow its columns. */
typedef struct DeltaTerm
{
	Query *query;
	int sign;
	int members;   /* of its join; 0 until it has a delta to start from */
	bool is_empty; /* no row of one of its deltas has met its conditions */
} DeltaTerm;

typedef enum SumMode
{
	SUM_CONSOLIDATED,
	SUM_AS_IS,	 /* of one term with one delta, whose rows are taken as they are */
	SUM_DISTINCT /* of each row that any term yields: none cancels, and no budget applies */
} SumMode;

typedef struct TermSum
{
	SumMode mode;
	TupleBytesSort *sort; /* takes the rows */
	Delta *delta;		  /* or with SUM_AS_IS, this does */
	int width;
	int sign; /* of the term that is running */
	int64 rows;
} TermSum;

static void
add_row(TupleTableSlot *row, void *argument)
{
	TermSum *sum = argument;
	int64 weight = sum->mode == SUM_CONSOLIDATED ? sum->sign : 1;

	sum->rows++;
	if (sum->mode == SUM_AS_IS)
	{
		delta_add_row(row, sum->delta);
		return;
	}
	for (int i = sum->width; sum->mode == SUM_CONSOLIDATED && i < row->tts_tupleDescriptor->natts;
		 i++)
	{
		if (pg_mul_s64_overflow(weight, DatumGetInt64(row->tts_values[i]), &weight))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("a join has too many identical rows"));
	}
	tuple_bytes_add(sum->sort, row->tts_values, row->tts_isnull, InvalidOid, weight);
}

/* Runs a term. Returns false if the sum would have more rows than the budget allows. */
static bool
add_term(const CircuitState *state, const DeltaTerm *term, TermSum *sum)
{
	bool is_limited = sum->mode != SUM_DISTINCT && state->join_budget == JOIN_LIMITED;
	Scope scope = scope_enter();
	bool fits;

	if (term->members > from_collapse_limit)
	{
		scope_set("from_collapse_limit", WIDE_COLLAPSE_LIMIT);
		scope_set("join_collapse_limit", WIDE_COLLAPSE_LIMIT);
	}
	sum->sign = term->sign;
	fits = !is_limited || fallback_cost_admit_term(state, term->query);
	if (fits)
		circuit_state_run(state, term->query, add_row, sum);
	scope_leave(scope);
	return fits && (!is_limited || sum->rows <= state->max_joined_rows);
}

/* Sets *delta to the sum of the terms, or NULL if that is empty. Returns false if it gives up. */
static bool
sum_terms(const CircuitState *state, const List *terms, TupleDesc type, SumMode mode, Delta **delta)
{
	TermSum sum = {.mode = mode, .width = type->natts};
	ListCell *cell;

	*delta = NULL;
	if (terms == NIL)
		return true;
	if (mode == SUM_AS_IS)
		sum.delta = delta_create(state->pool, type);
	else
		sum.sort = tuple_bytes_begin(type);
	foreach(cell, terms)
	{
		if (((const DeltaTerm *) lfirst(cell))->is_empty || add_term(state, lfirst(cell), &sum))
			continue;
		if (mode != SUM_AS_IS)
			tuple_bytes_end(sum.sort);
		return false;
	}
	if (mode != SUM_AS_IS)
		*delta = delta_consolidate(state->pool, type, sum.sort);
	else if (sum.rows > 0)
		*delta = sum.delta;
	return true;
}

/* Returns the first of the RTE's columns that the join compares for equality, or 0. */
static AttrNumber
find_join_column(const Query *join, int index)
{
	ListCell *cell;

	foreach(cell, tree_equated(join))
	{
		const Var *value = lfirst(cell);

		if (IsA(value, Var) && value->varno == index && key_types_can_be_key(lfirst(cell)))
			return value->varattno;
	}
	return InvalidAttrNumber;
}

/*
 * Returns an RTE for a delta. If that is sorted by the join's column, lookups in the other
 * input visit each page once. A large one is left as it is, for a hash join.
 */
static RangeTblEntry *
rte_for_delta(const CircuitState *state, const Delta *delta, const Query *join, int index)
{
	int64 rows = tuplestore_tuple_count(delta->rows);
	AttrNumber column = rows >= MIN_ROWS_TO_SORT && rows <= MAX_ROWS_TO_SORT
							? find_join_column(join, index)
							: InvalidAttrNumber;

	if (column == InvalidAttrNumber)
		return delta_rte(delta);
	return tree_subquery(circuit_state_template(
		state, psprintf("SELECT * FROM t1 ORDER BY %d", column), list_make1(delta_query(delta))));
}

/* Returns the delta of the operator that the RTE stands for; NULL if it has none, or is none. */
static const Delta *
delta_at(const CircuitState *state, const Query *join, int index)
{
	const OperatorState *input = circuit_state_resolve(state, rt_fetch(index, join->rtable));

	return input != NULL ? input->delta : NULL;
}

/*
 * Takes the conditions on the RTE alone out of the join, and returns the rows of its delta that
 * meet them. A delta has no statistics, so the planner would guess that one row in 200 lies in a
 * range, and then take no care to join the selective inputs first.
 */
static const Delta *
filter_delta(const CircuitState *state, Query *join, int index, const Delta *delta)
{
	List *own = NIL;
	List *others = NIL;
	Query *filter;
	Delta *filtered;
	ListCell *cell;

	foreach(cell, expression_conjuncts(join->jointree->quals))
	{
		if (bms_equal(tree_varnos(lfirst(cell)), bms_make_singleton(index)) &&
			!checkExprHasSubLink(lfirst(cell)))
			own = lappend(own, copyObject(lfirst(cell)));
		else
			others = lappend(others, lfirst(cell));
	}
	if (own == NIL)
		return delta;
	join->jointree->quals = others != NIL ? (Node *) make_ands_explicit(others) : NULL;
	ChangeVarNodes((Node *) own, index, 1, 0);
	filter = delta_query(delta);
	tree_add_condition(filter, make_ands_explicit(own));
	filtered = delta_create_rows(state->pool, delta->type);
	circuit_state_run(state, filter, delta_add_row, filtered);
	return filtered;
}

/* Has the term read a delta in place of an RTE. Its join starts from the first such. */
static void
read_delta(const CircuitState *state, DeltaTerm *term, int index, const Delta *delta)
{
	int64 rows = tuplestore_tuple_count(delta->rows);

	if (term->members == 0)
		term->members = join_order_start_at(term->query, index);
	if (term->members > 2 && rows >= MIN_ROWS_TO_FILTER && rows <= MAX_ROWS_TO_FILTER)
		delta = filter_delta(state, term->query, index, delta);
	term->is_empty |= tuplestore_tuple_count(delta->rows) == 0;
	*rt_fetch(index, term->query->rtable) = *rte_for_delta(state, delta, term->query, index);
	tree_add_target(term->query, llast(tree_columns(index, delta->type, delta->type->natts)));
}

static DeltaTerm *
append_term(List **terms, const Query *join, int sign)
{
	DeltaTerm *term = palloc(sizeof(DeltaTerm));

	*term = (DeltaTerm){copyObject(unconstify(Query *, join)), sign, 0, false};
	*terms = lappend(*terms, term);
	return term;
}

static bool append_terms(const CircuitState *state, const Query *join, const Bitmapset *watched,
						 SumMode mode, List **terms);

/* Appends A' dB, dA B' and -dA dB, where A is the join of all changed inputs but B. */
static bool
append_split_terms(const CircuitState *state, const Query *join, const List *changed, SumMode mode,
				   List **terms)
{
	JoinSplit split = join_order_split(join, changed);
	const Delta *last = delta_at(state, join, split.last);
	List *lower_terms = NIL;
	DeltaTerm *both;
	Delta *lower;

	check_stack_depth();
	if (list_length(split.lower->targetList) >= MaxHeapAttributeNumber)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS), errmsg("a join uses too many columns"));
	if (!append_terms(state, split.lower, NULL, mode, &lower_terms) ||
		!sum_terms(state, lower_terms, tree_row_type(split.lower->targetList), mode, &lower))
		return false;

	read_delta(state, append_term(terms, join, 1), split.last, last);
	if (lower == NULL)
		return true;
	read_delta(state, append_term(terms, split.upper, 1), split.lower_index, lower);
	both = append_term(terms, split.upper, -1);
	read_delta(state, both, split.lower_index, lower);
	read_delta(state, both, split.last, last);
	return true;
}

/*
 * Appends the terms that add up to the delta of a linear query. With a set of watched RTEs,
 * terms may be left out in which none of those has changed. Returns false if it gives up.
 */
static bool
append_terms(const CircuitState *state, const Query *join, const Bitmapset *watched, SumMode mode,
			 List **terms)
{
	List *changed = NIL; /* the watched ones first */
	int watched_count = 0;

	for (int index = 1; index <= list_length(join->rtable); index++)
	{
		if (delta_at(state, join, index) == NULL)
			continue;
		if (watched == NULL || bms_is_member(index, watched))
			changed = list_insert_nth_int(changed, watched_count++, index);
		else
			changed = lappend_int(changed, index);
	}
	if (watched_count == 0)
		return true;
	if (list_length(changed) > MAX_INPUTS_BY_SETS)
		return append_split_terms(state, join, changed, mode, terms);

	for (uint32 set = 1; set < (1U << list_length(changed)); set++)
	{
		DeltaTerm *term;
		ListCell *cell;

		if (pg_rightmost_one_pos32(set) >= watched_count)
			continue;
		term = append_term(terms, join, pg_popcount32(set) % 2 == 1 ? 1 : -1);
		foreach(cell, changed)
		{
			if (set & (1U << foreach_current_index(cell)))
				read_delta(state, term, lfirst_int(cell), delta_at(state, join, lfirst_int(cell)));
		}
	}
	return true;
}

/* Sets the delta of an operator whose result is the sum of its inputs, each a linear query. */
StepResult
join_delta_step(OperatorState *state)
{
	const Operator *op = state->op;
	List *terms = NIL;
	SumMode mode;
	ListCell *cell;

	foreach(cell, op->inputs)
	{
		if (!append_terms(state->parent, lfirst(cell), NULL, SUM_CONSOLIDATED, &terms))
			return STEP_TOO_MANY_JOINED_ROWS;
	}

	/* A single term pairs only rows that have existed together, and an aggregate adds them up. */
	mode = list_length(terms) == 1 && op->feeds_aggregate ? SUM_AS_IS : SUM_CONSOLIDATED;
	return sum_terms(state->parent, terms, op->type, mode, &state->delta)
			   ? STEP_DONE
			   : STEP_TOO_MANY_JOINED_ROWS;
}

/*
 * Returns queries that together yield each row of a linear query, before or after the changes,
 * that is built on a changed row of a watched RTE. They may yield other rows too.
 */
List *
join_delta_touched_rows(const CircuitState *state, const Query *join, const Bitmapset *watched)
{
	List *terms = NIL;
	List *queries = NIL;
	ListCell *cell;

	append_terms(state, join, watched, SUM_DISTINCT, &terms);
	foreach(cell, terms)
	{
		Query *query = ((DeltaTerm *) lfirst(cell))->query;

		query->targetList = list_truncate(query->targetList, list_length(join->targetList));
		if (!((DeltaTerm *) lfirst(cell))->is_empty)
			queries = lappend(queries, query);
	}
	return queries;
}
