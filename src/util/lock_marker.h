/*
 * lock_marker.h
 *	  Telling whether a table's layout is being changed online.
 */
#ifndef DISTBUCKET_LOCK_MARKER_H
#define DISTBUCKET_LOCK_MARKER_H

extern void claim_take(Oid table, bool for_session);
extern void claim_release_for_session(Oid table);
extern void claim_check(Oid table);

#endif
