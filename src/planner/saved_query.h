/*
 * saved_query.h
 *	  A query that a plan carries, to be planned again as the executor starts.
 */
#ifndef DISTBUCKET_SAVED_QUERY_H
#define DISTBUCKET_SAVED_QUERY_H

#include "nodes/parsenodes.h"

/* A list of nodes, so that it survives copyObject() of its plan. */
typedef List SavedQuery;

extern SavedQuery *saved_query_make(Query *query, int options);
extern Query *saved_query_get(const SavedQuery *saved);
extern int saved_query_options(const SavedQuery *saved, int executor_flags);

#endif
