/*
 * snapshot_checks.h
 *	  What keeps a refresh from running under its transaction's snapshot.
 */
#ifndef DISTBUCKET_SNAPSHOT_CHECKS_H
#define DISTBUCKET_SNAPSHOT_CHECKS_H

extern void conflicts_check(Oid table);

#endif
