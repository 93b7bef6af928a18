/*
 * immediate_triggers.h
 *	  Checking deferred constraints within a refresh.
 */
#ifndef DISTBUCKET_IMMEDIATE_TRIGGERS_H
#define DISTBUCKET_IMMEDIATE_TRIGGERS_H

#include "nodes/pg_list.h"

extern void immediate_triggers_add(List **changed, Oid relation, Oid user);
extern void immediate_triggers_restore(List *changed);
extern void immediate_triggers_close(List *changed);

#endif
