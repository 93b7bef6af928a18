/*
 * join_delta.c
 *	  Derive the delta of an inner join from the deltas of its inputs.
 *
 * Only the present state of a table can be read, so with A' = A + dA and so on:
 *
 *	  A'B' - AB = dA B' + A' dB - dA dB
 *
 * There is one term for each nonempty set of changed inputs, and every one can
 * use the indexes of the others. Where that would be too many terms, there is one
 * for each changed input instead, in which the later inputs are taken back:
 *
 *	  A'B' - AB = dA (B' - dB) + A' dB
 *
 * Either way, a term may pair rows that never existed together. They cancel out.
 */
#include "postgres.h"

#include "parser/parsetree.h"
#include "port/pg_bitutils.h"

#include "ivm/circuit/key_types.h"
#include "ivm/exec/join_delta.h"
#include "ivm/tree/template.h"
#include "util/sql.h"

#define MAX_INPUTS_BY_SETS 4
#define MIN_ROWS_TO_SORT 8

/* Returns an RTE for the input as it was, with weights: B' - dB. */
static RangeTblEntry *
rte_for_old_rows(const OperatorState *input)
{
	int width = input->op->type->natts;
	List *columns = NIL;

	for (int i = 1; i <= width; i++)
		columns = lappend(columns, psprintf("c%d", i));
	columns = lappend(columns, psprintf("-c%d", width + 1));
	return tree_subquery(
		template_query(psprintf("SELECT *, 1::bigint FROM t1 UNION ALL SELECT %s FROM t2",
								sql_join(columns, ", ")),
					   list_make2(circuit_select(input->op, width), delta_query(input->delta))));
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
 * Returns an RTE for the input's delta. If that is sorted by the join's column, lookups in
 * the other input visit each page once.
 */
static RangeTblEntry *
rte_for_delta(const OperatorState *input, const Query *join, int index)
{
	AttrNumber column = tuplestore_tuple_count(input->delta->rows) >= MIN_ROWS_TO_SORT
							? find_join_column(join, index)
							: InvalidAttrNumber;

	if (column == InvalidAttrNumber)
		return delta_rte(input->delta);
	return tree_subquery(template_query(psprintf("SELECT * FROM t1 ORDER BY %d", column),
										list_make1(delta_query(input->delta))));
}

/* Has the term read the delta of one of its inputs, or else that input as it was. */
static void
replace_input(const CircuitState *state, DeltaTerm *term, int index, bool as_it_was)
{
	RangeTblEntry *rte = rt_fetch(index, term->query->rtable);
	const OperatorState *input = circuit_state_resolve(state, rte);

	*rte = *(as_it_was ? rte_for_old_rows(input) : rte_for_delta(input, term->query, index));
	tree_add_target(term->query,
					llast(tree_columns(index, input->delta->type, input->delta->type->natts)));
}

static DeltaTerm *
make_term(const Query *join, int sign)
{
	DeltaTerm *term = palloc(sizeof(DeltaTerm));

	*term = (DeltaTerm){copyObject(unconstify(Query *, join)), sign};
	return term;
}

/*
 * Returns the terms that add up to the delta of a linear query. With a set of watched
 * RTEs, the terms are left out in which none of those has changed.
 */
List *
join_delta_terms(const CircuitState *state, const Query *join, const Bitmapset *watched)
{
	List *changed = NIL; /* the watched ones first */
	List *terms = NIL;
	int watched_count = 0;
	int count;

	for (int index = 1; index <= list_length(join->rtable); index++)
	{
		const OperatorState *input = circuit_state_resolve(state, rt_fetch(index, join->rtable));

		if (input == NULL || input->delta == NULL)
			continue;
		if (watched == NULL || bms_is_member(index, watched))
			changed = list_insert_nth_int(changed, watched_count++, index);
		else
			changed = lappend_int(changed, index);
	}
	count = list_length(changed);

	for (uint32 set = 1; count <= MAX_INPUTS_BY_SETS && set < (1U << count); set++)
	{
		if (pg_rightmost_one_pos32(set) >= watched_count)
			continue;
		terms = lappend(terms, make_term(join, pg_popcount32(set) % 2 == 1 ? 1 : -1));
		for (int i = 0; i < count; i++)
		{
			if (set & (1U << i))
				replace_input(state, llast(terms), list_nth_int(changed, i), false);
		}
	}
	for (int first = 0; count > MAX_INPUTS_BY_SETS && first < watched_count; first++)
	{
		terms = lappend(terms, make_term(join, 1));
		for (int i = first; i < count; i++)
			replace_input(state, llast(terms), list_nth_int(changed, i), i > first);
	}
	return terms;
}
