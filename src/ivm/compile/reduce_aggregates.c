/*
 * reduce_aggregates.c
 *	  Rewrite aggregates as formulas over counts and exact sums, which op_aggregate.c adds up.
 *
 * A full and an incremental refresh evaluate the same formula on the same numbers, so they give
 * the same bytes. Those are also PostgreSQL's own, but for floats: it rounds after each row, so
 * that its result depends on their order. Here the exact result is rounded once.
 *
 * In the formulas, c1 is the aggregate's argument.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "datatype/timestamp.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_func.h"

#include "ivm/compile/compile.h"
#include "ivm/operators/aggregate_calls.h"
#include "ivm/tree/template.h"

#define EXACT_SUM "distbucket.exact_sum(distbucket.exact_power(c1, 1))"
#define EXACT_SQUARES "distbucket.exact_sum(distbucket.exact_power(c1, 2))"

/* NaN counts as both infinities, as their sum is NaN. It sorts after them. */
#define HAS_PLUS_INFINITY "count(*) FILTER (WHERE c1 >= 'Infinity') > 0"
#define HAS_MINUS_INFINITY "count(*) FILTER (WHERE c1 = '-Infinity' OR c1 = 'NaN') > 0"

typedef struct Spread
{
	const char *name;
	int correction; /* Bessel's: 1 for a sample, 0 for a population */
	bool is_root;
} Spread;

static const Spread spreads[] = {
	{"variance", 1, false}, {"var_samp", 1, false},	  {"var_pop", 0, false},
	{"stddev", 1, true},	{"stddev_samp", 1, true}, {"stddev_pop", 0, true},
};

/*
 * Writes the float8 that is nearest to a quotient of numerics. The further digits keep the
 * division from rounding first. The cast would refuse what is under half the least float8.
 */
static char *
float_quotient(const char *dividend, const char *divisor)
{
	return psprintf("CASE WHEN abs(%s) < 2.4703282292062328e-324 * (%s) THEN 0 "
					"ELSE (round(%s, scale(%s) + 80) / (%s))::float8 END",
					dividend, divisor, dividend, dividend, divisor);
}

static char *
float_or_infinity(const char *finite)
{
	return psprintf("CASE WHEN " HAS_PLUS_INFINITY " AND " HAS_MINUS_INFINITY " THEN 'NaN' "
					"WHEN " HAS_PLUS_INFINITY " THEN 'Infinity' "
					"WHEN " HAS_MINUS_INFINITY " THEN '-Infinity' ELSE %s END",
					finite);
}

/* Writes the sum of floats. A numeric has no -0, which is the sum of nothing but itself. */
static char *
float_sum(const char *type)
{
	return float_or_infinity(
		psprintf("CASE WHEN count(*) FILTER (WHERE c1 = 0 AND c1::text = '-0') = "
				 "nullif(count(c1), 0) THEN '-0' ELSE " EXACT_SUM "::%s END",
				 type));
}

static char *
spread_divisor(const Spread *spread)
{
	return psprintf("count(c1)::numeric * (count(c1) - %d)", spread->correction);
}

static char *
float_spread(const Spread *spread)
{
	return psprintf("CASE WHEN count(c1) <= %d THEN NULL "
					"WHEN " HAS_PLUS_INFINITY " OR " HAS_MINUS_INFINITY
					" THEN 'NaN' ELSE %s(%s) END",
					spread->correction, spread->is_root ? "sqrt" : "",
					float_quotient("count(c1) * " EXACT_SQUARES " - " EXACT_SUM " * " EXACT_SUM,
								   spread_divisor(spread)));
}

/*
 * Writes the variance or standard deviation of integers or numerics. The root has the scale of
 * the variance. It is first taken to so many digits that rounding twice makes no difference.
 */
static char *
exact_spread(const Spread *spread)
{
	const char *dividend = "(count(c1) * distbucket.exact_sum(c1::numeric * c1) - "
						   "sum(c1)::numeric * sum(c1))";
	char *result = psprintf("(%s / (%s))", dividend, spread_divisor(spread));

	if (spread->is_root)
		result = psprintf("round(sqrt(round(%s, 2 * length(%s::text) + 4)), scale(%s))", result,
						  result, result);
	return psprintf("CASE WHEN count(c1) <= %d THEN NULL WHEN %s = 'NaN' THEN 'NaN' "
					"WHEN %s <= 0 THEN 0 ELSE %s END",
					spread->correction, dividend, dividend, result);
}

