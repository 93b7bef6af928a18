/*
 * tid_map.h
 *	  Where the copy of each row version is.
 */
#ifndef DISTBUCKET_TID_MAP_H
#define DISTBUCKET_TID_MAP_H

#include "util/leaf_scan.h"

typedef struct TidMap TidMap;

extern TidMap *tid_map_begin(void);
extern void tid_map_put(const Place *original, const Place *copy, void *argument);
extern Place tid_map_get(TidMap *map, const Place *original);

#endif
