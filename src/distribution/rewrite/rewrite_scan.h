/*
 * rewrite_scan.h
 *	  Scanning the row versions that some snapshot may still see.
 */
#ifndef DISTBUCKET_REWRITE_SCAN_H
#define DISTBUCKET_REWRITE_SCAN_H

#include "access/htup_details.h"

#include "util/leaf_scan.h"

/* A heap tuple that some snapshot may see, with all that its copy needs. */
typedef struct Version
{
	TupleTableSlot *row; /* of the table's row type */
	bool live;			 /* false if only older snapshots see it */
	bool updated;		 /* not live, and has a successor */
	bool seen_by_all;	 /* is frozen, or old enough and to be frozen */
	TransactionId xmax;	 /* of one that is not live */
	Place location;
	HeapTupleHeaderData header;
} Version;

typedef struct RewriteScan RewriteScan;

extern List *rewrite_scan_sources(List *relations);
extern List *rewrite_scan_sources_as_of(List *relations, Snapshot snapshot);
extern TransactionId rewrite_scan_horizon(Oid relation);
extern bool rewrite_scan_classify(TupleTableSlot *stored, TransactionId horizon, Snapshot as_of,
								  Version *version);
extern RewriteScan *rewrite_scan_begin(Oid table, List *sources);
extern const Version *rewrite_scan_next(RewriteScan *scan);
extern void rewrite_scan_log_conflict(const RewriteScan *scan);
extern void rewrite_scan_end(RewriteScan *scan);

#endif
