/*
 * borrow.c
 *	  Get the connection that postgres_fdw has for a user and a server.
 *
 * postgres_fdw exports no function for that. But it connects as it prepares to insert
 * into a foreign table, and keeps the connection in the state of that insert. This is
 * the only file that knows the layout of that state, and it refuses on doubt.
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "utils/rel.h"

#include "compat.h"
#include "remote/xact/borrow.h"
#include "remote/xact/fdw.h"

/* How postgres_fdw's PgFdwModifyState begins. */
typedef struct InsertState
{
	Relation relation;
	void *input_functions;
	PGconn *connection;
} InsertState;

/* Begins and ends an insert of no rows, which sends nothing. */
static PGconn *
connection_for_insert(Relation relation, Oid user, EState *estate)
{
	const FdwRoutine *routine = fdw_original(relation);
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	ModifyTableState *modify = makeNode(ModifyTableState);
	ResultRelInfo *target = makeNode(ResultRelInfo);
	const InsertState *state;
	PGconn *connection;

	entry->rtekind = RTE_RELATION;
	entry->relid = RelationGetRelid(relation);
	entry->relkind = RELKIND_FOREIGN_TABLE;
	compat_access_as(estate, entry, user);
	estate->es_range_table = list_make1(entry);
	modify->ps.state = estate;
	target->ri_RelationDesc = relation;
	target->ri_RangeTableIndex = 1;

	routine->BeginForeignInsert(modify, target);
	state = target->ri_FdwState;
	connection = state->relation == relation ? state->connection : NULL;
	routine->EndForeignInsert(estate, target);

	/* Ending the insert clears the pointer, which shows that it was the right one. */
	if (connection == NULL || state->connection != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("distbucket does not work with this version of postgres_fdw"),
				errhint("Install a newer version of distbucket."));
	return connection;
}

/*
 * Returns the user's connection to the table's server. The connection has no statement under
 * way, and a transaction open at the depth of the local one. It lasts until postgres_fdw ends
 * that transaction.
 */
FdwConnection
borrow_connection(Oid foreign_table, Oid user)
{
	Relation relation = table_open(foreign_table, AccessShareLock);
	FdwConnection fdw = {
		.server = GetForeignServer(GetForeignServerIdByRelId(foreign_table))->servername};
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	fdw.connection = connection_for_insert(relation, user, estate);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(estate);
	table_close(relation, AccessShareLock);
	return fdw;
}
