/*
 * move.h
 *	  Moving rows from old storage into new buckets.
 */
#ifndef DISTBUCKET_MOVE_H
#define DISTBUCKET_MOVE_H

#include "layout/builder.h"

extern void move_create_partitions(Layout *layout, List *sources);
extern void move_rows(Oid table, List *sources, List *new_relations);
extern List *move_retire(List *parts);
extern void move_discard(List *relations);

#endif
