/*
 * follow_names.h
 *	  The property 'source.follow-names' of a materialized table.
 */
#ifndef DISTBUCKET_FOLLOW_NAMES_H
#define DISTBUCKET_FOLLOW_NAMES_H

#include "catalog/objectaccess.h"

extern void follow_names_lock_readers(Oid source);
extern void follow_names_on_object_access(ObjectAccessType access, Oid class, Oid object,
										  int column);
extern void follow_names_after_statement(void);

#endif
