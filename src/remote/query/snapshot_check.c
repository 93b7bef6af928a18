/*
 * snapshot_check.c
 *	  Keep a transaction from finding a bucket empty that moved while it ran.
 *
 * Above READ COMMITTED, postgres_fdw keeps one snapshot per server for a whole
 * transaction. If that is older than a bucket's copy, it sees none of the rows.
 * A move cannot wait for such transactions, since they may be waiting for its lock.
 *
 * So a transaction that began before the copy was committed looks for the first row
 * that the move brought, and fails without it. Just any row would not do, as it may
 * have inserted some itself. The move outdates all plans, so it is enough to look
 * while planning.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "remote/bucket/remote.h"
#include "remote/query/snapshot_check.h"
#include "util/commit.h"
#include "util/scope.h"
#include "util/sql.h"

/* A bucket that this transaction has looked at, through one user's connection. */
typedef struct Probe
{
	Oid bucket;
	Oid user;
} Probe;

static List *probes;
static bool is_probing;

/*
 * Has this transaction probed the bucket already? Once is enough, and the transaction may have
 * changed that row since.
 */
static bool
has_passed(Probe probe)
{
	ListCell *cell;

	foreach(cell, probes)
	{
		if (memcmp(lfirst(cell), &probe, sizeof(Probe)) == 0)
			return true;
	}
	return false;
}

/*
 * Does the remote snapshot see the first row that the move brought? The user picks the
 * connection, but may have no right to read the bucket.
 */
static bool
sees_first_row(Oid bucket, Oid user)
{
	char *text = psprintf("SELECT FROM %s WHERE ctid = '(0,1)'", sql_table(bucket));
	Scope scope = scope_enter_as(user);
	Query *query = parse_analyze_fixedparams(linitial(pg_parse_query(text)), text, NULL, 0, NULL);
	QueryDesc *run;
	bool found;

	compat_require_no_rights(query);
	run = CreateQueryDesc(compat_drop_waived_rights(pg_plan_query(query, text, 0, NULL)), text,
						  GetActiveSnapshot(), InvalidSnapshot, None_Receiver, NULL, NULL, 0);
	ExecutorStart(run, 0);
	compat_run_executor(run);
	found = run->estate->es_processed > 0;
	ExecutorFinish(run);
	ExecutorEnd(run);
	FreeQueryDesc(run);
	scope_leave(scope);
	return found;
}

/*
 * Raises a serialization failure if the bucket is newer than the remote snapshot. Call as a scan
 * of a foreign table is planned. InvalidOid stands for the current user.
 */
void
check_remote_snapshot(PlannerInfo *root, Oid bucket, Oid user)
{
	Probe probe = {bucket, OidIsValid(user) ? user : GetUserId()};

	if (is_probing || !remote_was_filled_since(bucket, GetCurrentTransactionStartTimestamp()))
		return;

	/* Another role has another connection, with a snapshot of its own. */
	root->glob->dependsOnRole |= !OidIsValid(user);
	if (has_passed(probe))
		return;

	is_probing = true;
	PG_TRY();
	{
		if (!sees_first_row(bucket, probe.user))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to a concurrent move of bucket \"%s\"",
						   get_rel_name(bucket)),
					errhint("The transaction might succeed if retried."));
	}
	PG_FINALLY();
	{
		is_probing = false;
	}
	PG_END_TRY();
	commit_keep(&probes, &probe, sizeof(probe));
}
