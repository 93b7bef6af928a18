/*
 * internal_relation.h
 *	  Relations that incremental refresh keeps for itself.
 */
#ifndef DISTBUCKET_INTERNAL_RELATION_H
#define DISTBUCKET_INTERNAL_RELATION_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"
#include "nodes/pg_list.h"

typedef enum WorkspaceKind
{
	WORKSPACE_LOG,	  /* of a source */
	WORKSPACE_STORE,  /* of a step of a materialized table's circuit */
	WORKSPACE_JOURNAL /* of an online change of a table */
} WorkspaceKind;

typedef struct WorkspaceName
{
	WorkspaceKind kind;
	Oid table;
	int step; /* of a store, from 1 */
} WorkspaceName;

extern bool workspace_check_reader(const RangeTblEntry *entry, bool report);
extern bool workspace_has(Oid relation);
extern bool workspace_is_internal(Oid relation);
extern Oid workspace_find(WorkspaceName name);
extern Oid workspace_create(WorkspaceName name, TupleDesc type, Oid owner, Oid table);
extern Oid workspace_create_sparse(WorkspaceName name, TupleDesc type, Oid owner, Oid table,
								   int fillfactor);
extern void workspace_index(Oid relation, List *columns, const char *method);
extern List *workspace_list(Oid table);
extern void workspace_drop(Oid relation);

#endif
