/*
 * inline_functions.h
 *	  Replacing calls of STABLE SQL functions with their bodies.
 */
#ifndef DISTBUCKET_INLINE_FUNCTIONS_H
#define DISTBUCKET_INLINE_FUNCTIONS_H

#include "ivm/circuit/circuit.h"

typedef struct Inlining
{
	List *calls; /* the expressions that have been replaced */
	char *unsupported_reason;
} Inlining;

extern Inlining inline_functions(Query *query);
extern void inline_functions_account(Circuit *circuit, Inlining inlining);

#endif
