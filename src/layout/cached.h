/*
 * cached.h
 *	  The relation cache's entries for a table that changes kind or key.
 */
#ifndef DISTBUCKET_CACHED_H
#define DISTBUCKET_CACHED_H

#include "utils/relcache.h"

extern void cached_unload_key(Relation table);
extern void cached_forget_key(Relation table);
extern void cached_change_kinds(Oid table, char table_kind, char index_kind);
extern void cached_pass_file(Oid table, Oid heir);

#endif
