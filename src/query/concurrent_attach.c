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

/*
 * A leaf that is itself newer than the snapshot shows rows if they were frozen. But a transaction's
 * own snapshot is older than our locks, and there such a leaf may hold rows that a change of layout
 * has moved, or that the transaction has written. See capture_fits_snapshot.
 */
static List *
find_latecomers(Oid table)
{
	List *latecomers = NIL;
	ListCell *cell;

	foreach(cell, list_difference_oid(catalog_leaves(table, NULL),
									  catalog_leaves(table, GetActiveSnapshot())))
	{
		if (!IsolationUsesXactSnapshot() ||
			catalog_class_as_of(lfirst_oid(cell), GetActiveSnapshot()) != NULL)
			latecomers = lappend_oid(latecomers, lfirst_oid(cell));
	}
	return latecomers;
}

static FuncExpr *
is_not_in_leaf(int entry, Oid leaf)
{
	Var *actual = makeVar(entry, TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0);
	Const *unwanted =
		makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(leaf), false, true);

	return makeFuncExpr(F_OIDNE, BOOLOID, list_make2(actual, unwanted), InvalidOid, InvalidOid,
						COERCE_EXPLICIT_CALL);
}

/* The condition goes where those of row security do, which is below any outer join. */
static bool
exclude_from_entry(RangeTblEntry *table, int entry)
{
	int conditions = list_length(table->securityQuals);
	ListCell *cell;

	if (table->rtekind != RTE_RELATION || !table->inh || !has_subclass(table->relid))
		return false;
	foreach(cell, find_latecomers(table->relid))
		table->securityQuals =
			list_append_unique(table->securityQuals, is_not_in_leaf(entry, lfirst_oid(cell)));
	return list_length(table->securityQuals) > conditions;
}

static bool
exclude(Node *node, void *changed)
{
	ListCell *cell;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, exclude, changed);
	foreach(cell, ((Query *) node)->rtable)
		*(bool *) changed |= exclude_from_entry(lfirst(cell), foreach_current_index(cell) + 1);
	return query_tree_walker((Query *) node, exclude, changed, 0);
}

/* Call after a copy of the query has been planned. Returns whether it must be planned again. */
bool
exclude_concurrent_attach(Query *query)
{
	bool changed = false;

	exclude((Node *) query, &changed);
	return changed;
}
