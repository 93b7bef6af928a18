/*
 * fallback_cost.h
 *	  When a full refresh is the cheaper one.
 */
#ifndef DISTBUCKET_FALLBACK_COST_H
#define DISTBUCKET_FALLBACK_COST_H

#include "ivm/exec/circuit_state.h"

extern void fallback_cost_limit_changes(CircuitState *state);
extern void fallback_cost_limit_joins(CircuitState *state);
extern bool fallback_cost_admit_term(const CircuitState *state, Query *term);

#endif
