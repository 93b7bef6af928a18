/*
 * propagate.h
 *	  Keeping partitions and buckets like their table.
 */
#ifndef DISTBUCKET_PROPAGATE_H
#define DISTBUCKET_PROPAGATE_H

#include "distribution/scheme/layout.h"

extern void follow_tablespace(Oid table, const char *tablespace);
extern void follow_created(Layout *layout);
extern void follow_names(Oid table);
extern void follow_schema(Oid table);
extern void follow_owner(Oid table, Oid former_owner);
extern void follow_access(Oid table);
extern void follow_indexes(Oid table);
extern void follow_indexes_of(Oid table, Oid part);

#endif
