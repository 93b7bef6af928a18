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
	List *views;
	bool names_time_zones;
	bool builds_names; /* so it may use anything */
	bool may_cast;
} BodyUses;

/* The part of that which it is sure to use. */
typedef struct BodyReads
{
	List *relations;
	List *functions;
} BodyReads;

extern BodyUses quoted_body_uses(HeapTuple function);
extern BodyReads quoted_body_reads(HeapTuple function);

#endif
