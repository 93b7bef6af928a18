/*
 * remote.h
 *	  A bucket on another server: a foreign table here, and a plain one there.
 */
#ifndef DISTBUCKET_REMOTE_H
#define DISTBUCKET_REMOTE_H

#include "layout/layout.h"

/* The plain table. */
typedef struct Remote
{
	Oid server;
	char *schema;
	char *name;
} Remote;

extern Remote *remote_choose(Oid bucket, Oid server);
extern Remote *remote_of(Oid bucket);
extern char *remote_table(const Remote *remote);
extern char *remote_name_with_tag(const char *name, uint64 tag);

extern Oid remote_create_bucket(const Layout *layout, const Part *part, const Remote *remote,
								bool has_rows);
extern bool remote_was_made_here(Oid bucket);
extern bool remote_was_filled_since(Oid bucket, TimestampTz time);

extern List *remote_buckets(Oid table);
extern List *remote_spread_tables(void);
extern int remote_hint_home(Oid table);

#endif
