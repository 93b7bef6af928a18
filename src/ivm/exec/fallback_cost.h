/*
 * fallback_cost.h
 *	  When a full refresh is the cheaper one.
 */
#ifndef DISTBUCKET_FALLBACK_COST_H
#define DISTBUCKET_FALLBACK_COST_H

#include "catalog/refresh_state.h"
#include "ivm/exec/circuit_state.h"

extern bool fallback_cost_has_rows(Oid table, double wanted);

extern void fallback_cost_note_full(const Circuit *circuit, RefreshCosts *costs,
									int64 microseconds);
extern void fallback_cost_note_incremental(RefreshCosts *costs, int64 changes, int64 microseconds);

extern StepResult fallback_cost_read_changes(CircuitState *state, RefreshCosts *costs,
											 int64 *changes);
extern void fallback_cost_limit_joins(CircuitState *state);
extern bool fallback_cost_admit_crossed(const CircuitState *state, int64 rows);
extern bool fallback_cost_admit_derived(const OperatorState *state, int64 rows);
extern void fallback_cost_limit_recursion(const Circuit *circuit);
extern bool fallback_cost_admit_term(const CircuitState *state, Query *term);

#endif
