/*
 * connection.h
 *	  A transaction on another server, for DDL and for moves.
 */
#ifndef DISTBUCKET_CONNECTION_H
#define DISTBUCKET_CONNECTION_H

typedef struct Link Link;

extern Link *link_join(Oid bucket);
extern void link_leave(Link *link);
extern Link *link_begin(Oid server);
extern char *link_run(Link *link, const char *statement);
extern void link_commit(Link *link);
extern void link_close(Link *link);

#endif
