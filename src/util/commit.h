/*
 * commit.h
 *	  Work that is put off until the transaction commits, and lists that last until it ends.
 */
#ifndef DISTBUCKET_COMMIT_H
#define DISTBUCKET_COMMIT_H

#include "nodes/pg_list.h"

typedef void (*CommitAction)(Oid table);

extern void commit_before(CommitAction action, Oid table);
extern void commit_run_before(void);
extern void commit_after(CommitAction action, Oid table);
extern void commit_keep(List **list, const void *item, size_t size);

#endif
