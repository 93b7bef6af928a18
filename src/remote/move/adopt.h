/*
 * adopt.h
 *	  Taking a table's buckets over from the database that this one is a copy of.
 */
#ifndef DISTBUCKET_ADOPT_H
#define DISTBUCKET_ADOPT_H

/* The comment on a table that a move has replaced, until it is dropped. */
#define REPLACED_COMMENT "distbucket: replaced by a move"

extern void adopt_table(Oid table);

#endif
