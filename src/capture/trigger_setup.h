/*
 * trigger_setup.h
 *	  The capture triggers on the leaves of a source.
 */
#ifndef DISTBUCKET_TRIGGER_SETUP_H
#define DISTBUCKET_TRIGGER_SETUP_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

extern void trigger_setup_complete(Oid source, const Bitmapset *columns, bool tids);
extern void trigger_setup_forget_tids(Oid source);

extern void trigger_setup_log_all_deleted(Oid source, List *leaves);
extern void trigger_setup_purge_leaves(Oid source, List *leaves);
extern void trigger_setup_release_leaves(Oid table, List *leaves);
extern void trigger_setup_adopt_leaves(Oid table, List *relations);
extern void trigger_setup_before_rewrite(Oid table, List *leaves);
extern void trigger_setup_after_rewrite(Oid table, List *leaves);
extern void trigger_setup_adopt_partition(Oid partition);
extern void trigger_setup_release_detached(Oid parent);
extern void trigger_setup_distrust_leaf(Oid leaf);

#endif
