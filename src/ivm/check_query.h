/*
 * check_query.h
 *	  What a query may hold, if it is to be maintained incrementally.
 */
#ifndef DISTBUCKET_CHECK_QUERY_H
#define DISTBUCKET_CHECK_QUERY_H

#include "nodes/parsenodes.h"

extern void support_check_privileges(Query *query);
extern char *support_find_obstacle(Query *query);

#endif
