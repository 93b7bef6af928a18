/*
 * time_range.c
 *	  Turn a range of date_trunc(), date_bin(), a cast or the like into one of its argument.
 *
 * No index can hold date_trunc('day', ts) of a timestamptz, but one on ts serves the range that
 * the day covers. The range may be too wide, and is never too narrow, so the condition that it
 * comes from must still be tested.
 *
 * Local time is not monotonic. In Havana the hour after midnight comes twice on one day of the
 * year, and PostgreSQL takes the later midnight for the start of that day. So an end of a range
 * is converted with each UTC offset that holds a day before it, at it, or a day after it, and the
 * outermost result is taken. Like PostgreSQL, we assume that a zone's changes are two days apart.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/tree/time_range.h"

/* More than any zone's clock has ever jumped by. */
#define ZONE_REACH (25 * USECS_PER_HOUR)

/* Longer lengths are not followed, so that no arithmetic on them overflows. */
#define MAX_DAYS 1000000

/* Each function that is followed can make the ends of a range nine times as long to write. */
#define MAX_STEPS 3

typedef enum TimeStepKind
{
	TIME_STEP_NONE,
	TIME_STEP_TRUNCATE,
	TIME_STEP_BIN,
	TIME_STEP_CONVERT, /* between date, timestamp and timestamptz */
	TIME_STEP_ADD
} TimeStepKind;

/* A function of one time, whose other arguments are constants. */
typedef struct TimeStep
{
	TimeStepKind kind;
	Expr **argument;
	Expr *unit;		 /* the name of the unit to truncate to */
	Interval length; /* of that unit, of a bin, or to be added */
	Expr *zone;		 /* NULL for the setting */
} TimeStep;

static const struct
{
	int unit;
	Interval length;
} unit_lengths[] = {
	{DTK_MILLISEC, {.time = 1000}},
	{DTK_SECOND, {.time = USECS_PER_SEC}},
	{DTK_MINUTE, {.time = USECS_PER_MINUTE}},
	{DTK_HOUR, {.time = USECS_PER_HOUR}},
	{DTK_DAY, {.day = 1}},
	{DTK_WEEK, {.day = 7}},
	{DTK_MONTH, {.month = 1}},
	{DTK_QUARTER, {.month = 3}},
	{DTK_YEAR, {.month = MONTHS_PER_YEAR}},
};

/* Returns the value's base type. A cast takes a column of a domain without relabeling it. */
static Oid
type_of(const Expr *value)
{
	return getBaseType(exprType((const Node *) value));
}

bool
time_range_has_type(const Expr *value)
{
	return type_of(value) == DATEOID || type_of(value) == TIMESTAMPOID ||
		   type_of(value) == TIMESTAMPTZOID;
}

static Expr *
call(Oid function, List *arguments)
{
	return (Expr *) makeFuncExpr(function, get_func_rettype(function), copyObject(arguments),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

/* Converts between date, timestamp and timestamptz. */
Expr *
time_range_cast(Expr *value, Oid type)
{
	return (Expr *) coerce_to_target_type(NULL, (Node *) value, type_of(value), type, -1,
										  COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
}

static Expr *
add_interval(Expr *value, Interval length)
{
	Interval *copy = palloc(sizeof(Interval));

	*copy = length;
	return call(type_of(value) == TIMESTAMPOID ? F_TIMESTAMP_PL_INTERVAL
											   : F_TIMESTAMPTZ_PL_INTERVAL,
				list_make2(value, makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval),
											IntervalPGetDatum(copy), false, false)));
}

/* Adds days to a date, or microseconds to a timestamp. */
Expr *
time_range_shift(Expr *value, int64 units)
{
	if (units == 0)
		return value;
	if (type_of(value) != DATEOID)
		return add_interval(value, (Interval){.time = units});
	return call(F_DATE_PLI,
				list_make2(value, makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
											Int32GetDatum((int32) units), false, true)));
}

/*
 * Returns a number of days as it is, or an interval in microseconds, with the days of 24 hours
 * and the months of 30 days by which intervals compare. PG_INT64_MAX if it is null or too long.
 */
int64
time_range_units(const Const *length)
{
	const Interval *span;
	int64 days;

	if (length->constisnull || (length->consttype != INT4OID && length->consttype != INTERVALOID))
		return PG_INT64_MAX;
	if (length->consttype == INT4OID)
	{
		days = DatumGetInt32(length->constvalue);
		return days > -MAX_DAYS && days < MAX_DAYS ? days : PG_INT64_MAX;
	}
	span = DatumGetIntervalP(length->constvalue);
	days = (int64) span->month * DAYS_PER_MONTH + span->day + span->time / USECS_PER_DAY;
	return days > -MAX_DAYS && days < MAX_DAYS ? days * USECS_PER_DAY + span->time % USECS_PER_DAY
											   : PG_INT64_MAX;
}

