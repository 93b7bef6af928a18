/*
 * placeholder_plan.h
 *	  A generic plan that is replaced as the executor starts.
 */
#ifndef DISTBUCKET_PLACEHOLDER_PLAN_H
#define DISTBUCKET_PLACEHOLDER_PLAN_H

#include "nodes/plannodes.h"

typedef enum StandInKind
{
	STAND_IN_NONE,	  /* a real plan */
	STAND_IN_LOOKUP,  /* see single_bucket_plan.c */
	STAND_IN_DEFERRED /* see force_custom_plan.c */
} StandInKind;

extern void stand_in_register(void);
extern void stand_in_make(PlannedStmt *plan, StandInKind kind, Query *query, int options);

extern StandInKind stand_in_kind(const PlannedStmt *plan);
extern Query *stand_in_query(const PlannedStmt *plan);
extern int stand_in_options(const PlannedStmt *plan, int executor_flags);

#endif
