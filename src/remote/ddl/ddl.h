/*
 * ddl.h
 *	  DDL on tables that have buckets on other servers.
 */
#ifndef DISTBUCKET_DDL_H
#define DISTBUCKET_DDL_H

#include "nodes/nodes.h"

extern CommandId ddl_before(const Node *statement);
extern void ddl_after(const Node *statement, CommandId first_command, bool top_level);

#endif
