/*
 * apply.h
 *	  Writing to a materialized table.
 */
#ifndef DISTBUCKET_APPLY_H
#define DISTBUCKET_APPLY_H

#include "catalog/state.h"
#include "layout/layout.h"
#include "refresh/difference.h"

extern void apply_difference(Layout *layout, Difference *difference, RefreshState *state,
							 RefreshRun *run);

#endif
