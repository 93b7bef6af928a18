/*
 * unique_indexes.h
 *	  The unique indexes of a table that has buckets on other servers.
 */
#ifndef DISTBUCKET_UNIQUE_INDEXES_H
#define DISTBUCKET_UNIQUE_INDEXES_H

#include "nodes/pg_list.h"

extern List *keys_lock_indexes(Oid relation);
extern List *keys_hide(Oid parent);
extern void keys_reveal(List *indexes);
extern void keys_settle(Oid table);

#endif
