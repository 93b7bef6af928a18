/*
 * history.h
 *	  Keeping the rows that outlive their sources: frozen ones, and a date formatter's.
 */
#ifndef DISTBUCKET_HISTORY_H
#define DISTBUCKET_HISTORY_H

#include "mattable/schedule/schedule.h"

extern bool history_exists(Oid table);
extern bool history_is_filled(const MatTable *table);
extern bool history_is_kept(const MatTable *table);
extern bool history_is_behind(const MatTable *table);
extern List *history_bounds(const MatTable *table);
extern bool history_set_frozen(Oid table, Node *condition);
extern void history_before_zone(Oid table, const char *zone);
extern void history_waive(Oid table);
extern void history_review(MatTable *table);
extern void history_before_ddl(Oid table);
extern void history_during_ddl(Oid table);
extern void history_after_ddl(Oid table);
extern bool history_is_in(Oid table, Oid part);
extern const char *history_open_rows(const MatTable *table);
extern Timestamp history_boundary(const MatTable *table);
extern char *history_rows_before(const MatTable *table, Timestamp time);
extern void history_extend_purged(Oid table, Timestamp before);
extern void history_forget_purged(Oid table);
extern char *history_purged_rows(const MatTable *table);
extern bool history_has_row(Oid part, const char *condition);
extern bool history_has_open_rows(const MatTable *table, Oid part);

#endif
