/*
 * claim.h
 *	  Telling whether a table's layout is being changed online.
 */
#ifndef DISTBUCKET_CLAIM_H
#define DISTBUCKET_CLAIM_H

extern void claim_take(Oid table, bool for_session);
extern void claim_release_for_session(Oid table);
extern void claim_check(Oid table);

#endif
