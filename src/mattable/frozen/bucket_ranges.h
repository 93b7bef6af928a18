/*
 * bucket_ranges.h
 *	  Carrying a condition on a time bucket down to the column that it is computed from.
 */
#ifndef DISTBUCKET_BUCKET_RANGES_H
#define DISTBUCKET_BUCKET_RANGES_H

#include "nodes/parsenodes.h"

extern void bucket_ranges_add(Query *query);

#endif
