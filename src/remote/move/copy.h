/*
 * copy.h
 *	  Copying a bucket's rows between servers.
 */
#ifndef DISTBUCKET_COPY_H
#define DISTBUCKET_COPY_H

#include "remote/bucket/remote.h"
#include "remote/move/connection.h"

extern int64 copy_away(Oid bucket, RemoteConnection *connection, const Remote *remote);
extern void copy_home(Oid bucket, Oid new_bucket);

#endif
