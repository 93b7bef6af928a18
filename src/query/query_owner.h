/*
 * query_owner.h
 *	  The user and the settings that a materialized table's query runs under.
 */
#ifndef DISTBUCKET_QUERY_OWNER_H
#define DISTBUCKET_QUERY_OWNER_H

#include "definition.h"
#include "util/scope.h"

extern List *query_owner_current_settings(void);
extern char *query_owner_locales(void);
extern char *query_owner_describe_settings(void);
extern void query_owner_hint_at_path(void *unused);
extern char *query_owner_error_text(const ErrorData *error);
extern Scope query_owner_become(Oid table, const MatTableDef *materialization);

#endif
