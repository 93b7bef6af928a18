/*
 * replan.h
 *	  Keeping a query's plan as new as its snapshot.
 */
#ifndef DISTBUCKET_REPLAN_H
#define DISTBUCKET_REPLAN_H

#include "executor/execdesc.h"
#include "optimizer/planner.h"

#include "planner/saved_query.h"

extern PlannedStmt *replan_plan(Query *query, const char *text, int options,
								ParamListInfo parameters, planner_hook_type next);
extern const SavedQuery *replan_query_if_outdated(const QueryDesc *execution);

#endif
