/*
 * commit.h
 *	  Work that is put off until the transaction commits.
 */
#ifndef DISTBUCKET_COMMIT_H
#define DISTBUCKET_COMMIT_H

typedef void (*CommitAction)(Oid table);

extern void commit_before(CommitAction action, Oid table);
extern void commit_after(CommitAction action, Oid table);

#endif
