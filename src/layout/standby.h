/*
 * standby.h
 *	  Canceling the snapshots on standbys that a move would mislead.
 */
#ifndef DISTBUCKET_STANDBY_H
#define DISTBUCKET_STANDBY_H

extern void standby_log_conflict(Oid table, TransactionId newest_xid);

#endif
