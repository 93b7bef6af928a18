/*
 * latecomers.h
 *	  Tables that have joined a source since a refresh took its snapshot.
 */
#ifndef DISTBUCKET_LATECOMERS_H
#define DISTBUCKET_LATECOMERS_H

#include "nodes/parsenodes.h"

extern bool latecomers_exclude(Query *query);

#endif
