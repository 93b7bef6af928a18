/*
 * adopt.h
 *	  Taking a table's buckets over from the database that this one is a copy of.
 */
#ifndef DISTBUCKET_ADOPT_H
#define DISTBUCKET_ADOPT_H

extern void adopt_table(Oid table);

#endif
