/*
 * query_owner.h
 *	  The user and the settings that a materialized table's query runs under.
 */
#ifndef DISTBUCKET_QUERY_OWNER_H
#define DISTBUCKET_QUERY_OWNER_H

#include "definition.h"
#include "util/scope.h"

extern List *owner_current_settings(void);
extern char *owner_locales(void);
extern Scope owner_become(Oid table, const Materialization *materialization);

#endif
