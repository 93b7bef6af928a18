/*
 * protect_buckets.h
 *	  Refusing commands that would take rows out of a layout, or misplace them.
 */
#ifndef DISTBUCKET_PROTECT_BUCKETS_H
#define DISTBUCKET_PROTECT_BUCKETS_H

#include "catalog/objectaccess.h"

#include "definition.h"

extern bool protect_buckets_children_are_buckets(Oid parent, const TableDefinition *definition);
extern void protect_buckets_note(ObjectAccessType access, Oid relation, int attnum,
								 const void *argument);
extern void protect_buckets_note_definition(Oid table);
extern void protect_buckets_check(void);

#endif
