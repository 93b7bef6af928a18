/*
 * sums.c
 *	  Keep count, sum, avg, min and max by adding changes to their stored values.
 *
 * That is exact for integers and numeric, but not for floats, which are left to
 * the general rule. And it is not always enough: a group is recomputed if it may
 * have lost its min or max, a NaN or an infinity, the row that gave its sum its
 * number of decimals, or the row that gave its key its spelling, as in 1.0 or 1.00.
 *
 * The merge query reads the changed rows as t1, and a group's stored row as t2. It
 * gives the new row, followed by whether the group has any row left, and whether to
 * recompute it. merge.c runs it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "ivm/circuit/circuit.h"
#include "ivm/tree/template.h"
#include "util/sql.h"

/* Each takes up to four columns, and a stored row must fit on a page. */
#define MAX_AGGREGATES 100

/* A stored column. In the merge query, w is a row's weight, and column n is called pn. */
typedef struct Total
{
	char *full;		/* computes it from a group's rows */
	char *each;		/* one row's share; NULL if it follows from other columns */
	char *shares;	/* sums up those of the changed rows */
	char *combined; /* that with the stored value, which is called stored.cn */
	char *gone;		/* sums up the rows that went, as gonen; NULL if no doubt needs that */
	char *result;	/* the new value, from what is combined */
} Total;

typedef struct Sums
{
	int key_count;
	List *totals; /* the aggregates of the query, then those that are needed to keep them */
	List *doubts; /* conditions on which a group is recomputed */
	bool has_extremes;
} Sums;

static bool
is_named(const Aggref *aggregate, const char *name)
{
	return strcmp(get_func_name(aggregate->aggfnoid), name) == 0;
}

static bool
can_keep(const Aggref *aggregate)
{
	Oid type;

	if (!IsA(aggregate, Aggref) || aggregate->aggfnoid >= FirstNormalObjectId ||
		aggregate->aggdistinct != NIL || aggregate->aggorder != NIL)
		return false;
	if (is_named(aggregate, "count"))
		return true;
	type = aggregate->aggargtypes != NIL ? linitial_oid(aggregate->aggargtypes) : InvalidOid;
	if (is_named(aggregate, "min") || is_named(aggregate, "max"))
		return affected_keys_can_be_key(linitial_node(TargetEntry, aggregate->args)->expr);
	return (is_named(aggregate, "sum") || is_named(aggregate, "avg")) &&
		   (type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID);
}

static bool
can_keep_all(List *keys, List *outputs)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		if (!affected_keys_can_be_key(lfirst(cell)))
			return false;
	}
	foreach(cell, outputs)
	{
		if (!can_keep(lfirst(cell)))
			return false;
	}
	return list_length(keys) <= CIRCUIT_MAX_KEYS && list_length(outputs) <= MAX_AGGREGATES;
}

/* Finds the column, or adds it, and returns its number. */
static int
find_total(Sums *sums, const char *full, Total **total)
{
	ListCell *cell;

	foreach(cell, sums->totals)
	{
		if (strcmp(((Total *) lfirst(cell))->full, full) == 0)
		{
			*total = lfirst(cell);
			return sums->key_count + foreach_current_index(cell) + 1;
		}
	}
	*total = palloc0(sizeof(Total));
	(*total)->full = pstrdup(full);
	sums->totals = lappend(sums->totals, *total);
	return sums->key_count + list_length(sums->totals);
}

static Total *
total_at(const Sums *sums, int column)
{
	return list_nth(sums->totals, column - sums->key_count - 1);
}

static int
add_addition(Sums *sums, const char *full, const char *each, const char *type)
{
	Total *total;
	int column = find_total(sums, full, &total);

	total->each = psprintf("(%s)::%s", each, type);
	total->shares =
		psprintf("sum(CASE w WHEN 1 THEN p%d ELSE w * p%d END)::%s", column, column, type);
	total->combined =
		psprintf("coalesce(stored.c%d + p%d, stored.c%d, p%d)", column, column, column, column);
	total->result = psprintf("p%d", column);
	return column;
}

/* The input is "*", or a column. Floats add counts exactly, and much faster than bigints do. */
static int
add_count(Sums *sums, const char *input)
{
	int column =
		add_addition(sums, psprintf("count(%s)", input),
					 input[0] == '*' ? "1" : psprintf("num_nonnulls(%s)", input), "bigint");

	total_at(sums, column)->shares = psprintf("sum((w * p%d)::float8)::bigint", column);
	return column;
}

/* A sum has as many decimals as the row with most. It is right if some row must have that many. */
static void
doubt_numeric_sum(Sums *sums, const char *input, bool fixed_scale, int sum, int count)
{
	char *sound = psprintf("scale(p%d) IS NOT NULL", sum);

	if (!fixed_scale)
	{
		int scales = add_addition(sums, psprintf("sum(scale(%s))", input),
								  psprintf("scale(%s)", input), "bigint");

		total_at(sums, sum)->gone =
			psprintf("coalesce(max(scale(p%d)) FILTER (WHERE w < 0), -1)", sum);
		sound = psprintf("gone%d < scale(p%d) OR min_scale(p%d) = scale(p%d) OR "
						 "p%d = scale(p%d) * p%d",
						 sum, sum, sum, sum, scales, sum, count);
	}
	sums->doubts =
		lappend(sums->doubts, psprintf("shrank AND p%d > 0 AND (%s) IS NOT TRUE", count, sound));
}

