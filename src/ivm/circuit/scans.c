/*
 * scans.c
 *	  Find the tables and stores of which a step reads all, or much, for one change.
 *
 * A step starts from a changed row or from a key. From there we follow the conditions of its
 * query to each other RTE, as a nested loop would, and go down to where that has its rows. What
 * no index leads to is scanned. This only informs the user: the planner makes the real plan.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "ivm/circuit/index_advice.h"
#include "ivm/circuit/scans.h"
#include "ivm/tree/time_range.h"

/* A key with no more values than this has large groups. */
#define FEW_GROUPS 10

struct ScanSearch
{
	const Circuit *circuit;
	List *scans;
	List *lookups; /* RowLookups that are done; nested joins would repeat them without end */
};

typedef enum LookupKind
{
	LOOKUP_JOIN,
	LOOKUP_KEYS, /* by a step's keys, of which a time bucket is read as a range */
	LOOKUP_ORDER /* of the first rows in the order of the value */
} LookupKind;

/* A search for an operator's rows in which some expressions have given values. */
typedef struct RowLookup
{
	const Operator *op;
	List *values; /* over its columns, as RTE 1 */
	LookupKind kind;
	List *scans;
} RowLookup;

/* How far the conditions of one query have been followed. */
typedef struct JoinWalk
{
	const Query *query;
	Bitmapset *reached; /* the RTEs whose rows are at hand */
	List *known;		/* other expressions whose values are */
	LookupKind kind;
} JoinWalk;

static List *walk_join(ScanSearch *search, JoinWalk walk);

static List *
make_scan(StorageScan scan)
{
	return list_make1(memcpy(palloc(sizeof(scan)), &scan, sizeof(scan)));
}

/* Adds to the scans those that they lack. */
static List *
merge_scans(List *scans, const List *more)
{
	ListCell *cell;
	ListCell *other;

	foreach(cell, more)
	{
		const StorageScan *scan = lfirst(cell);
		bool found = false;

		foreach(other, scans)
		{
			const StorageScan *old = lfirst(other);

			found |= old->storage == scan->storage && old->cause == scan->cause &&
					 equal(old->columns, scan->columns) && equal(old->expression, scan->expression);
		}
		if (!found)
			scans = lappend(scans, lfirst(cell));
	}
	return scans;
}

/* Does an index of the table begin with the expression? */
static bool
has_expression_index(Oid relation, Node *expression)
{
	Relation table = table_open(relation, AccessShareLock);
	bool found = false;
	ListCell *cell;

	expression = eval_const_expressions(NULL, expression);
	fix_opfuncids(expression);
	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		found |= index->rd_index->indisvalid && index->rd_index->indkey.values[0] == 0 &&
				 equal(linitial(RelationGetIndexExpressions(index)), expression);
		index_close(index, NoLock);
	}
	table_close(table, NoLock);
	return found;
}

/* Has ANALYZE found only a few combinations of values in the columns? */
static bool
has_few_groups(Oid table, const List *columns)
{
	bool inherited = get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE;
	double groups = 1;
	ListCell *cell;

	foreach(cell, columns)
	{
		HeapTuple tuple = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table),
										  Int16GetDatum(lfirst_int(cell)), BoolGetDatum(inherited));

		if (!HeapTupleIsValid(tuple))
			return false;
		groups *= Max(((Form_pg_statistic) GETSTRUCT(tuple))->stadistinct, 0);
		ReleaseSysCache(tuple);
	}
	return groups > 0 && groups <= FEW_GROUPS;
}