/* Returns LEAST or GREATEST of values of one type, which has no collation. */
Expr *
time_range_extreme(MinMaxOp which, List *values)
{
	MinMaxExpr *result = makeNode(MinMaxExpr);

	result->minmaxtype = type_of(linitial(values));
	result->op = which;
	result->args = copyObject(values);
	result->location = -1;
	return (Expr *) result;
}

/* Compares two values by an operator of the right one's B-tree family. NULL if there is none. */
Expr *
time_range_compare(Expr *left, int16 strategy, Expr *right)
{
	Oid member =
		get_opfamily_member(lookup_type_cache(type_of(right), TYPECACHE_BTREE_OPFAMILY)->btree_opf,
							type_of(left), type_of(right), strategy);

	return OidIsValid(member) ? make_opclause(member, BOOLOID, false, copyObject(left),
											  copyObject(right), InvalidOid, InvalidOid)
							  : NULL;
}

static bool
is_constant(const Expr *value)
{
	return IsA(value, Const) && !((const Const *) value)->constisnull;
}

static Expr **
argument_at(List *arguments, int index)
{
	return (Expr **) &lfirst(list_nth_cell(arguments, index));
}

static TimeStep
truncation(List *arguments)
{
	TimeStep step = {.argument = argument_at(arguments, 1),
					 .unit = linitial(arguments),
					 .zone = list_length(arguments) > 2 ? lthird(arguments) : NULL};
	char *name;
	int unit;

	if (!is_constant(step.unit) || (step.zone != NULL && !is_constant(step.zone)))
		return step;
	name = TextDatumGetCString(((Const *) step.unit)->constvalue);
	if (DecodeUnits(0, downcase_truncate_identifier(name, (int) strlen(name), false), &unit) !=
		UNITS)
		return step;
	for (size_t i = 0; i < lengthof(unit_lengths); i++)
	{
		if (unit_lengths[i].unit != unit)
			continue;
		step.kind = TIME_STEP_TRUNCATE;
		step.length = unit_lengths[i].length;
	}
	return step;
}

/* Is the value a constant interval without months, which are of no one length? */
static bool
is_fixed_length(const Expr *value)
{
	return is_constant(value) && time_range_units((const Const *) value) != PG_INT64_MAX &&
		   DatumGetIntervalP(((const Const *) value)->constvalue)->month == 0;
}

/* Is the value a constant, perhaps converted? A bin from any other origin might be null. */
static bool
is_fixed_origin(Expr *value)
{
	return is_constant(time_range_column(value));
}

static TimeStep
addition(List *arguments, int sign)
{
	const Interval *span;

	if (!is_fixed_length(lsecond(arguments)))
		return (TimeStep){.kind = TIME_STEP_NONE};
	span = DatumGetIntervalP(lsecond_node(Const, arguments)->constvalue);
	return (TimeStep){.kind = TIME_STEP_ADD,
					  .argument = argument_at(arguments, 0),
					  .length = {.time = sign * span->time, .day = sign * span->day}};
}

static TimeStep
step_of_call(Oid function, List *arguments)
{
	switch (function)
	{
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			return truncation(arguments);
		case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
		case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
			if (!is_fixed_length(linitial(arguments)) || !is_fixed_origin(lthird(arguments)))
				break;
			return (TimeStep){.kind = TIME_STEP_BIN,
							  .argument = argument_at(arguments, 1),
							  .length = {.time = time_range_units(linitial(arguments))}};
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_TIMESTAMP_DATE:
		case F_TIMESTAMP_TIMESTAMPTZ:
		case F_TIMESTAMPTZ_DATE:
		case F_TIMESTAMPTZ_TIMESTAMP:
			return (TimeStep){.kind = TIME_STEP_CONVERT, .argument = argument_at(arguments, 0)};
		case F_TIMEZONE_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			if (!is_constant(linitial(arguments)))
				break;
			return (TimeStep){.kind = TIME_STEP_CONVERT,
							  .argument = argument_at(arguments, 1),
							  .zone = linitial(arguments)};
		case F_TIMESTAMP_PL_INTERVAL:
		case F_TIMESTAMPTZ_PL_INTERVAL:
			return addition(arguments, 1);
		case F_TIMESTAMP_MI_INTERVAL:
		case F_TIMESTAMPTZ_MI_INTERVAL:
			return addition(arguments, -1);
		default:
			break;
	}
	return (TimeStep){.kind = TIME_STEP_NONE};
}

static TimeStep
step_of(Expr *expression)
{
	if (IsA(expression, FuncExpr))
		return step_of_call(((FuncExpr *) expression)->funcid, ((FuncExpr *) expression)->args);
	if (IsA(expression, OpExpr))
		return step_of_call(get_opcode(((OpExpr *) expression)->opno),
							((OpExpr *) expression)->args);
	return (TimeStep){.kind = TIME_STEP_NONE};
}

/* Returns where the expression has the argument that a range of it can be followed to, or NULL. */
Expr **
time_range_argument(Expr *expression)
{
	TimeStep step = step_of(expression);

	return step.kind != TIME_STEP_NONE ? step.argument : NULL;
}

