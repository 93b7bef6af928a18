/*
 * join_delta.c
 *	  Work out what an inner join has gained and lost, from the changes to its inputs.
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

#include "ivm/exec/delta.h"
#include "ivm/exec/join_delta.h"
#include "ivm/tree/template.h"
#include "util/sql.h"

#define MAX_INPUTS_BY_SETS 4
#define MIN_ROWS_TO_SORT 8

static RangeTblEntry *
entry_for_former_rows(const Operator *op)
{
	int width = op->type->natts;
	List *columns = NIL;

	for (int i = 1; i <= width; i++)
		columns = lappend(columns, psprintf("c%d", i));
	columns = lappend(columns, psprintf("-c%d", width + 1));
	return tree_subquery(
		template_query(psprintf("SELECT *, 1::bigint FROM t1 UNION ALL SELECT %s FROM t2",
								sql_join(columns, ", ")),
					   list_make2(circuit_select(op, width), batch_query(op->changes))));
}

/* The first of the entry's columns that the join compares for equality, or 0. */
static AttrNumber
find_join_column(const Query *join, int index)
{
	ListCell *cell;

	foreach(cell, tree_equated(join))
	{
		const Var *value = lfirst(cell);

		if (IsA(value, Var) && value->varno == index && affected_keys_can_be_key(lfirst(cell)))
			return value->varattno;
	}
	return InvalidAttrNumber;
}

/* In the order of the join's column, lookups in the other input visit each page once. */
static RangeTblEntry *
entry_for_changes(const Operator *op, const Query *join, int index)
{
	AttrNumber column = tuplestore_tuple_count(op->changes->rows) >= MIN_ROWS_TO_SORT
							? find_join_column(join, index)
							: InvalidAttrNumber;

	if (column == InvalidAttrNumber)
		return batch_entry(op->changes);
	return tree_subquery(template_query(psprintf("SELECT * FROM t1 ORDER BY %d", column),
										list_make1(batch_query(op->changes))));
}

/* Has the term read the changes to one of its inputs, or else that input as it was. */
static void
replace_input(const Circuit *circuit, Term *term, int index, bool as_it_was)
{
	RangeTblEntry *entry = rt_fetch(index, term->query->rtable);
	const Operator *op = circuit_resolve(circuit, entry);

	*entry = *(as_it_was ? entry_for_former_rows(op) : entry_for_changes(op, term->query, index));
	tree_add_target(term->query,
					llast(tree_columns(index, op->changes->type, op->changes->type->natts)));
}

static Term *
make_term(const Query *join, int sign)
{
	Term *term = palloc(sizeof(Term));

	*term = (Term){copyObject(unconstify(Query *, join)), sign};
	return term;
}

/*
 * The join must be linear. With a set of watched entries, the terms are left out
 * in which none of those has changed.
 */
List *
join_delta_terms(const Circuit *circuit, const Query *join, const Bitmapset *watched)
{
	List *changed = NIL; /* the watched ones first */
	List *terms = NIL;
	int watched_count = 0;
	int count;

	for (int index = 1; index <= list_length(join->rtable); index++)
	{
		const Operator *op = circuit_resolve(circuit, rt_fetch(index, join->rtable));

		if (op == NULL || op->changes == NULL)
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
				replace_input(circuit, llast(terms), list_nth_int(changed, i), false);
		}
	}
	for (int first = 0; count > MAX_INPUTS_BY_SETS && first < watched_count; first++)
	{
		terms = lappend(terms, make_term(join, 1));
		for (int i = first; i < count; i++)
			replace_input(circuit, llast(terms), list_nth_int(changed, i), i > first);
	}
	return terms;
}
