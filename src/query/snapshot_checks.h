/*
 * snapshot_checks.h
 *	  What keeps a refresh from running under its transaction's snapshot.
 */
#ifndef DISTBUCKET_SNAPSHOT_CHECKS_H
#define DISTBUCKET_SNAPSHOT_CHECKS_H

extern void check_snapshot_leaves(Oid table);
extern void check_refresh_snapshot(Oid table);

#endif
