/*
 * immediate.h
 *	  Checking a materialized table's deferred constraints within a refresh.
 */
#ifndef DISTBUCKET_IMMEDIATE_H
#define DISTBUCKET_IMMEDIATE_H

#include "nodes/pg_list.h"

extern List *immediate_begin(Oid relation);
extern void immediate_end(List *changed);

#endif
