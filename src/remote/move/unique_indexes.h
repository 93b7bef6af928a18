/*
 * unique_indexes.h
 *	  The unique indexes of a table that has buckets on other servers.
 */
#ifndef DISTBUCKET_UNIQUE_INDEXES_H
#define DISTBUCKET_UNIQUE_INDEXES_H

#include "nodes/pg_list.h"

extern List *unique_indexes_lock_indexes(Oid relation);
extern List *unique_indexes_hide(Oid parent);
extern void unique_indexes_reveal(List *indexes);
extern void unique_indexes_revalidate(Oid table);

#endif
