/*
 * frozen_keys.h
 *	  Telling by a table's keys that a new row is a version of one that it has.
 */
#ifndef DISTBUCKET_FROZEN_KEYS_H
#define DISTBUCKET_FROZEN_KEYS_H

#include "utils/tuplestore.h"

#include "mattable/schedule/schedule.h"

extern List *frozen_keys_all(const MatTable *table);
extern List *frozen_keys_identifying(const MatTable *table, Node *condition);
extern Tuplestorestate *frozen_keys_select_taken(Oid table, List *keys, const char *condition,
												 Tuplestorestate *rows);
extern Tuplestorestate *frozen_keys_select_free(Oid table, List *keys, const char *condition,
												Tuplestorestate *rows);
extern bool frozen_keys_are_lacking(const MatTable *table);
extern void frozen_keys_advise(Oid table);

#endif
