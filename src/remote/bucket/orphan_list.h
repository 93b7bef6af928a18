/*
 * orphan_list.h
 *	  The list of tables on other servers that hold no bucket.
 */
#ifndef DISTBUCKET_ORPHAN_LIST_H
#define DISTBUCKET_ORPHAN_LIST_H

#include "storage/itemptr.h"

#include "remote/bucket/remote.h"

typedef struct OrphanTable
{
	Remote remote;
	Oid owner;	  /* whose user mapping drops it */
	Oid copy_of;  /* the bucket that it was to replace, if any */
	bool is_ours; /* not listed by a database that this one is a copy of */
	ItemPointerData row;
} OrphanTable;

extern List *orphan_list_read(const char *name);
extern void orphan_list_add(const Remote *remote, Oid owner, Oid copy_of);
extern void orphan_list_remove(const Remote *remote);
extern List *orphan_list_servers(void);

#endif
