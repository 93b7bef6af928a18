/*
 * iceberg.h
 *	  Tables from Iceberg's JSON, and Iceberg's JSON from tables.
 */
#ifndef DISTBUCKET_ICEBERG_H
#define DISTBUCKET_ICEBERG_H

#include "syntax/statement.h"

typedef struct Metadata Metadata;

/* import.c */
extern Metadata *import_read(const text *document);
extern Statement *import_statement(const Metadata *metadata, RangeVar *table);
extern void import_rethrow(const Metadata *metadata, MemoryContext caller);

/* stored.c */
extern void stored_write(Oid table, Metadata *metadata);
extern void stored_keep(Oid table);
extern void stored_keep_if_owner(Oid table);
extern char *stored_export(Oid table);
extern void stored_refuse_nanoseconds(Oid table, const Key *key);
extern void stored_follow(Oid relation, List *added_columns);
extern void stored_follow_rename(Oid relation, const char *old_name, const char *new_name);

#endif
