/*
 * remote_command.h
 *	  Statements and their replies on a connection of postgres_fdw.
 */
#ifndef DISTBUCKET_REMOTE_COMMAND_H
#define DISTBUCKET_REMOTE_COMMAND_H

#include "datatype/timestamp.h"
#include "libpq-fe.h"
#include "nodes/pg_list.h"

#define REMOTE_COMMAND_NO_DEADLINE 0

typedef struct FdwConnection
{
	PGconn *connection;
	const char *server; /* its name, for messages */
} FdwConnection;

typedef struct Reply
{
	List *rows;		/* of the last query, each an array of strings */
	int sqlerrcode; /* 0 if all went well */
	char *message;
	char *detail;
	char *hint;
} Reply;

extern void remote_command_send(const FdwConnection *fdw, const char *statements);
extern Reply remote_command_receive(const FdwConnection *fdw, TimestampTz deadline);
extern List *remote_command_check(const FdwConnection *fdw, Reply reply);
extern List *remote_command_run(const FdwConnection *fdw, const char *statements);
extern void remote_command_restart(const FdwConnection *fdw, int isolation);

#endif
