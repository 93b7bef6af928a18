/*
 * planner.h
 *	  The planner and executor hooks.
 */
#ifndef DISTBUCKET_PLANNER_H
#define DISTBUCKET_PLANNER_H

#include "executor/executor.h"
#include "optimizer/planner.h"

extern PlannedStmt *planner_plan(Query *query, const char *text, int options,
								 ParamListInfo parameters, planner_hook_type next);
extern void planner_start(QueryDesc *execution, int flags, ExecutorStart_hook_type next);

#endif
