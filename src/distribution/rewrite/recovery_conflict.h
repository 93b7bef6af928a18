/*
 * recovery_conflict.h
 *	  Canceling the snapshots on standbys that a move would mislead.
 */
#ifndef DISTBUCKET_RECOVERY_CONFLICT_H
#define DISTBUCKET_RECOVERY_CONFLICT_H

extern void standby_log_conflict(Oid table, TransactionId newest_xid);

#endif
