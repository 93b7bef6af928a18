/*
 * predicate_locks.h
 *	  Keeping the predicate locks of SERIALIZABLE across a change of layout.
 */
#ifndef DISTBUCKET_PREDICATE_LOCKS_H
#define DISTBUCKET_PREDICATE_LOCKS_H

#include "catalog/objectaccess.h"
#include "nodes/pg_list.h"

extern void predicate_locks_check_statement(List *rtable);
extern void predicate_locks_on_object_access(ObjectAccessType access, Oid class, Oid object,
											 int column, void *argument);
extern void predicate_locks_pass_to_table(Oid table, List *leaves);
extern void predicate_locks_check_write(Oid relation);

#endif
