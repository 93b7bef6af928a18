/*
 * apply.h
 *	  Writing to a materialized table.
 */
#ifndef DISTBUCKET_APPLY_H
#define DISTBUCKET_APPLY_H

#include "layout/layout.h"
#include "refresh/difference.h"

extern bool apply_create_partitions(Layout *layout, Difference *difference);
extern void apply_difference(Oid table, Difference *difference);

#endif
