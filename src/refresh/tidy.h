/*
 * tidy.h
 *	  Changing the partitions of a materialized table under its readers.
 */
#ifndef DISTBUCKET_TIDY_H
#define DISTBUCKET_TIDY_H

extern void tidy_drop_empty_partitions(Oid table);
extern void tidy_at_commit(Oid table);
extern void tidy_alert_readers_at_commit(Oid table);
extern void tidy_fence_at_commit(Oid table);
extern void tidy_wait_for_readers(Oid table);

#endif
