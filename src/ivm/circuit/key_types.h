/*
 * key_types.h
 *	  What can be a key.
 */
#ifndef DISTBUCKET_KEY_TYPES_H
#define DISTBUCKET_KEY_TYPES_H

#include "nodes/primnodes.h"

extern bool key_types_can_be_key(Expr *expression);
extern bool key_types_has_equalimage(const Node *value);

#endif