/* Returns the scan, if any, that a lookup in a table or a store comes to. */
static List *
look_up_in_storage(const RowLookup *lookup)
{
	const Operator *op = lookup->op;
	StorageScan scan = {.storage = op, .cause = SCAN_NO_CONDITION};
	bool is_plain = true;
	ListCell *cell;

	foreach(cell, lookup->values)
	{
		Node *value = expression_without_relabeling(lfirst(cell));
		Node *column =
			lookup->kind == LOOKUP_KEYS ? (Node *) time_range_column((Expr *) value) : value;

		is_plain &= IsA(value, Var);
		if (IsA(column, Var) && ((Var *) column)->varattno > 0)
			scan.columns = list_append_unique_int(scan.columns, ((Var *) column)->varattno);
		else if (!OidIsValid(op->table) || IsA(value, Var) || checkExprHasSubLink(value) ||
				 expression_returns_set(value) || contain_mutable_functions(value))
			continue;
		else
			scan.expression = value;
		if (OidIsValid(op->table) && !IsA(value, Var) && has_expression_index(op->table, value))
			return NIL;
	}

	/* A store gets the indexes that it can have. An aggregate without keys has one row. */
	if (circuit_has_store(op) && lookup->kind == LOOKUP_ORDER &&
		!index_advice_fits_btree(op, scan.columns))
		scan.columns = NIL;
	if (circuit_has_store(op))
		return scan.columns != NIL || (op->routine->has_unique_keys && op->keys == NIL)
				   ? NIL
				   : make_scan(scan);
	if (scan.columns == NIL)
		scan.cause = scan.expression != NULL ? SCAN_NO_EXPRESSION : SCAN_NO_CONDITION;
	else if (!index_advice_has_index(op->table, scan.columns))
		scan.cause = SCAN_NO_INDEX;
	else if (lookup->kind == LOOKUP_KEYS && is_plain && has_few_groups(op->table, scan.columns))
		scan.cause = SCAN_LARGE_GROUPS;
	else
		return NIL;
	return make_scan(scan);
}

static Node *
target_of_column(Node *node, int depth, void *targets)
{
	const Var *column = (Var *) node;

	if (depth > 0 || !IsA(node, Var) || column->varattno <= 0)
		return NULL;
	return (Node *) copyObject(list_nth_node(TargetEntry, targets, column->varattno - 1)->expr);
}

/* Returns the scans that it takes to find the operator's rows by the values. */
static List *
look_up(ScanSearch *search, const Operator *op, List *values, LookupKind kind)
{
	RowLookup *lookup;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	foreach(cell, search->lookups)
	{
		lookup = lfirst(cell);
		if (lookup->op == op && lookup->kind == kind && equal(lookup->values, values))
			return lookup->scans;
	}
	lookup = palloc(sizeof(RowLookup));
	*lookup = (RowLookup){.op = op, .values = values, .kind = kind};
	if (op->routine->storage != STORAGE_NONE)
		lookup->scans = look_up_in_storage(lookup);
	else
	{
		foreach(cell, op->inputs)
		{
			const Query *query = lfirst(cell);
			JoinWalk walk = {.query = query,
							 .known = tree_replace(values, target_of_column, query->targetList),
							 .kind = kind};

			lookup->scans = merge_scans(lookup->scans, walk_join(search, walk));
		}
	}
	search->lookups = lappend(search->lookups, lookup);
	return lookup->scans;
}

static bool
is_known(const JoinWalk *walk, Node *value)
{
	const Bitmapset *used = tree_varnos(value);

	return list_member(walk->known, value) || (used != NULL && bms_is_subset(used, walk->reached));
}

/* Adds to the known expressions those that are equated with one. */
static void
follow_equalities(JoinWalk *walk)
{
	List *sides = tree_equated(walk->query);
	int count;

	do
	{
		count = list_length(walk->known);
		for (int i = 0; i < list_length(sides); i++)
		{
			if (is_known(walk, list_nth(sides, i ^ 1)))
				walk->known = list_append_unique(walk->known, list_nth(sides, i));
		}
	} while (list_length(walk->known) > count);
}

/* Adds to the known expressions those that an operator such as < or && compares with one. */
static bool
note_comparison(Node *node, int depth, void *argument)
{
	JoinWalk *walk = argument;
	const OpExpr *test = (OpExpr *) node;

	if (depth > 0 || !IsA(node, OpExpr) || list_length(test->args) != 2 ||
		test->opresulttype != BOOLOID || get_oprjoin(test->opno) == F_NEQJOINSEL)
		return false;
	for (int i = 0; i < 2; i++)
	{
		const Bitmapset *used = tree_varnos(list_nth(test->args, i ^ 1));

		if (used != NULL && bms_is_subset(used, walk->reached))
			walk->known = lappend(walk->known, list_nth(test->args, i));
	}
	return false;
}

