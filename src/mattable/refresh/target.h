/*
 * target.h
 *	  Finding the rows of a materialized table that a delta deletes.
 */
#ifndef DISTBUCKET_TARGET_H
#define DISTBUCKET_TARGET_H

#include "distribution/scheme/layout.h"
#include "ivm/exec/circuit_state.h"
#include "query/difference.h"

extern void target_offer_as_store(Oid table, CircuitState *state);
extern Difference *target_difference(const Layout *layout, Delta *delta);

#endif
