/*
 * clock.h
 *	  Expressions that read the clock of a refresh.
 */
#ifndef DISTBUCKET_CLOCK_H
#define DISTBUCKET_CLOCK_H

#include "datatype/timestamp.h"
#include "nodes/params.h"
#include "nodes/parsenodes.h"

/* The numbers of the parameters that stand for the clock. */
typedef enum ClockReading
{
	CLOCK_PRESENT = 1,
	CLOCK_PREVIOUS /* that of the refresh before */
} ClockReading;

extern TimestampTz clock_reading(TimestampTz time);
extern bool clock_is_named(const Node *node);
extern void *clock_parameterize(void *expression);
extern void clock_parameterize_conditions(Query *query);

extern bool clock_is_read(void *node);
extern bool clock_is_bound(Node *node);
extern void *clock_as_previous(void *node);
extern void *clock_fix(void *node, TimestampTz clock);
extern Const *clock_evaluate(Expr *bound, TimestampTz clock);
extern ParamListInfo clock_parameters(TimestampTz present, TimestampTz previous);

#endif
