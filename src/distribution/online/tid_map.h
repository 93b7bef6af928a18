/*
 * tid_map.h
 *	  Where the copy of each row version is.
 */
#ifndef DISTBUCKET_TID_MAP_H
#define DISTBUCKET_TID_MAP_H

#include "util/leaf_scan.h"

typedef struct Places Places;

extern Places *places_begin(void);
extern void places_put(const Place *original, const Place *copy, void *argument);
extern Place places_get(Places *places, const Place *original);

#endif
