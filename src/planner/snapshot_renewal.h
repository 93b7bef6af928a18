/*
 * snapshot_renewal.h
 *	  Renewing the snapshot of a lookup that has waited for its bucket.
 */
#ifndef DISTBUCKET_SNAPSHOT_RENEWAL_H
#define DISTBUCKET_SNAPSHOT_RENEWAL_H

#include "executor/execdesc.h"

extern void snapshot_renewal_note_use(const QueryDesc *execution);
extern void snapshot_renewal_after_lock(QueryDesc *execution, Oid bucket);

#endif
