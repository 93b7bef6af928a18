/*
 * remote_command.h
 *	  Statements and their replies on a connection of postgres_fdw.
 */
#ifndef DISTBUCKET_REMOTE_COMMAND_H
#define DISTBUCKET_REMOTE_COMMAND_H

#include "datatype/timestamp.h"
#include "libpq-fe.h"
#include "nodes/pg_list.h"

#define WIRE_NO_DEADLINE 0

typedef struct Wire
{
	PGconn *connection;
	const char *server; /* its name, for messages */
} Wire;

typedef struct Reply
{
	List *rows;		/* of the last query, each an array of strings */
	int sqlerrcode; /* 0 if all went well */
	char *message;
	char *detail;
	char *hint;
} Reply;

extern void wire_send(const Wire *wire, const char *statements);
extern Reply wire_receive(const Wire *wire, TimestampTz deadline);
extern List *wire_check(const Wire *wire, Reply reply);
extern List *wire_run(const Wire *wire, const char *statements);
extern void wire_restart(const Wire *wire, int isolation);

#endif