/* Writes the sum of intervals, whose months, days and microseconds are added apart. */
static char *
interval_sum(void)
{
	char *finite =
		"make_interval(months => distbucket.exact_sum(extract(year FROM c1) * 12 + "
		"extract(month FROM c1))::int, "
		"days => (distbucket.exact_sum(extract(day FROM c1)) FILTER (WHERE isfinite(c1)))::int) + "
		"(distbucket.exact_sum((extract(hour FROM c1) * 60 + extract(minute FROM c1)) * 60000000 + "
		"extract(microseconds FROM c1))::bigint::text || ' microseconds')::interval";

#ifdef INTERVAL_NOT_FINITE
	/* Adding opposite infinities raises the error that sum() does. */
	return psprintf("CASE WHEN count(*) FILTER (WHERE c1 = 'infinity') > 0 THEN 'infinity' + "
					"CASE WHEN count(*) FILTER (WHERE c1 = '-infinity') > 0 "
					"THEN interval '-infinity' ELSE '0' END "
					"WHEN count(*) FILTER (WHERE c1 = '-infinity') > 0 THEN '-infinity' "
					"ELSE %s END",
					finite);
#else
	return finite;
#endif
}

/* Have our functions been created? They have not until the extension is updated from 0.1. */
static bool
has_exact_sum(void)
{
	return OidIsValid(LookupFuncName(list_make2(makeString("distbucket"), makeString("exact_sum")),
									 1, (Oid[]){NUMERICOID}, true));
}

/* Returns the formula for the aggregate without its DISTINCT, or NULL if there is none. */
static const char *
formula_for(const Aggref *aggregate)
{
	Oid type;
	bool is_float;

	if (!aggregate_is_built_in(aggregate) || list_length(aggregate->aggargtypes) != 1 ||
		!has_exact_sum())
		return NULL;
	type = linitial_oid(aggregate->aggargtypes);
	is_float = type == FLOAT4OID || type == FLOAT8OID;

	if (aggregate_is_named(aggregate, "bool_and") || aggregate_is_named(aggregate, "every"))
		return "CASE WHEN count(c1) > 0 THEN count(*) FILTER (WHERE c1) = count(c1) END";
	if (aggregate_is_named(aggregate, "bool_or"))
		return "CASE WHEN count(c1) > 0 THEN count(*) FILTER (WHERE c1) > 0 END";
	if (aggregate_is_named(aggregate, "sum") && is_float)
		return float_sum(type == FLOAT4OID ? "float4" : "float8");
	if (aggregate_is_named(aggregate, "avg") && is_float)
		return float_or_infinity(float_quotient(EXACT_SUM, "count(c1)"));
	if (aggregate_is_named(aggregate, "sum") && type == INTERVALOID)
		return interval_sum();
	if (aggregate_is_named(aggregate, "avg") && type == INTERVALOID)
		return psprintf("(%s) / count(c1)", interval_sum());
	for (size_t i = 0; i < lengthof(spreads); i++)
	{
		if (aggregate_is_named(aggregate, spreads[i].name))
			return is_float ? float_spread(&spreads[i]) : exact_spread(&spreads[i]);
	}
	return NULL;
}

/* Is there a formula for the aggregate, once its DISTINCT has been dealt with? */
bool
reduce_aggregates_knows(const Aggref *aggregate)
{
	return formula_for(aggregate) != NULL;
}

static Node *
put_argument(Node *node, int depth, void *value)
{
	return IsA(node, Var) ? copyObject((Node *) value) : NULL;
}

/* Rewrites the targets that are such aggregates, in place. Returns false if none is. */
bool
reduce_aggregates(List *targets)
{
	bool found = false;
	ListCell *cell;

	if (list_length(targets) > MAX_AGGREGATES)
		return false;
	foreach(cell, targets)
	{
		TargetEntry *target = lfirst(cell);
		const Aggref *aggregate = (Aggref *) target->expr;
		const char *formula = formula_for(aggregate);
		Node *value;
		Query *query;

		if (formula == NULL || aggregate->aggdistinct != NIL)
			continue;
		value = aggregate_value(aggregate);
		query = template_analyze(psprintf("SELECT %s FROM t1", formula),
								 list_make1(tree_select(NIL, list_make1(value))));
		target->expr =
			tree_replace(linitial_node(TargetEntry, query->targetList)->expr, put_argument, value);
		Assert(exprType((Node *) target->expr) == aggregate->aggtype);
		found = true;
	}
	return found;
}
