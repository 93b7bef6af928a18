/*
 * changes.h
 *	  What a command has changed in a table, done again on another server.
 */
#ifndef DISTBUCKET_CHANGES_H
#define DISTBUCKET_CHANGES_H

#include "remote/move/remote_table.h"

extern List *changes_since(Oid table, CommandId command);
extern void changes_apply(RemoteConnection *connection, const Remote *remote, Oid table,
						  List *changes);

#endif
