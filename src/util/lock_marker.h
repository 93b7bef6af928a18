/*
 * lock_marker.h
 *	  Telling whether a table's layout is being changed online.
 */
#ifndef DISTBUCKET_LOCK_MARKER_H
#define DISTBUCKET_LOCK_MARKER_H

extern void lock_marker_take(Oid table, bool for_session);
extern void lock_marker_release_for_session(Oid table);
extern void lock_marker_check(Oid table);

#endif
