/*
 * decisions.h
 *	  The local record of which prepared transactions have committed.
 */
#ifndef DISTBUCKET_DECISIONS_H
#define DISTBUCKET_DECISIONS_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

#define GID_PREFIX "distbucket_"

typedef enum Decision
{
	DECISION_PENDING, /* the local transaction is still running */
	DECISION_COMMIT,
	DECISION_ROLLBACK
} Decision;

extern bool decisions_are_kept(void);
extern char *decisions_add(Oid server, Oid user);
extern Decision decisions_find(Oid server, const char *gid);
extern char *decisions_statement(const char *gid, bool commit);
extern bool decisions_gid_is_ours(const char *gid, Oid server);
extern Oid decisions_gid_user(const char *gid);

extern List *decisions_servers(void);
extern List *decisions_list(Oid server, Snapshot snapshot);
extern bool decisions_forget(Oid server, Snapshot snapshot, List *unfinished);

#endif
