/*
 * security_quals.c
 *	  Keep a user's conditions from running on rows that a security barrier hides.
 *
 * An UPDATE or DELETE through such a view scans the bucket with the view's conditions and
 * the user's. postgres_fdw sends both in one WHERE clause, and the other server orders them
 * by cost. An error in the user's could then quote a hidden row. So those that are not
 * leakproof stay here, where they run last.
 */
#include "postgres.h"

#include "parser/parsetree.h"

#include "remote/bucket/remote.h"
#include "remote/xact/security_quals.h"

static bool
is_behind_barrier(PlannerInfo *root, const RelOptInfo *scan)
{
	return scan != NULL && IS_SIMPLE_REL(scan) &&
		   scan->baserestrict_min_security < root->qual_security_level &&
		   remote_is_bucket(planner_rt_fetch(scan->relid, root)->relid);
}

/* Returns the scan's clauses, with those that could leak in a form that is never sent. */
List *
security_quals_keep_local(PlannerInfo *root, const RelOptInfo *scan, List *clauses)
{
	ListCell *cell;

	if (!is_behind_barrier(root, scan))
		return clauses;
	clauses = list_copy(clauses);
	foreach(cell, clauses)
	{
		const RestrictInfo *original = lfirst(cell);
		RestrictInfo *local;
		BooleanTest *test;

		if (original->leakproof || IsA(original->clause, BooleanTest) ||
			original->security_level <= scan->baserestrict_min_security)
			continue;
		test = makeNode(BooleanTest);
		test->arg = original->clause;
		test->booltesttype = IS_TRUE;
		test->location = -1;
		local = memcpy(palloc(sizeof(RestrictInfo)), original, sizeof(RestrictInfo));
		local->clause = (Expr *) test;
		lfirst(cell) = local;
	}
	return clauses;
}

/* Does the join have a bucket behind a barrier? Then it must not be sent whole. */
bool
security_quals_in_join(PlannerInfo *root, const RelOptInfo *join)
{
	int index = -1;

	while ((index = bms_next_member(join->relids, index)) >= 0)
	{
		if (is_behind_barrier(root, root->simple_rel_array[index]))
			return true;
	}
	return false;
}
