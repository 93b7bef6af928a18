/*
 * bodies.h
 *	  What users' functions read besides their arguments.
 */
#ifndef DISTBUCKET_BODIES_H
#define DISTBUCKET_BODIES_H

#include "nodes/parsenodes.h"

extern char *bodies_unsupported_reason(Query *query);

#endif
