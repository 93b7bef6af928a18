/*
 * query_fingerprint.h
 *	  Whether a query that a plan carries can still be planned.
 */
#ifndef DISTBUCKET_QUERY_FINGERPRINT_H
#define DISTBUCKET_QUERY_FINGERPRINT_H

#include "nodes/parsenodes.h"

extern int query_fingerprint(Query *query);
extern void query_fingerprint_check(Query *query, int fingerprint);

#endif
