/*
 * orphan_tables.h
 *	  Tables on other servers that hold no bucket, and are to be dropped.
 */
#ifndef DISTBUCKET_ORPHAN_TABLES_H
#define DISTBUCKET_ORPHAN_TABLES_H

#include "remote/bucket/remote.h"

extern void leftovers_reserve(const Remote *remote);
extern void leftovers_release(const Remote *remote);
extern void leftovers_warn_of_stranger(const Remote *remote);
extern void leftovers_drop(void);

#endif
