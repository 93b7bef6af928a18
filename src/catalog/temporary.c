/*
 * temporary.c
 *	  Remember the tables that this session created with ON COMMIT DELETE ROWS.
 *
 * No catalog has that, and PostgreSQL keeps its own list to itself.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/pg_catalog_access.h"
#include "catalog/temporary.h"

static List *emptied; /* in TopMemoryContext */

/* The table's name, if the statement creates such a table. */
static char *
emptied_table(const Node *statement)
{
	const CreateStmt *create = (const CreateStmt *) statement;
	const CreateTableAsStmt *create_as = (const CreateTableAsStmt *) statement;

	if (IsA(statement, ExplainStmt))
		return emptied_table(((const ExplainStmt *) statement)->query);
	if (IsA(statement, Query) && ((const Query *) statement)->utilityStmt != NULL)
		return emptied_table(((const Query *) statement)->utilityStmt);
	if (IsA(statement, CreateStmt) && create->oncommit == ONCOMMIT_DELETE_ROWS)
		return create->relation->relname;
	if (IsA(statement, CreateTableAsStmt) && create_as->into->onCommit == ONCOMMIT_DELETE_ROWS)
		return create_as->into->rel->relname;
	return NULL;
}

/* With IF NOT EXISTS, the name may be that of an older table. */
static bool
is_new(Oid table)
{
	Relation relation = table_open(table, AccessShareLock);
	bool created = relation->rd_createSubid != InvalidSubTransactionId;

	table_close(relation, AccessShareLock);
	return created;
}

void
temporary_after(const Node *statement)
{
	char *name = emptied_table(statement);
	Oid table = name != NULL ? catalog_find(makeRangeVar("pg_temp", name, -1)) : InvalidOid;
	MemoryContext caller;
	ListCell *cell;

	if (!OidIsValid(table) || get_rel_relkind(table) != RELKIND_RELATION || !is_new(table))
		return;

	/* A table that this transaction dropped is still locked, and may come back. */
	foreach(cell, emptied)
	{
		if (get_rel_relkind(lfirst_oid(cell)) == '\0' && !catalog_is_locked(lfirst_oid(cell)))
			emptied = foreach_delete_current(emptied, cell);
	}
	caller = MemoryContextSwitchTo(TopMemoryContext);
	emptied = list_append_unique_oid(emptied, table);
	MemoryContextSwitchTo(caller);
}

bool
temporary_is_emptied(Oid table)
{
	return list_member_oid(emptied, table);
}
