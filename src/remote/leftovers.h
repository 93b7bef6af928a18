/*
 * leftovers.h
 *	  Tables on other servers that hold no bucket, and are to be dropped.
 */
#ifndef DISTBUCKET_LEFTOVERS_H
#define DISTBUCKET_LEFTOVERS_H

#include "remote/remote.h"

extern void leftovers_add(const Remote *remote, Oid owner, Oid copy_of);
extern void leftovers_remove(const Remote *remote);
extern void leftovers_reserve(const Remote *remote);
extern void leftovers_release(const Remote *remote);
extern void leftovers_warn_of_stranger(const Remote *remote);
extern void leftovers_drop(void);
extern List *leftovers_servers(void);

#endif
