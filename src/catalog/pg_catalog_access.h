/*
 * pg_catalog_access.h
 *	  Reading PostgreSQL's catalogs where it has no function for the purpose.
 */
#ifndef DISTBUCKET_PG_CATALOG_ACCESS_H
#define DISTBUCKET_PG_CATALOG_ACCESS_H

#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "nodes/primnodes.h"
#include "utils/snapshot.h"

#include "definition.h"

extern List *system_rows(Oid catalog, Oid index, AttrNumber column, Oid value, Snapshot snapshot);
extern Oid system_find(const RangeVar *name);
extern Form_pg_class system_class(Oid relation);
extern Oid system_owner(Oid relation);
extern bool system_is_visible(Oid relation);
extern List *system_indexes(Oid table);
extern List *system_index_keys(Oid index);
extern Oid system_index_named(Oid table, const char *name);
extern List *system_storage_options(Oid table);
extern Oid system_primary_key(Oid table);
extern Oid system_identity_index(Oid table);
extern Oid system_any_primary_key(Oid table, const TableDefinition *definition);
extern bool system_is_locked(Oid relation);
extern uint64 system_row_version(HeapTuple tuple);
extern List *system_leaves(Oid table, Snapshot snapshot);
extern List *system_former_leaves(Oid table);
extern char *system_view_query(Oid view);
extern Form_pg_class system_class_as_of(Oid relation, Snapshot snapshot);
extern Oid system_root(Oid relation);
extern List *system_dependencies(bool by_dependent, Oid class, Oid object);
extern List *system_references(Oid class, Oid object, Oid referenced_class);
extern List *system_dependents(Oid class, Oid object, Oid dependent_class);

#endif
