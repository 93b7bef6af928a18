/*
 * aggregate_calls.h
 *	  What a call of an aggregate computes, and from what.
 */
#ifndef DISTBUCKET_AGGREGATE_CALLS_H
#define DISTBUCKET_AGGREGATE_CALLS_H

#include "nodes/primnodes.h"

/* Each takes up to six columns, and a stored row must fit on a page. */
#define MAX_AGGREGATES 100

extern bool aggregate_is_built_in(const Aggref *aggregate);
extern bool aggregate_is_named(const Aggref *aggregate, const char *name);
extern bool aggregate_is_exact_sum(const Aggref *aggregate);
extern bool aggregate_is_extreme(const Aggref *aggregate);
extern Node *aggregate_value(const Aggref *aggregate);

#endif
