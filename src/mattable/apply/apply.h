/*
 * apply.h
 *	  Writing to a materialized table.
 */
#ifndef DISTBUCKET_APPLY_H
#define DISTBUCKET_APPLY_H

#include "catalog/refresh_state.h"
#include "distribution/scheme/layout.h"
#include "mattable/apply/updates.h"
#include "query/difference.h"

extern bool apply_is_verbatim(Oid table);
extern void apply_with_updates(Layout *layout, Difference *difference, Updates *known,
							   RefreshState *state, RefreshRun *run);
extern void apply_difference(Layout *layout, Difference *difference, RefreshState *state,
							 RefreshRun *run);

#endif
