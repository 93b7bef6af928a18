/*
 * types.h
 *	  Changes to the types of values on other servers.
 */
#ifndef DISTBUCKET_REMOTE_TYPES_H
#define DISTBUCKET_REMOTE_TYPES_H

#include "nodes/parsenodes.h"

extern void types_check_statement(const Node *statement, List *spread);

#endif
