/*
 * definition_io.h
 *	  Stored definitions of tables.
 */
#ifndef DISTBUCKET_DEFINITION_IO_H
#define DISTBUCKET_DEFINITION_IO_H

#include "definition.h"

extern TableDefinition *tables_read(Oid table);
extern TableDefinition *tables_read_layout(Oid table);
extern void tables_write(Oid table, const TableDefinition *definition);
extern void tables_follow_index_rename(Oid table, const char *old_name, char *new_name);

extern Materialization *tables_read_materialization(Oid table);
extern void tables_write_materialization(Oid table, const Materialization *materialization);
extern TimestampTz tables_read_last_tick(Oid table);
extern void tables_write_last_tick(Oid table, TimestampTz tick);
extern Oid tables_owned_view(Oid table, Oid owner);
extern void tables_tie_view(Oid table);

extern List *tables_owned_types(Oid table, Oid owner);
extern List *tables_read_helper_types(Oid table);
extern void tables_write_helper_types(Oid table, List *types);

#endif
