/*
 * orphan_tables.h
 *	  Tables on other servers that hold no bucket, and are to be dropped.
 */
#ifndef DISTBUCKET_ORPHAN_TABLES_H
#define DISTBUCKET_ORPHAN_TABLES_H

#include "remote/bucket/remote.h"

extern void orphan_tables_reserve(const Remote *remote);
extern void orphan_tables_release(const Remote *remote);
extern void orphan_tables_warn_of_stranger(const Remote *remote);
extern void orphan_tables_drop(void);

#endif
