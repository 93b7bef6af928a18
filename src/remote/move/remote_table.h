/*
 * remote_table.h
 *	  What a table's buckets have on other servers, and the DDL that gives it to them.
 */
#ifndef DISTBUCKET_REMOTE_TABLE_H
#define DISTBUCKET_REMOTE_TABLE_H

#include "utils/snapshot.h"

#include "remote/bucket/remote.h"
#include "remote/move/connection.h"

/* As distbucket.remote_elements() has them. */
typedef enum ElementKind
{
	ELEMENT_COLUMN = 'a',
	ELEMENT_CHECK = 'c',
	ELEMENT_KEY = 'k', /* a constraint that has an index */
	ELEMENT_INDEX = 'i'
} ElementKind;

typedef struct Element
{
	ElementKind kind;
	Oid id; /* a column's number, or an OID */
	char *name;
	bool strict;	  /* a column is NOT NULL, a constraint valid, an index unique */
	char *type;		  /* of a column: equal as long as its values mean the same */
	char *definition; /* for a column, only its collation and generation */
} Element;

extern List *remote_table_elements(Oid table, Snapshot snapshot, bool with_definitions);
extern char *remote_table_column(Oid table, const Element *column);
extern char *remote_table_element_name(const Remote *remote, const Element *element);
extern void remote_table_add(RemoteConnection *connection, const Remote *remote,
							 const Element *element);

extern void remote_table_create(RemoteConnection *connection, const Remote *remote,
								const Layout *layout, List *shape);
extern void remote_table_finish(RemoteConnection *connection, const Remote *remote,
								const Layout *layout, List *shape);
extern void remote_table_rename(RemoteConnection *connection, const Remote *old, const Remote *new,
								Oid table);
extern void remote_table_drop(RemoteConnection *connection, const Remote *remote);

#endif
