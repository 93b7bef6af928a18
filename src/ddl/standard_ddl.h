/*
 * standard_ddl.h
 *	  What we add before and after PostgreSQL's own DDL.
 */
#ifndef DISTBUCKET_STANDARD_DDL_H
#define DISTBUCKET_STANDARD_DDL_H

#include "nodes/nodes.h"

typedef struct StockCommand
{
	Node *statement; /* a copy, if it had to be rewritten */
	Oid relation;
	Oid former_owner; /* under OWNER TO */
} StockCommand;

extern bool stock_ddl_before(StockCommand *command);
extern void stock_ddl_after(const StockCommand *command);

#endif
