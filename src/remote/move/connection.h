/*
 * connection.h
 *	  A transaction on another server, for DDL and for moves.
 */
#ifndef DISTBUCKET_CONNECTION_H
#define DISTBUCKET_CONNECTION_H

typedef struct RemoteConnection RemoteConnection;

extern RemoteConnection *connection_join(Oid bucket);
extern void connection_leave(RemoteConnection *connection);
extern RemoteConnection *connection_begin(Oid server);
extern char *connection_run(RemoteConnection *connection, const char *statement);
extern void connection_commit(RemoteConnection *connection);
extern void connection_close(RemoteConnection *connection);

#endif
