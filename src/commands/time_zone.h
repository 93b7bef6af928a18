/*
 * time_zone.h
 *	  The property 'time-zone' of a materialized table.
 */
#ifndef DISTBUCKET_TIME_ZONE_H
#define DISTBUCKET_TIME_ZONE_H

#include "syntax/statement.h"
#include "util/scope.h"

extern Scope time_zone_enter(const Statement *statement, Oid table);
extern bool time_zone_set(const Statement *statement, Oid table);
extern List *time_zone_add(List *properties, const MatTableDef *materialization);
extern List *time_zone_remove(List *properties);

#endif
