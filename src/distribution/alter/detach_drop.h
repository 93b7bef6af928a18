/*
 * detach_drop.h
 *	  Taking old parts out of a table.
 */
#ifndef DISTBUCKET_DETACH_DROP_H
#define DISTBUCKET_DETACH_DROP_H

#include "nodes/pg_list.h"

extern List *retire_parts(List *parts);
extern void retire_drop(List *relations);

#endif
