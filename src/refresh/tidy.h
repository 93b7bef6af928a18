/*
 * tidy.h
 *	  Dropping the emptied partitions of a materialized table under its readers.
 */
#ifndef DISTBUCKET_TIDY_H
#define DISTBUCKET_TIDY_H

extern void tidy_drop_empty_partitions(Oid table);
extern void tidy_at_commit(Oid table);

#endif
