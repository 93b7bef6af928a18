/*
 * time_range.h
 *	  From the values of a time bucket to the range of the column that it is computed from.
 */
#ifndef DISTBUCKET_TIME_RANGE_H
#define DISTBUCKET_TIME_RANGE_H

#include "datatype/timestamp.h"
#include "nodes/primnodes.h"

/* Both ends are included, and are expressions of one type. */
typedef struct TimeRange
{
	Expr *low;
	Expr *high;
} TimeRange;

extern Expr **time_range_argument(Expr *expression);
extern Expr *time_range_column(Expr *expression);
extern Expr *time_range_condition(Expr *expression, TimeRange range);

extern bool time_range_has_type(const Expr *value);
extern Expr *time_range_cast(Expr *value, Oid type);
extern Expr *time_range_shift(Expr *value, int64 units);
extern int64 time_range_units(const Const *length);
extern Expr *time_range_extreme(MinMaxOp which, List *values);
extern Expr *time_range_compare(Expr *left, int16 strategy, Expr *right);

#endif
