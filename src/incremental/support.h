/*
 * support.h
 *	  What a query may hold, if it is to be maintained incrementally.
 */
#ifndef DISTBUCKET_SUPPORT_H
#define DISTBUCKET_SUPPORT_H

#include "nodes/parsenodes.h"

extern void support_check_privileges(Query *query);
extern char *support_find_obstacle(Query *query);

#endif
