/*
 * conflicts.h
 *	  What keeps a refresh from running under its transaction's snapshot.
 */
#ifndef DISTBUCKET_CONFLICTS_H
#define DISTBUCKET_CONFLICTS_H

extern void conflicts_check(Oid table);

#endif