/* Returns what a range of the expression can be followed to in the end. That may be itself. */
Expr *
time_range_column(Expr *expression)
{
	for (int steps = 0; steps < MAX_STEPS && time_range_argument(expression) != NULL; steps++)
		expression = *time_range_argument(expression);
	return expression;
}

/* Converts a timestamp to a timestamptz or back, with each of the offsets around it. */
static List *
conversions_around(Expr *value, Expr *zone)
{
	bool is_local = type_of(value) == TIMESTAMPOID;
	List *results = NIL;

	for (int64 shift = -ZONE_REACH; shift <= ZONE_REACH; shift += ZONE_REACH)
	{
		Expr *near = time_range_shift(value, shift);

		near = zone == NULL
				   ? time_range_cast(near, is_local ? TIMESTAMPTZOID : TIMESTAMPOID)
				   : call(is_local ? F_TIMEZONE_TEXT_TIMESTAMP : F_TIMEZONE_TEXT_TIMESTAMPTZ,
						  list_make2(zone, near));
		results = lappend(results, time_range_shift(near, -shift));
	}
	return results;
}

/* Returns the local times for a range of instants, or the instants for a range of local times. */
static TimeRange
across_zone(TimeRange range, Expr *zone)
{
	return (TimeRange){time_range_extreme(IS_LEAST, conversions_around(range.low, zone)),
					   time_range_extreme(IS_GREATEST, conversions_around(range.high, zone))};
}

/* Returns the timestamps whose dates are in a range, or the dates whose midnights are. */
static TimeRange
across_date(TimeRange range)
{
	if (type_of(range.low) == DATEOID)
		return (TimeRange){
			time_range_cast(range.low, TIMESTAMPOID),
			time_range_shift(time_range_cast(range.high, TIMESTAMPOID), USECS_PER_DAY - 1)};
	return (TimeRange){time_range_cast(time_range_shift(range.low, USECS_PER_DAY - 1), DATEOID),
					   time_range_cast(range.high, DATEOID)};
}

/* Returns the values of a type that convert to those in the range. */
static TimeRange
before_conversion(TimeRange range, Oid type, Expr *zone)
{
	if (type_of(range.low) == DATEOID)
		range = across_date(range);
	else if (type_of(range.low) == TIMESTAMPTZOID)
		range = across_zone(range, zone);
	if (type == TIMESTAMPOID)
		return range;
	return type == DATEOID ? across_date(range) : across_zone(range, zone);
}

/* Returns the start of the unit that follows the one with the timestamp. */
static Expr *
next_unit(const TimeStep *step, Expr *value)
{
	return add_interval(call(F_DATE_TRUNC_TEXT_TIMESTAMP, list_make2(step->unit, value)),
						step->length);
}

/* Returns the arguments for which the step's result is in the range. */
static TimeRange
before_step(const TimeStep *step, TimeRange range)
{
	Oid type = type_of(*step->argument);
	bool is_zoned = type == TIMESTAMPTZOID;
	int64 time = step->length.time;

	if (step->kind == TIME_STEP_CONVERT)
		return before_conversion(range, type, step->zone);

	/* Before 15.7, date_bin() put a time on a boundary before its origin in the bin before. */
	if (step->kind == TIME_STEP_BIN)
		return (TimeRange){range.low, time_range_shift(range.high, time)};

	/* Truncating to less than a day keeps the UTC offset. */
	if (step->kind == TIME_STEP_TRUNCATE && is_zoned && time != 0)
		return (TimeRange){range.low, time_range_shift(range.high, time - 1)};

	/* An interval's days are added on the local clock, and then its time. */
	if (step->kind == TIME_STEP_ADD)
	{
		range =
			(TimeRange){time_range_shift(range.low, -time), time_range_shift(range.high, -time)};
		if (step->length.day == 0)
			return range;
	}
	if (is_zoned)
		range = across_zone(range, step->zone);
	if (step->kind == TIME_STEP_ADD)
		range = (TimeRange){add_interval(range.low, (Interval){.day = -step->length.day}),
							add_interval(range.high, (Interval){.day = -step->length.day})};
	else
		range = (TimeRange){next_unit(step, time_range_shift(range.low, -1)),
							time_range_shift(next_unit(step, range.high), -1)};
	return is_zoned ? across_zone(range, step->zone) : range;
}

/*
 * Returns a condition on time_range_column() that holds wherever the expression is in the range.
 * Their types are the same.
 */
Expr *
time_range_condition(Expr *expression, TimeRange range)
{
	Assert(time_range_has_type(expression) && type_of(range.low) == type_of(expression));
	for (int steps = 0; steps < MAX_STEPS; steps++)
	{
		TimeStep step = step_of(expression);

		if (step.kind == TIME_STEP_NONE)
			break;
		range = before_step(&step, range);
		expression = *step.argument;
	}
	return make_andclause(
		list_make2(time_range_compare(expression, BTGreaterEqualStrategyNumber, range.low),
				   time_range_compare(expression, BTLessEqualStrategyNumber, range.high)));
}
