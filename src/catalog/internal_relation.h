/*
 * internal_relation.h
 *	  Relations that incremental refresh keeps for itself.
 */
#ifndef DISTBUCKET_INTERNAL_RELATION_H
#define DISTBUCKET_INTERNAL_RELATION_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"
#include "nodes/pg_list.h"

typedef enum InternalRelationKind
{
	INTERNAL_LOG,	 /* of a source */
	INTERNAL_STORE,	 /* of a step of a materialized table's circuit */
	INTERNAL_JOURNAL /* of an online change of a table */
} InternalRelationKind;

typedef struct InternalRelationName
{
	InternalRelationKind kind;
	Oid table;
	int step; /* of a store, from 1 */
} InternalRelationName;

extern bool internal_relation_check_reader(const RangeTblEntry *entry, bool report);
extern bool internal_relation_has(Oid relation);
extern bool internal_relation_is_internal(Oid relation);
extern Oid internal_relation_find(InternalRelationName name);
extern Oid internal_relation_create(InternalRelationName name, TupleDesc type, Oid owner,
									Oid table);
extern Oid internal_relation_create_sparse(InternalRelationName name, TupleDesc type, Oid owner,
										   Oid table, int fillfactor);
extern void internal_relation_index(Oid relation, List *columns, const char *method);
extern List *internal_relation_list(Oid table);
extern void internal_relation_drop(Oid relation);

#endif
