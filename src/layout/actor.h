/*
 * actor.h
 *	  The user as whom a table's layout is changed.
 */
#ifndef DISTBUCKET_ACTOR_H
#define DISTBUCKET_ACTOR_H

#include "util/scope.h"

extern Scope actor_enter(Oid table, bool creates_parts);

#endif
