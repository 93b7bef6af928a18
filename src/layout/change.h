/*
 * change.h
 *	  Changing a table's layout in place.
 */
#ifndef DISTBUCKET_CHANGE_H
#define DISTBUCKET_CHANGE_H

#include "layout/layout.h"

#define DIRECT_HASH_CONSTRAINT "distbucket_direct_hash_key_not_negative"

typedef enum ChangeOption
{
	CHANGE_NEW_TABLE = 1 << 0, /* the current statement created it */
	CHANGE_CLUSTER = 1 << 1	   /* also sort each bucket by the clustered index */
} ChangeOption;

extern void change_lock(Oid table);
extern bool change_try_lock(Oid table);
extern void change_layout(Oid table, TableDefinition *definition, int options);

#endif
