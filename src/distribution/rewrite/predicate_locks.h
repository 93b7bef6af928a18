/*
 * predicate_locks.h
 *	  Keeping the predicate locks of SERIALIZABLE across a change of layout.
 */
#ifndef DISTBUCKET_PREDICATE_LOCKS_H
#define DISTBUCKET_PREDICATE_LOCKS_H

#include "nodes/pg_list.h"

extern void predicates_install(void);
extern void predicates_pass_to_table(Oid table, List *leaves);
extern void predicates_check_write(Oid relation);

#endif
