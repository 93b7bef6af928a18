/*
 * fallback_cost.h
 *	  When a full refresh is the cheaper one.
 */
#ifndef DISTBUCKET_FALLBACK_COST_H
#define DISTBUCKET_FALLBACK_COST_H

#include "executor/tuptable.h"

#include "ivm/circuit/circuit.h"

extern int64 fallback_cost_for_changes(const Circuit *circuit);
extern int64 fallback_cost_for_rows(const Circuit *circuit);
extern void fallback_cost_restrain(const Circuit *circuit, Query *term);
extern void fallback_cost_spend(TupleTableSlot *row, void *allowance);

#endif
