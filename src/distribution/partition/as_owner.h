/*
 * as_owner.h
 *	  The user as whom a table's layout is changed.
 */
#ifndef DISTBUCKET_AS_OWNER_H
#define DISTBUCKET_AS_OWNER_H

#include "util/scope.h"

extern Scope as_owner_enter(Oid table, bool creates_parts);

#endif
