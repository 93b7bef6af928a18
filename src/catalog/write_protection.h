/*
 * write_protection.h
 *	  The triggers that keep others from writing to a materialized table.
 */
#ifndef DISTBUCKET_WRITE_PROTECTION_H
#define DISTBUCKET_WRITE_PROTECTION_H

#include "catalog/pg_trigger.h"

#include "catalog/refresh_state.h"

extern Form_pg_trigger write_protection_find(Oid relation);
extern bool write_protection_is_disabled(Oid relation);
extern bool write_protection_is_down(Oid table, const RefreshState *state);
extern void write_protection_note_if_down(Oid table);
extern bool write_protection_review(RefreshState *state);

#endif
