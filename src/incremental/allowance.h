/*
 * allowance.h
 *	  When a full refresh is the cheaper one.
 */
#ifndef DISTBUCKET_ALLOWANCE_H
#define DISTBUCKET_ALLOWANCE_H

#include "incremental/circuit.h"

extern int64 allowance_for_changes(const Circuit *circuit);
extern int64 allowance_for_rows(const Circuit *circuit);

#endif
