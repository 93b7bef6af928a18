/*
 * check_query.h
 *	  What a query may hold, if it is to be maintained incrementally.
 */
#ifndef DISTBUCKET_CHECK_QUERY_H
#define DISTBUCKET_CHECK_QUERY_H

#include "nodes/parsenodes.h"

extern void check_query_privileges(Query *query);
extern char *check_query_unsupported_reason(Query *query);

#endif
