/*
 * target.h
 *	  Finding the rows of a materialized table that a delta deletes.
 */
#ifndef DISTBUCKET_TARGET_H
#define DISTBUCKET_TARGET_H

#include "distribution/scheme/layout.h"
#include "ivm/exec/circuit_state.h"
#include "mattable/apply/updates.h"
#include "query/difference.h"

/* What a delta does to the table. */
typedef struct TargetChanges
{
	Difference *difference;
	Updates *updates; /* that are known besides; or NULL */
} TargetChanges;

extern void target_offer_as_store(Oid table, CircuitState *state);
extern TargetChanges target_changes(const Layout *layout, Delta *delta);

#endif
