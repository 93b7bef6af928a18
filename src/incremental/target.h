/*
 * target.h
 *	  Finding the rows of a materialized table that have gone from its result.
 */
#ifndef DISTBUCKET_TARGET_H
#define DISTBUCKET_TARGET_H

#include "incremental/batch.h"
#include "refresh/difference.h"
#include "refresh/schedule.h"

extern Oid target_find_index(Oid table);
extern void target_create_index(Oid table);
extern Difference *target_difference(const Materialized *table, BatchPool *pool, Batch *changes);

#endif
