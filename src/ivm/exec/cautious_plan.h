/*
 * cautious_plan.h
 *	  Planning a query over whole inputs so that a low estimate does little harm.
 */
#ifndef DISTBUCKET_CAUTIOUS_PLAN_H
#define DISTBUCKET_CAUTIOUS_PLAN_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

extern PlannedStmt *cautious_plan(Query *query);

#endif
