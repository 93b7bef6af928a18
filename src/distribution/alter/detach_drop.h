/*
 * detach_drop.h
 *	  Taking old child relations out of a table.
 */
#ifndef DISTBUCKET_DETACH_DROP_H
#define DISTBUCKET_DETACH_DROP_H

#include "nodes/pg_list.h"

extern List *detach_children(List *parts);
extern void drop_detached(List *relations);

#endif
