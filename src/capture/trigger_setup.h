/*
 * trigger_setup.h
 *	  The capture triggers on the leaves of a source.
 */
#ifndef DISTBUCKET_TRIGGER_SETUP_H
#define DISTBUCKET_TRIGGER_SETUP_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

extern bool wiring_is_complete(Oid source, const Bitmapset *columns);
extern void wiring_complete(Oid source, const Bitmapset *columns);
extern void wiring_forget_places(Oid source);
extern uint64 wiring_stamp(Oid source, Snapshot snapshot);

extern void wiring_release_leaves(Oid source, List *leaves);
extern void wiring_adopt_leaves(Oid source, List *relations);
extern void wiring_adopt_partition(Oid partition);
extern void wiring_distrust_leaf(Oid leaf);

#endif
