/*
 * force_custom_plan.h
 *	  Statements that are not planned until their bucket key is known.
 */
#ifndef DISTBUCKET_FORCE_CUSTOM_PLAN_H
#define DISTBUCKET_FORCE_CUSTOM_PLAN_H

#include "optimizer/planner.h"

extern bool force_custom_is_wanted(List *tables);
extern PlannedStmt *force_custom_plan(Query *query, const char *text, int options,
									  planner_hook_type planner);

#endif
