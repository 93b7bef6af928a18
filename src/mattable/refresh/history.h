/*
 * history.h
 *	  Keeping the older partitions of a table with a date formatter.
 */
#ifndef DISTBUCKET_HISTORY_H
#define DISTBUCKET_HISTORY_H

#include "mattable/schedule/schedule.h"

extern bool history_exists(Oid table);
extern bool history_is_kept(const MatTable *table);
extern void history_waive(Oid table);
extern void history_review(MatTable *table);
extern void history_before_ddl(Oid table);
extern void history_during_ddl(Oid table);
extern void history_after_ddl(Oid table);
extern bool history_is_in(Oid table, Oid part);

#endif