/* Returns the known expressions that are over one RTE, as if that were the first. */
static List *
known_values_of(const JoinWalk *walk, int rtindex)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, walk->known)
	{
		if (bms_equal(tree_varnos(lfirst(cell)), bms_make_singleton(rtindex)))
			values = lappend(values, copyObject(lfirst(cell)));
	}
	ChangeVarNodes((Node *) values, rtindex, 1, 0);
	return values;
}

/* Returns the scans that it takes to find an RTE's rows by what is known. */
static List *
scans_of_rte(ScanSearch *search, const JoinWalk *walk, int rtindex)
{
	const Operator *op = circuit_resolve(search->circuit, rt_fetch(rtindex, walk->query->rtable));
	JoinWalk wider = {.query = walk->query, .reached = walk->reached};

	if (op == NULL)
		return NIL;
	tree_search(walk->query->jointree, note_comparison, &wider);
	if (known_values_of(walk, rtindex) == NIL &&
		look_up(search, op, known_values_of(&wider, rtindex), LOOKUP_JOIN) == NIL)
		return NIL;
	return look_up(search, op, known_values_of(walk, rtindex),
				   walk->reached == NULL ? walk->kind : LOOKUP_JOIN);
}

/* Returns the RTE that is best read next: one that takes no scan, or else one with a condition. */
static int
choose_rte(ScanSearch *search, const JoinWalk *walk, const Bitmapset *left)
{
	int with_condition = -1;
	int rtindex = -1;

	while ((rtindex = bms_next_member(left, rtindex)) >= 0)
	{
		if (scans_of_rte(search, walk, rtindex) == NIL)
			return rtindex;
		if (with_condition < 0 && known_values_of(walk, rtindex) != NIL)
			with_condition = rtindex;
	}
	return with_condition >= 0 ? with_condition : bms_next_member(left, -1);
}

/* Returns the scans that it takes to reach the rest of the query's RTEs. */
static List *
walk_join(ScanSearch *search, JoinWalk walk)
{
	Bitmapset *left = bms_difference(tree_rtindexes((Node *) walk.query->jointree), walk.reached);
	List *scans = NIL;

	walk.known = list_copy(walk.known);
	while (!bms_is_empty(left))
	{
		int rtindex;
		List *more;

		follow_equalities(&walk);
		rtindex = choose_rte(search, &walk, left);
		more = scans_of_rte(search, &walk, rtindex);
		scans = merge_scans(scans, more);
		left = bms_del_member(left, rtindex);

		/* What is joined to all rows of an RTE is read whole too. */
		if (known_values_of(&walk, rtindex) != NIL || (more == NIL && walk.reached != NULL))
			walk.reached = bms_add_member(walk.reached, rtindex);
	}
	return scans;
}

/* Notes a join that starts from a changed row of any one of these RTEs. */
void
scans_add_join(ScanSearch *search, const Query *query, const Bitmapset *changed)
{
	int rtindex = -1;

	while ((rtindex = bms_next_member(changed, rtindex)) >= 0)
	{
		JoinWalk walk = {.query = query, .reached = bms_make_singleton(rtindex)};

		if (circuit_resolve(search->circuit, rt_fetch(rtindex, query->rtable)) != NULL)
			search->scans = merge_scans(search->scans, walk_join(search, walk));
	}
}

/* Notes a search by the keys, which goes through range_lookup.c. Without keys, all is read. */
void
scans_add_keys(ScanSearch *search, const Query *query, List *keys)
{
	JoinWalk walk = {.query = query, .known = keys, .kind = LOOKUP_KEYS};

	search->scans = merge_scans(search->scans, walk_join(search, walk));
}

/* Notes a search for the first rows in the order of the values. */
void
scans_add_order(ScanSearch *search, const Query *query, List *values)
{
	JoinWalk walk = {.query = query, .known = values, .kind = LOOKUP_ORDER};

	search->scans = merge_scans(search->scans, walk_join(search, walk));
}

/* Returns the StorageScans that one change can cause in the operator's step. */
List *
scans_of_step(const Circuit *circuit, const Operator *op)
{
	ScanSearch search = {.circuit = circuit};

	if (op->routine->find_scans != NULL)
		op->routine->find_scans(op, &search);
	return search.scans;
}
