/*
 * participants.h
 *	  The remote transactions that belong to the local one.
 */
#ifndef DISTBUCKET_PARTICIPANTS_H
#define DISTBUCKET_PARTICIPANTS_H

#include "nodes/execnodes.h"

#include "remote/xact/remote_command.h"

typedef enum Use
{
	USE_READ,
	USE_WRITE, /* or lock rows */
	USE_DDL	   /* or TRUNCATE: the caller sends a statement of its own */
} Use;

/* The transaction on the connection of one user mapping. */
typedef struct Participant
{
	Oid mapping;
	Oid server;
	Oid user; /* a role that has this mapping */
	FdwConnection
		fdw; /* no connection if the server has no buckets, or postgres_fdw has closed it */

	bool reads_committed; /* has left REPEATABLE READ for good */
	uint64 snapshot_of;	  /* the number of the query that its snapshot was taken for */
	bool may_have_written;
	List *used;					   /* buckets */
	List *written;				   /* those of them that it may have written to or locked rows of */
	PQconninfoOption *closed_with; /* if postgres_fdw has closed it after it prepared */
	char *gid;					   /* once it has been asked to prepare */
} Participant;

extern const Participant *participants_join(Oid foreign_table, Oid user, Use use, EState *reader);
extern void participants_check_mapping(Oid bucket, Oid user, Use use);
extern List *participants_list(void);

#endif
