/*
 * remote.h
 *	  A bucket on another server: a foreign table here, and a plain one there.
 */
#ifndef DISTBUCKET_REMOTE_H
#define DISTBUCKET_REMOTE_H

#include "distribution/scheme/layout.h"

/* The plain table. */
typedef struct Remote
{
	Oid server;
	char *schema;
	char *name;
} Remote;

extern Remote *remote_choose(Oid bucket, Oid server);
extern Remote *remote_find(Oid relation);
extern Remote *remote_of(Oid bucket);
extern bool remote_has_tag(Oid relation);
extern bool remote_is_bucket(Oid relation);
extern const char *remote_tag(const Remote *remote);
extern char *remote_name_for_holder(const char *bucket, const Remote *remote, const char *holder);
extern char *remote_qualified_name(const Remote *remote);
extern char *remote_index_name(const Remote *remote, const char *name);

extern Oid remote_create_bucket(const Layout *layout, const Part *part, const Remote *remote,
								bool has_rows);
extern void remote_write_trigger(Oid bucket, const char *holder, TimestampTz filled_at);
extern bool remote_was_filled_since(Oid bucket, TimestampTz time);

extern List *remote_buckets(Oid table);
extern List *remote_buckets_on(Oid server);
extern List *remote_spread_tables(void);
extern List *remote_servers(void);
extern int remote_hint_home(Oid table);

#endif
