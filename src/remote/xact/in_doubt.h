/*
 * in_doubt.h
 *	  Prepared transactions on other servers that have not been told their outcome.
 */
#ifndef DISTBUCKET_IN_DOUBT_H
#define DISTBUCKET_IN_DOUBT_H

#include "remote/xact/remote_command.h"

extern void in_doubt_settle_connection(const FdwConnection *fdw, Oid server);
extern void in_doubt_settle_bucket(Oid bucket, const char *remote_qualified_name);
extern List *in_doubt_servers(void);
extern bool in_doubt_settle_server(Oid server);

#endif
