/*
 * new_partitions.h
 *	  Creating partitions beside default partitions that are not read for it.
 */
#ifndef DISTBUCKET_NEW_PARTITIONS_H
#define DISTBUCKET_NEW_PARTITIONS_H

#include "utils/snapshot.h"

#include "distribution/partition/builder.h"

/* What a leaf of a default partition holds. */
typedef struct LeafCensus
{
	Oid leaf;
	bool has_staying_rows;
	bool may_lose_rows;
} LeafCensus;

typedef struct NewPartitions
{
	Layout *layout;			/* lists all that has been created */
	List *values_list;		/* PartitionValues that are asked for, with or without rows */
	OverBudget over_budget; /* for those */
	Snapshot as_of;			/* NULL if writers are locked out */

	List *defaults; /* out: OIDs of the default partitions that have new siblings */
	List *census;	/* out: a LeafCensus for each of their leaves */

	Oid latest_new; /* the new partition that the latest row belonged in */
} NewPartitions;

extern void new_partitions_create(NewPartitions *request);

#endif
