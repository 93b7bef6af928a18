/*
 * scans.c
 *	  Refuse to plan a scan of a bucket on another server that would return the
 *	  wrong rows. Buckets that have been pruned do not come here.
 */
#include "postgres.h"

#include "optimizer/plancat.h"
#include "utils/lsyscache.h"

#include "remote/remote.h"
#include "remote/scans.h"
#include "remote/stale.h"

static get_relation_info_hook_type previous_relation_hook;

static void
check_scan(PlannerInfo *root, Oid bucket, bool is_parent, RelOptInfo *relation)
{
	if (previous_relation_hook != NULL)
		previous_relation_hook(root, bucket, is_parent, relation);
	if (!OidIsValid(relation->serverid))
		return;

	/* PostgreSQL would return all the rows of a foreign partition. */
	if (root->simple_rte_array[relation->relid]->tablesample != NULL && remote_of(bucket) != NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot sample bucket \"%s\", which is on another server", get_rel_name(bucket)),
			errhint("Use a condition such as random() < 0.01."));
	stale_check(root, bucket, relation->userid);
}

void
scans_install(void)
{
	previous_relation_hook = get_relation_info_hook;
	get_relation_info_hook = check_scan;
}
