/*
 * commit_mark.h
 *	  Which transactions had ended at some moment, and whether their invalidations are in.
 */
#ifndef DISTBUCKET_COMMIT_MARK_H
#define DISTBUCKET_COMMIT_MARK_H

#include "access/transam.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/* A mark of all zeroes is no mark, and every question about it is answered with false. */
typedef struct CommitMark
{
	FullTransactionId next; /* tells the mark's age across a wraparound */
	TransactionId xmax;
	List *running; /* the XIDs below xmax that were in progress, but for our own */
	TransactionId own;
	CommandId command;
} CommitMark;

extern CommitMark commit_mark_now(void);
extern bool commit_mark_precedes(const CommitMark *mark, Snapshot snapshot);
extern bool commit_mark_catch_up(const CommitMark *from, const CommitMark *to, int limit);

#endif
