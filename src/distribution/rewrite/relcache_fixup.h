/*
 * relcache_fixup.h
 *	  The relation cache's entries for a table that changes kind or key.
 */
#ifndef DISTBUCKET_RELCACHE_FIXUP_H
#define DISTBUCKET_RELCACHE_FIXUP_H

#include "utils/relcache.h"

extern void relcache_unload_key(Relation table);
extern void relcache_forget_key(Relation table);
extern void relcache_reload_index_keys(Oid table);
extern void relcache_change_kinds(Oid table, char table_kind, char index_kind);
extern void relcache_pass_file(Oid table, Oid heir);
extern void relcache_watch_decoding(void);

#endif
