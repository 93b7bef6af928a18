/*
 * propagate.h
 *	  Keeping partitions and buckets like their table.
 */
#ifndef DISTBUCKET_PROPAGATE_H
#define DISTBUCKET_PROPAGATE_H

#include "distribution/scheme/layout.h"

extern void propagate_tablespace(Oid table, const char *tablespace);
extern void propagate_created(Layout *layout);
extern void propagate_names(Oid table);
extern void propagate_schema(Oid table);
extern void propagate_owner(Oid table, Oid former_owner);
extern void propagate_access(Oid table);
extern void propagate_indexes(Oid table);
extern void propagate_indexes_of(Oid table, Oid child);

#endif
