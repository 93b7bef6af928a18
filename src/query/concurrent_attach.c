/*
 * concurrent_attach.c
 *	  Keep tables that have joined a source since the active snapshot out of a query.
 *
 * ATTACH PARTITION and INHERIT wait for no reader, and a plan has the children of
 * the moment, with all their rows that the snapshot sees. A refresh is many queries,
 * so some would have those rows and others not. A lock against such DDL would keep
 * out writers or other refreshes.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "catalog/pg_catalog_access.h"
#include "query/concurrent_attach.h"
#include "query/snapshot_checks.h"

static FuncExpr *
is_not_in_leaf(int rti, Oid leaf)
{
	Var *actual = makeVar(rti, TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0);
	Const *unwanted =
		makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(leaf), false, true);

	return makeFuncExpr(F_OIDNE, BOOLOID, list_make2(actual, unwanted), InvalidOid, InvalidOid,
						COERCE_EXPLICIT_CALL);
}

/*
 * Adds a condition to the RTE against each leaf that the snapshot does not know, and returns
 * whether any is new. They go where those of row security do, which is below any outer join.
 */
static bool
exclude_from_rte(RangeTblEntry *table, int rti)
{
	int conditions = list_length(table->securityQuals);
	List *joined;
	ListCell *cell;

	if (table->rtekind != RTE_RELATION || !table->inh || !has_subclass(table->relid))
		return false;
	joined = list_difference_oid(catalog_leaves(table->relid, NULL),
								 catalog_leaves(table->relid, GetActiveSnapshot()));

	/* The refresh may have written to such a leaf by now, or only a policy may read the table. */
	if (joined != NIL && IsolationUsesXactSnapshot())
		check_snapshot_leaves(table->relid);
	foreach(cell, joined)
		table->securityQuals =
			list_append_unique(table->securityQuals, is_not_in_leaf(rti, lfirst_oid(cell)));
	return list_length(table->securityQuals) > conditions;
}

static bool
exclude(Node *node, void *changed)
{
	ListCell *cell;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, exclude, changed);
	foreach(cell, ((Query *) node)->rtable)
		*(bool *) changed |= exclude_from_rte(lfirst(cell), foreach_current_index(cell) + 1);
	return query_tree_walker((Query *) node, exclude, changed, 0);
}

/*
 * Makes the query skip the leaves that have joined its tables since the active snapshot. Call it
 * after a copy of the query has been planned. Returns whether it must be planned again.
 */
bool
exclude_concurrent_attach(Query *query)
{
	bool changed = false;

	exclude((Node *) query, &changed);
	return changed;
}
