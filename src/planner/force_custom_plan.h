/*
 * force_custom_plan.h
 *	  Statements that are not planned until their bucket key is known.
 */
#ifndef DISTBUCKET_FORCE_CUSTOM_PLAN_H
#define DISTBUCKET_FORCE_CUSTOM_PLAN_H

#include "executor/execdesc.h"
#include "optimizer/planner.h"

#include "planner/bucket_plan.h"

extern bool force_custom_is_wanted(List *tables);
extern PlannedStmt *force_custom_plan(Query *query, const char *text, int options,
									  planner_hook_type planner);
extern BucketPlan *force_custom_choose_plan(QueryDesc *execution, int flags);

#endif
