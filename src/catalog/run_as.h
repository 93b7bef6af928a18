/*
 * run_as.h
 *	  Working on a table without lending its owner's functions another role's rights.
 */
#ifndef DISTBUCKET_RUN_AS_H
#define DISTBUCKET_RUN_AS_H

#include "fmgr.h"
#include "util/scope.h"

#include "nodes/pg_list.h"

extern Scope run_as_owner(Oid table);
extern void run_as_each_owner(List *tables, Oid user, void (*body)(void *), void *argument);
extern bool run_as_watches(Oid function);
extern void run_as_around_call(FmgrHookEventType event, const FmgrInfo *function);

#endif
