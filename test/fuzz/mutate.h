/*
 * mutate.h
 *	  Making a new input out of known ones.
 */
#ifndef DISTBUCKET_MUTATE_H
#define DISTBUCKET_MUTATE_H

#include "common/pg_prng.h"
#include "nodes/pg_list.h"

extern char *mutate(pg_prng_state *state, const char *input, List *donors);

#endif
