/*
 * scans.c
 *	  Refuse to plan a scan of a bucket on another server that would not do what
 *	  the query says. Buckets that have been pruned do not come here.
 */
#include "postgres.h"

#include "access/xact.h"
#include "optimizer/plancat.h"
#include "optimizer/prep.h"
#include "utils/lsyscache.h"

#include "remote/bucket/remote.h"
#include "remote/query/scans.h"
#include "remote/query/snapshot_check.h"
#include "remote/xact/fdw.h"
#include "remote/xact/participants.h"

static void
check_bucket(PlannerInfo *root, Oid bucket, const RelOptInfo *relation)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, relation->relid);

	/* PostgreSQL would return all the rows of a foreign partition. */
	if (root->simple_rte_array[relation->relid]->tablesample != NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot sample bucket \"%s\", which is on another server", get_rel_name(bucket)),
			errhint("Use a condition such as random() < 0.01."));

	/* postgres_fdw would leave these words out, and wait. */
	if (mark != NULL && mark->waitPolicy != LockWaitBlock)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot use %s on bucket \"%s\", which is on another server",
				   mark->waitPolicy == LockWaitSkip ? "SKIP LOCKED" : "NOWAIT",
				   get_rel_name(bucket)),
			errhint(
				"Leave it out and set statement_timeout, or claim rows with pg_try_advisory_xact_lock."));

	if (root->parse->commandType == CMD_MERGE &&
		bms_is_member((int) relation->relid, root->all_result_relids))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot MERGE into bucket \"%s\", which is on another server",
					   get_rel_name(bucket)),
				errhint("Use UPDATE, DELETE and INSERT, in one transaction."));

	participants_check_mapping(bucket, relation->userid, USE_READ);
	if (IsolationUsesXactSnapshot() || !fdw_is_wrapped())
		check_remote_snapshot(root, bucket, relation->userid);
}

/* Checks a relation that the planner is about to scan, if it is a bucket on another server. */
void
scans_check(PlannerInfo *root, Oid bucket, const RelOptInfo *relation)
{
	if (OidIsValid(relation->serverid) && remote_of(bucket) != NULL)
		check_bucket(root, bucket, relation);
}
