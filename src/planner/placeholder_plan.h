/*
 * placeholder_plan.h
 *	  A generic plan that is replaced as the executor starts.
 */
#ifndef DISTBUCKET_PLACEHOLDER_PLAN_H
#define DISTBUCKET_PLACEHOLDER_PLAN_H

#include "nodes/plannodes.h"

#include "planner/saved_query.h"

typedef enum PlaceholderKind
{
	PLACEHOLDER_NONE,		   /* a real plan */
	PLACEHOLDER_SINGLE_BUCKET, /* see single_bucket_plan.c */
	PLACEHOLDER_CUSTOM		   /* see force_custom_plan.c */
} PlaceholderKind;

extern void placeholder_plan_register(void);
extern void placeholder_plan_make(PlannedStmt *plan, PlaceholderKind kind, Query *query,
								  int options);

extern PlaceholderKind placeholder_plan_kind(const PlannedStmt *plan);
extern const SavedQuery *placeholder_plan_query(const PlannedStmt *plan);

#endif
