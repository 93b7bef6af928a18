/*
 * quoted_body.h
 *	  What a function whose body is a string may use.
 */
#ifndef DISTBUCKET_QUOTED_BODY_H
#define DISTBUCKET_QUOTED_BODY_H

#include "access/htup.h"
#include "nodes/pg_list.h"

/* Lists of OIDs, each in an order that does not change by itself. */
typedef struct BodyUses
{
	List *functions;
	List *types;
	List *collations;
	bool names_time_zones;
} BodyUses;

extern BodyUses quoted_body_uses(HeapTuple function);

#endif
