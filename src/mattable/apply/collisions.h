/*
 * collisions.h
 *	  The rows whose old values stand in the way of updates.
 */
#ifndef DISTBUCKET_COLLISIONS_H
#define DISTBUCKET_COLLISIONS_H

#include "mattable/apply/update_order.h"
#include "mattable/apply/updates.h"

extern List *collisions_indexes(Oid table, const Updates *updates);
extern UpdateOrder *collisions_find(List *indexes, const Updates *updates, Tuplestorestate *rows);

#endif
