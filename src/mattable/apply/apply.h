/*
 * apply.h
 *	  Writing to a materialized table.
 */
#ifndef DISTBUCKET_APPLY_H
#define DISTBUCKET_APPLY_H

#include "catalog/refresh_state.h"
#include "distribution/scheme/layout.h"
#include "query/difference.h"

extern void apply_difference(Layout *layout, Difference *difference, RefreshState *state,
							 RefreshRun *run);

#endif