static int
add_sum(Sums *sums, const char *input, const Node *value)
{
	Oid type = exprType(value);
	int count = add_count(sums, input);
	int sum = add_addition(sums, psprintf("sum(%s)", input), input,
						   type == INT2OID || type == INT4OID ? "bigint" : "numeric");

	total_at(sums, sum)->result = psprintf("CASE WHEN p%d > 0 THEN p%d END", count, sum);
	if (type == NUMERICOID)
		doubt_numeric_sum(sums, input, exprTypmod(value) >= 0, sum, count);
	return sum;
}

/* LEAST and GREATEST give their first argument in a tie. That spares us finding an operator. */
static void
add_extreme(Sums *sums, const char *name, const char *input)
{
	const char *better = strcmp(name, "min") == 0 ? "least" : "greatest";
	Total *total;
	int column = find_total(sums, psprintf("%s(%s)", name, input), &total);

	sums->has_extremes = true;
	total->each = pstrdup(input);
	total->shares = psprintf("%s(p%d) FILTER (WHERE w > 0)", name, column);
	total->combined = psprintf("%s(stored.c%d, p%d)", better, column, column);
	total->gone = psprintf("%s(p%d) FILTER (WHERE w < 0)", name, column);
	total->result = psprintf("p%d", column);
	sums->doubts = lappend(
		sums->doubts, psprintf("num_nonnulls(gone%d) = 1 AND "
							   "distbucket.row_hash(%s(gone%d, p%d)) = distbucket.row_hash(gone%d)",
							   column, better, column, column, column));
}

static void
add_aggregate(Sums *sums, const char *name, const char *input, const Node *value)
{
	Total *total;

	if (strcmp(name, "count") == 0)
		add_count(sums, input);
	else if (strcmp(name, "sum") == 0)
		add_sum(sums, input, value);
	else if (strcmp(name, "avg") != 0)
		add_extreme(sums, name, input);
	else
	{
		int sum = add_sum(sums, input, value);

		find_total(sums, psprintf("avg(%s)", input), &total);
		total->result = psprintf("p%d::numeric / nullif(p%d, 0)", sum, add_count(sums, input));
	}
}

/* The keys keep their spelling if the hashes of all rows add up to as many times theirs. */
static void
doubt_spelling(Sums *sums, List *keys, List *names)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		char *hash;

		if (affected_keys_has_equalimage(lfirst(cell)))
			continue;
		hash = psprintf("distbucket.row_hash(%s)", sql_join(names, ", "));
		sums->doubts = lappend(
			sums->doubts, psprintf("shrank AND p%d <> %s::numeric * p%d",
								   add_addition(sums, psprintf("sum(%s)", hash), hash, "numeric"),
								   hash, add_count(sums, "*")));
		return;
	}
}

/* What the aggregate reads from a row, which is null if FILTER rejects the row; NULL for none. */
static Node *
value_of(const Aggref *aggregate)
{
	Expr *value = aggregate->args != NIL ? linitial_node(TargetEntry, aggregate->args)->expr
										 : (Expr *) makeBoolConst(true, false);
	CaseWhen *branch = makeNode(CaseWhen);
	CaseExpr *choice = makeNode(CaseExpr);

	if (aggregate->aggfilter == NULL)
		return aggregate->args != NIL ? (Node *) value : NULL;
	branch->expr = aggregate->aggfilter;
	branch->result = value;
	choice->casetype = exprType((Node *) value);
	choice->casecollid = exprCollation((Node *) value);
	choice->args = list_make1(branch);
	choice->defresult =
		(Expr *) makeNullConst(choice->casetype, exprTypmod((Node *) value), choice->casecollid);
	return (Node *) choice;
}

/*
 * Is the outer join under these groups to be split? That is so if it can be, and
 * nothing but a NaN could have a group recomputed.
 */
static bool
should_split_join(Query *groups, List *keys, List *aggregates)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		if (!affected_keys_has_equalimage(lfirst(cell)))
			return false;
	}
	foreach(cell, aggregates)
	{
		const Aggref *aggregate = lfirst(cell);
		const Node *value = value_of(aggregate);

		if (is_named(aggregate, "min") || is_named(aggregate, "max") ||
			(!is_named(aggregate, "count") && exprType(value) == NUMERICOID &&
			 exprTypmod(value) < 0))
			return false;
	}
	return outer_join_can_split(groups);
}

/*
 * Sums need the exact changes to their rows, for which an outer join or a
 * subquery would store all of those. That is a waste if each group is no more
 * than such an operator would recompute anyway.
 */
