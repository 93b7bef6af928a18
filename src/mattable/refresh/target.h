/*
 * target.h
 *	  Finding the rows of a materialized table that a delta deletes.
 */
#ifndef DISTBUCKET_TARGET_H
#define DISTBUCKET_TARGET_H

#include "distribution/scheme/layout.h"
#include "ivm/exec/delta.h"
#include "query/difference.h"

extern Difference *target_difference(const Layout *layout, Delta *delta);

#endif
