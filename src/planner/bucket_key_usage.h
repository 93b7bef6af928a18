/*
 * bucket_key_usage.h
 *	  What a query does with bucket keys.
 */
#ifndef DISTBUCKET_BUCKET_KEY_USAGE_H
#define DISTBUCKET_BUCKET_KEY_USAGE_H

#include "nodes/parsenodes.h"

typedef struct KeyUse
{
	bool joins;	 /* tables that are cut alike, on their whole keys */
	bool groups; /* by a whole key */
	List *given; /* OIDs of the tables of which a bucket key column equals a parameter */
} KeyUse;

extern KeyUse bucket_key_usage(Query *query, bool is_generic);

#endif
