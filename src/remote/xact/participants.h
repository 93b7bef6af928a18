/*
 * participants.h
 *	  The remote transactions that belong to the local one.
 */
#ifndef DISTBUCKET_PARTICIPANTS_H
#define DISTBUCKET_PARTICIPANTS_H

#include "nodes/execnodes.h"

#include "remote/xact/wire.h"

typedef enum Use
{
	USE_READ,
	USE_WRITE,	 /* or lock rows */
	USE_COMMAND, /* the caller sends a statement of its own, which writes */
	USE_DDL		 /* the same, and it changes the table */
} Use;

/* The transaction on the connection of one user mapping. */
typedef struct Participant
{
	Oid mapping;
	Oid server;
	Oid user;  /* a role that has this mapping */
	Wire wire; /* no connection if the server has no buckets, or postgres_fdw has closed it */

	bool reads_committed;  /* has left REPEATABLE READ for good */
	uint64 snapshot_of;	   /* the number of the query that its snapshot was taken for */
	bool may_have_written; /* to a bucket */
	List *used;			   /* buckets */
	List *altered;
	char *gid; /* once it has been asked to prepare */
} Participant;

extern const Participant *participants_join(Oid foreign_table, Oid user, Use use, EState *reader);
extern void participants_check_mapping(Oid bucket, Oid user, Use use);
extern List *participants_list(void);

#endif
