/*
 * stale.c
 *	  Keep a transaction from finding a bucket empty that moved while it ran.
 *
 * postgres_fdw keeps one snapshot per server for a whole transaction, at any
 * isolation level. If that is older than a bucket's copy, it sees none of the rows.
 * A move cannot wait for such transactions, since they may be waiting for its lock.
 *
 * So a transaction that began before the copy was committed looks for one row in
 * it, and fails if there is none although the move brought some. The move outdates
 * all plans, so it is enough to do that while planning.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "remote/remote.h"
#include "remote/stale.h"
#include "util/scope.h"
#include "util/sql.h"

static get_relation_info_hook_type previous_relation_hook;
static bool is_probing;

/* The user picks the connection, but may have no right to read the bucket. */
static bool
sees_a_row(Oid bucket, Oid user)
{
	char *text = psprintf("SELECT FROM %s LIMIT 1", sql_table(bucket));
	Scope scope = scope_enter_as(user);
	Query *query = parse_analyze_fixedparams(linitial(pg_parse_query(text)), text, NULL, 0, NULL);
	QueryDesc *run;
	bool found;

	compat_require_no_rights(query);
	run = CreateQueryDesc(pg_plan_query(query, text, 0, NULL), text, GetActiveSnapshot(),
						  InvalidSnapshot, None_Receiver, NULL, NULL, 0);
	ExecutorStart(run, 0);
	compat_run_executor(run);
	found = run->estate->es_processed > 0;
	ExecutorFinish(run);
	ExecutorEnd(run);
	FreeQueryDesc(run);
	scope_leave(scope);
	return found;
}

static void
check_bucket(PlannerInfo *root, Oid bucket, bool is_parent, RelOptInfo *relation)
{
	if (previous_relation_hook != NULL)
		previous_relation_hook(root, bucket, is_parent, relation);
	if (!OidIsValid(relation->serverid) || is_probing ||
		!remote_was_filled_since(bucket, GetCurrentTransactionStartTimestamp()))
		return;

	is_probing = true;
	PG_TRY();
	{
		if (!sees_a_row(bucket, OidIsValid(relation->userid) ? relation->userid : GetUserId()))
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
}

void
stale_install(void)
{
	previous_relation_hook = get_relation_info_hook;
	get_relation_info_hook = check_bucket;
}
