/*
 * standard_ddl.h
 *	  What we add before and after PostgreSQL's own DDL.
 */
#ifndef DISTBUCKET_STANDARD_DDL_H
#define DISTBUCKET_STANDARD_DDL_H

#include "nodes/nodes.h"

#include "commands/column_change.h"

typedef struct StandardCommand
{
	Node *statement; /* a copy, if it had to be rewritten */
	Oid relation;
	Oid former_owner;  /* under OWNER TO */
	RetypeChain chain; /* under ALTER COLUMN ... TYPE */
} StandardCommand;

extern bool standard_ddl_before(StandardCommand *command);
extern void standard_ddl_after(const StandardCommand *command);

#endif
