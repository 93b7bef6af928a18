/*
 * plan_cache.h
 *	  The plans and analyzed templates of a circuit, kept between refreshes.
 */
#ifndef DISTBUCKET_PLAN_CACHE_H
#define DISTBUCKET_PLAN_CACHE_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

typedef struct PlanCache PlanCache;

/* Returns the query that the planner is to get in place of this one. */
typedef Query *(*QueryExpander)(const Query *query, const void *argument);

extern PlanCache *plan_cache_create(void);
extern PlannedStmt *plan_cache_plan(PlanCache *cache, const Query *query, List *stores,
									QueryExpander expand, const void *argument);
extern Query *plan_cache_template(PlanCache *cache, const char *sql, List *inputs);

#endif
