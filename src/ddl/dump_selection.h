/*
 * dump_selection.h
 *	  Which tables a dump has selected, and whether their buckets go with them.
 */
#ifndef DISTBUCKET_DUMP_SELECTION_H
#define DISTBUCKET_DUMP_SELECTION_H

#include "nodes/pg_list.h"

extern void dump_selection_note_pattern(List *matches);
extern void dump_selection_note_lock(Oid relation);
extern bool dump_selection_has(Oid relation);
extern void dump_selection_check(Oid table);

#endif
