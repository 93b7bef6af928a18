/*
 * sizing.h
 *	  Choosing the bucket count and the RANGE bounds from the data.
 */
#ifndef DISTBUCKET_SIZING_H
#define DISTBUCKET_SIZING_H

#include "distribution/scheme/layout.h"

extern void sizing_choose(Layout *layout, List *sources, int partitions);

#endif
