/*
 * dump_buckets.h
 *	  Buckets on other servers, dumped as plain tables.
 */
#ifndef DISTBUCKET_DUMP_BUCKETS_H
#define DISTBUCKET_DUMP_BUCKETS_H

#include "nodes/parsenodes.h"

#include "util/scope.h"

/* One of pg_dump's utility statements, while it runs. */
typedef struct DumpStep
{
	Node *statement; /* what to run in its place */
	bool reads_bucket;
	Scope scope;
} DumpStep;

extern char *dump_buckets_list_tables(const Query *query, char *text);
extern char *dump_buckets_rewrite_query(const Query *query, const char *text);
extern DumpStep dump_buckets_before(Node *statement, const char *text);
extern void dump_buckets_after(const DumpStep *step);

#endif
