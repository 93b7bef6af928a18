/*
 * refusals.h
 *	  What postgres_fdw cannot do, refused with a way forward.
 */
#ifndef DISTBUCKET_REFUSALS_H
#define DISTBUCKET_REFUSALS_H

#include "nodes/parsenodes.h"

extern void refusals_check_query(const Query *query);
extern void refusals_check_references(const Node *statement);
extern void refusals_check_ddl(const Node *statement);

#endif
