/*
 * drop_empty_partitions.h
 *	  Dropping the emptied partitions of a materialized table under its readers.
 */
#ifndef DISTBUCKET_DROP_EMPTY_PARTITIONS_H
#define DISTBUCKET_DROP_EMPTY_PARTITIONS_H

extern void drop_empty_partitions(Oid table);
extern void drop_empty_partitions_at_commit(Oid table);

#endif
