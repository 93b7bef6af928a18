/*
 * key_types.h
 *	  What the types inside a key mean for the bucket that a row belongs in.
 */
#ifndef DISTBUCKET_KEY_TYPES_H
#define DISTBUCKET_KEY_TYPES_H

#include "definition.h"

extern List *key_types_within(Oid type);
extern List *key_types_held(Oid table, const Key *key);
extern Oid key_types_find_oid_based(Oid table, const Distribution *distribution, const Key **key);

#endif