static bool
are_worthwhile(const Circuit *circuit, Query *groups, List *keys)
{
	Query *rows = tree_select(NIL, NIL);
	List *row_keys;

	rows->rtable = groups->rtable;
	rows->jointree = groups->jointree;
	if (affected_keys_is_linear(rows))
		return true;
	row_keys = affected_keys_row_keys(circuit, groups);
	return row_keys == NIL || list_difference(row_keys, keys) != NIL;
}

/* The outputs are what the grouped query has besides its keys. */
bool
sums_are_suitable(const Circuit *circuit, Query *groups, List *keys, List *outputs)
{
	return can_keep_all(keys, outputs) &&
		   (should_split_join(groups, keys, outputs) || are_worthwhile(circuit, groups, keys));
}

static char *
grouping_clause(List *keys)
{
	return keys != NIL ? psprintf(" GROUP BY %s", sql_join(keys, ", ")) : "";
}

/* A group keeps the spelling of its stored keys. */
static char *
merge_query(Sums *sums, List *keys, int row_width)
{
	List *each = lappend(list_copy(keys), psprintf("c%d AS w", row_width + 1));
	List *shares = lappend(list_copy(keys), "min(w) < 0 AS shrank");
	List *combined = list_make1("shrank");
	List *results = list_copy(keys);
	ListCell *cell;

	foreach(cell, keys)
	{
		const char *key = lfirst(cell);

		combined =
			lappend(combined, psprintf("coalesce(stored.%s, shares.%s) AS %s", key, key, key));
	}
	foreach(cell, sums->totals)
	{
		const Total *total = lfirst(cell);
		int column = sums->key_count + foreach_current_index(cell) + 1;

		results = lappend(results, total->result);
		if (total->each == NULL)
			continue;
		each = lappend(each, psprintf("%s AS p%d", total->each, column));
		shares = lappend(shares, psprintf("%s AS p%d", total->shares, column));
		combined = lappend(combined, psprintf("%s AS p%d", total->combined, column));
		if (total->gone == NULL)
			continue;
		shares = lappend(shares, psprintf("%s AS gone%d", total->gone, column));
		combined = lappend(combined, psprintf("gone%d", column));
	}

	return psprintf("SELECT %s, %s, (%s) IS TRUE FROM (SELECT %s FROM "
					"(SELECT %s FROM (SELECT %s FROM t1) changed%s) shares, t2 stored) combined",
					sql_join(results, ", "),
					keys != NIL ? psprintf("p%d > 0", add_count(sums, "*")) : "true",
					sql_join(lappend(sums->doubts, "false"), " OR "), sql_join(combined, ", "),
					sql_join(shares, ", "), sql_join(each, ", "), grouping_clause(keys));
}

/*
 * Takes FROM and WHERE from "groups". The operator's columns begin with the keys
 * and the aggregates.
 */
Operator *
sums_compile(Circuit *circuit, Query *groups, List *keys, List *aggregates)
{
	Sums sums = {.key_count = list_length(keys)};
	Lowering lowering = {1, list_copy(keys)};
	List *inputs = NIL;
	List *names = NIL;
	List *columns;
	Operator *rows;
	Operator *op;
	ListCell *cell;

	foreach(cell, keys)
		names = lappend(names, psprintf("c%d", foreach_current_index(cell) + 1));
	foreach(cell, aggregates)
	{
		Node *value = value_of(lfirst(cell));
		Total *total = palloc0(sizeof(Total));

		inputs = lappend(inputs, value != NULL
									 ? psprintf("c%d", tree_lower(&lowering, value, 0)->varattno)
									 : "*");
		total->full = psprintf("%s(%s)", get_func_name(lfirst_node(Aggref, cell)->aggfnoid),
							   (char *) llast(inputs));
		sums.totals = lappend(sums.totals, total);
	}
	foreach(cell, aggregates)
		add_aggregate(&sums, get_func_name(lfirst_node(Aggref, cell)->aggfnoid),
					  list_nth(inputs, foreach_current_index(cell)), value_of(lfirst(cell)));
	add_count(&sums, "*");
	doubt_spelling(&sums, keys, names);

	/* Two aggregates may have come to the same. */
	columns = list_copy(names);
	foreach(cell, sums.totals)
	{
		Total *first;

		find_total(&sums, ((Total *) lfirst(cell))->full, &first);
		((Total *) lfirst(cell))->result = first->result;
		columns = lappend(columns, first->full);
	}

	groups->targetList = tree_select(NIL, lowering.expressions)->targetList;
	rows = should_split_join(groups, keys, aggregates) ? outer_join_compile(circuit, groups)
													   : compile_rows(circuit, groups);
	rows->feeds_sums = true;
	groups = template_analyze(
		psprintf("SELECT %s FROM t1%s", sql_join(columns, ", "), grouping_clause(names)),
		list_make1(circuit_select(rows, list_length(lowering.expressions))));
	linitial(groups->rtable) = circuit_reference(rows);

	op = circuit_add(circuit, OPERATOR_SUMS, "aggregate", list_make1(groups), NULL);
	op->merge = merge_query(&sums, names, rows->type->natts);
	op->has_extremes = sums.has_extremes;
	affected_keys_make(op, tree_columns(1, rows->type, sums.key_count));
	return op;
}
