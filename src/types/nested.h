/*
 * nested.h
 *	  Lists, maps and structs as PostgreSQL types.
 */
#ifndef DISTBUCKET_NESTED_H
#define DISTBUCKET_NESTED_H

#include "syntax/statement.h"

/* Where a table's helper types go, and which have been made. */
typedef struct TypeMaker
{
	Oid schema;
	const char *table;
	bool usql;
	List *created;
} TypeMaker;

extern TypeName *nested_make(TypeMaker *maker, NestedType *type, const char *column,
							 bool *needs_check);
extern bool nested_is_value_type(Oid type);
extern char *nested_text(const NestedType *type, bool usql);
extern char *nested_promise(const char *check, AttrNumber *attnum);

#endif
