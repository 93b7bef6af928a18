/*
 * affected_keys.c
 *	  Derive, from an operator's query, the joins that find its affected keys.
 *
 * Every row of a query is built on one row of each of its mandatory RTEs:
 * those that are not on the nullable side of an outer join. Keys are computed
 * from these. All else that it reads is in optional parts: nullable sides and
 * subqueries, which in turn have mandatory RTEs and optional parts.
 *
 * A changed row can matter only if there is a route from it to a key: rows of the
 * mandatory RTEs of each part around it, before or after the change, that meet
 * those parts' conditions. So each part gets a probe, the inner join of its route.
 * A condition that mentions anything off the route is left out. A probe may thus
 * yield too many keys, which costs time, but never too few.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "definition.h"
#include "ivm/circuit/affected_keys.h"
#include "ivm/circuit/key_types.h"
#include "ivm/tree/recursive_cte.h"

/* An RTE of some query level. "levels" are the queries around it, outermost first. */
typedef struct RteLocation
{
	List *levels;
	int index;
} RteLocation;

typedef struct Route
{
	List *locations;  /* where each RTE came from */
	List *rtes;		  /* of the probe */
	List *conditions; /* over those */
	List *entered;	  /* outer joins whose nullable side is on the route */

	/* What was met while the latest part was added, and has yet to be probed. */
	List *joins;	  /* outer joins */
	List *subqueries; /* Queries */
} Route;

typedef struct Translation
{
	const Route *route;
	List *levels;
	bool failed;
} Translation;

static void add_from(Route *route, List *levels, Node *from);

static RteLocation
location_of(const Var *var, int depth, List *levels)
{
	int length = list_length(levels) - ((int) var->varlevelsup - depth);

	return (RteLocation){list_truncate(list_copy(levels), length), var->varno};
}

/* Returns the RTE's number in the probe, or 0. */
static int
find_location(const Route *route, RteLocation location)
{
	for (int i = list_length(route->locations); i > 0; i--)
	{
		const RteLocation *other = list_nth(route->locations, i - 1);

		if (llast(other->levels) == llast(location.levels) && other->index == location.index)
			return i;
	}
	return 0;
}

static Node *
translate_node(Node *node, int depth, void *argument)
{
	Translation *translation = argument;
	Var *var = (Var *) node;

	if (IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup >= depth)
		translation->failed = true;
	if (!IsA(node, Var) || (int) var->varlevelsup < depth)
		return NULL;
	var = makeVar(find_location(translation->route, location_of(var, depth, translation->levels)),
				  var->varattno, var->vartype, var->vartypmod, var->varcollid, depth);
	translation->failed |= var->varno == 0;
	return (Node *) var;
}

/*
 * Returns an expression or an RTE as the probe would have it; NULL if it reads anything off
 * the route.
 */
static void *
translate(const Route *route, List *levels, void *node)
{
	Translation translation = {route, levels, tree_reads_tables(node)};

	node = translation.failed ? NULL : tree_replace(node, translate_node, &translation);
	return translation.failed ? NULL : node;
}

static void
note_sublinks(Route *route, void *node)
{
	ListCell *cell;

	foreach(cell, tree_sublinks(node))
		route->subqueries = lappend(route->subqueries, lfirst_node(SubLink, cell)->subselect);
}

static Node *
nullable_side(const JoinExpr *join)
{
	return join->jointype == JOIN_LEFT ? join->rarg : join->larg;
}

static void add_conditions(Route *route, List *levels, Node *conditions);

static void
enter_join(Route *route, List *levels, JoinExpr *join)
{
	route->entered = lappend(route->entered, join);
	add_from(route, levels, nullable_side(join));
	add_conditions(route, levels, join->quals);
}

typedef struct Requirement
{
	Route *route;
	RteLocation location;
} Requirement;

static bool
enter_join_above(Node *node, int depth, void *argument)
{
	Requirement *requirement = argument;
	JoinExpr *join = (JoinExpr *) node;
	Route *route = requirement->route;
	Route before = *route;

	if (depth > 0 || !IsA(node, JoinExpr) || join->jointype == JOIN_INNER ||
		list_member_ptr(route->entered, join) ||
		!bms_is_member(requirement->location.index, tree_rtindexes(node)))
		return false;
	if (join->jointype == JOIN_FULL)
		return true;
	if (!bms_is_member(requirement->location.index, tree_rtindexes(nullable_side(join))))
		return false;

	/* A join of the part being added becomes an inner one. Any other has probes of its own. */
	if (list_member_ptr(route->joins, join))
	{
		route->joins = list_delete_ptr(route->joins, join);
		enter_join(route, requirement->location.levels, join);
		return false;
	}
	route->joins = route->subqueries = NIL;
	enter_join(route, requirement->location.levels, join);
	route->joins = before.joins;
	route->subqueries = before.subqueries;
	return false;
}

static Node *
number_column(Node *node, int depth, void *argument)
{
	List **columns = argument;
	const Var *var = (Var *) node;

	if (!IsA(node, Var))
		return NULL;
	*columns = lappend(*columns, node);
	return (Node *) makeVar(list_length(*columns), 1, var->vartype, var->vartypmod, var->varcollid,
							0);
}

/*
 * Adds to the route each outer join whose nulls the condition rejects, as that must have
 * matched.
 */
static void
add_required_joins(Route *route, List *levels, Node *condition)
{
	List *columns = NIL;
	Bitmapset *required;
	int number = -1;

	if (checkExprHasSubLink(condition))
		return;
	required = find_nonnullable_rels(tree_replace(condition, number_column, &columns));
	while ((number = bms_next_member(required, number)) >= 0)
	{
		Requirement requirement = {route, location_of(list_nth(columns, number - 1), 0, levels)};

		if (find_location(route, requirement.location) == 0)
			tree_search(llast_node(Query, requirement.location.levels)->jointree, enter_join_above,
						&requirement);
	}
}

static void
add_conditions(Route *route, List *levels, Node *conditions)
{
	ListCell *cell;

	note_sublinks(route, conditions);
	foreach(cell, expression_conjuncts(conditions))
	{
		Node *condition;

		add_required_joins(route, levels, lfirst(cell));
		condition = translate(route, levels, lfirst(cell));
		if (condition != NULL)
			route->conditions = lappend(route->conditions, condition);
	}
}

static void
add_rte(Route *route, List *levels, int index)
{
	RangeTblEntry *rte = rt_fetch(index, llast_node(Query, levels)->rtable);
	RteLocation *location = palloc(sizeof(RteLocation));

	if (rte->rtekind == RTE_SUBQUERY && tree_reads_tables(rte))
		route->subqueries = lappend(route->subqueries, rte->subquery);
	note_sublinks(route, rte);
	if (rte->rtekind != RTE_NAMEDTUPLESTORE)
	{
		if ((rte = translate(route, levels, rte)) == NULL)
			return;
		rte->lateral = true;
	}
	*location = (RteLocation){levels, index};
	route->locations = lappend(route->locations, location);
	route->rtes = lappend(route->rtes, rte);
}

/* Adds the mandatory RTEs of a part of FROM, and notes its optional parts. */
static void
add_from(Route *route, List *levels, Node *from)
{
	JoinExpr *join = (JoinExpr *) from;
	ListCell *cell;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
		add_rte(route, levels, ((RangeTblRef *) from)->rtindex);
	else if (IsA(from, FromExpr))
	{
		foreach(cell, ((FromExpr *) from)->fromlist)
			add_from(route, levels, lfirst(cell));
		add_conditions(route, levels, ((FromExpr *) from)->quals);
	}
	else if (join->jointype == JOIN_INNER)
	{
		add_from(route, levels, join->larg);
		add_from(route, levels, join->rarg);
		add_conditions(route, levels, join->quals);
	}
	else
	{
		if (join->jointype != JOIN_FULL)
			add_from(route, levels, join->jointype == JOIN_LEFT ? join->larg : join->rarg);
		route->joins = lappend(route->joins, join);
	}
}

static Route
branch_of(const Route *route)
{
	return (Route){.locations = list_copy(route->locations),
				   .rtes = list_copy(route->rtes),
				   .conditions = list_copy(route->conditions),
				   .entered = list_copy(route->entered)};
}

typedef struct Prober
{
	List *keys; /* as the probes have them */
	List *probes;
} Prober;

static void probe_subquery(Prober *prober, const Route *outer, List *levels, Query *query);

/* Makes the probes for the part that has extended the outer route, and for the parts in it. */
static void
probe_part(Prober *prober, const Route *outer, const Route *route, List *levels)
{
	KeyProbe *probe = palloc(sizeof(KeyProbe));
	Query *query = tree_select(route->rtes, prober->keys);
	Bitmapset *watched = NULL;
	ListCell *cell;

	for (int i = list_length(outer->rtes); i < list_length(route->rtes); i++)
	{
		if (list_nth_node(RangeTblEntry, route->rtes, i)->rtekind == RTE_NAMEDTUPLESTORE)
			watched = bms_add_member(watched, i + 1);
	}
	if (route->conditions != NIL)
		tree_add_condition(query, make_ands_explicit(route->conditions));
	*probe = (KeyProbe){query, watched};
	if (watched != NULL)
		prober->probes = lappend(prober->probes, probe);

	foreach(cell, route->joins)
	{
		JoinExpr *join = lfirst(cell);
		Route one = branch_of(route);
		Route other = branch_of(route);

		if (join->jointype != JOIN_FULL)
			enter_join(&one, levels, join);
		else
		{
			add_from(&one, levels, join->larg);
			add_from(&other, levels, join->rarg);
			note_sublinks(&other, join->quals);
			probe_part(prober, route, &other, levels);
		}
		probe_part(prober, route, &one, levels);
	}
	foreach(cell, route->subqueries)
		probe_subquery(prober, route, levels, lfirst(cell));
}

static void
probe_subquery(Prober *prober, const Route *outer, List *levels, Query *query)
{
	Route route = branch_of(outer);
	Route without_rows = branch_of(outer);
	ListCell *cell;

	levels = lappend(list_copy(levels), query);
	add_from(&route, levels, (Node *) query->jointree);
	foreach(cell, query->rtable)
	{
		if (query->setOperations != NULL && tree_reads_tables(lfirst(cell)))
			route.subqueries =
				lappend(route.subqueries, lfirst_node(RangeTblEntry, cell)->subquery);
	}

	if (recursive_cte_is_isolated(query))
		route.subqueries = lappend(route.subqueries, recursive_cte_union(query));

	/* An aggregate without GROUP BY has its row even if FROM has none. */
	note_sublinks(query->groupClause == NIL && (query->hasAggs || query->havingQual != NULL)
					  ? &without_rows
					  : &route,
				  list_make2(query->targetList, query->havingQual));
	probe_part(prober, outer, &route, levels);
	probe_part(prober, outer, &without_rows, levels);
}

static Route
mandatory_route(Query *query)
{
	Route route = {0};

	add_from(&route, list_make1(query), (Node *) query->jointree);
	return route;
}

/* Returns the probes that find the operator's affected keys. */
List *
affected_keys_probes(const Operator *op)
{
	Prober prober = {0};
	ListCell *cell;
	ListCell *key;

	foreach(cell, op->inputs)
	{
		Query *query = lfirst(cell);
		Route route = mandatory_route(query);

		prober.keys = NIL;
		foreach(key, op->keys)
			prober.keys =
				lappend(prober.keys, translate(&route, list_make1(query),
											   ((OperatorKey *) lfirst(key))->expression));
		note_sublinks(&route, query->targetList);
		probe_part(&prober, &(Route){0}, &route, list_make1(query));
	}
	return prober.probes;
}

/* Can the expressions be computed from the query's mandatory RTEs, one value for each row? */
bool
affected_keys_can_reach(Query *query, List *expressions)
{
	Route route = mandatory_route(query);

	return expressions == NIL || (!expression_returns_set((Node *) expressions) &&
								  translate(&route, list_make1(query), expressions) != NULL);
}

static bool
note_nullable(Node *node, int depth, void *argument)
{
	const JoinExpr *join = (JoinExpr *) node;
	Bitmapset **nullable = argument;

	if (depth == 0 && IsA(node, JoinExpr) && join->jointype != JOIN_INNER)
		*nullable = bms_add_members(
			*nullable, tree_rtindexes(join->jointype == JOIN_FULL ? node : nullable_side(join)));
	return false;
}

/* Returns the RTEs on the nullable side of an outer join. */
Bitmapset *
affected_keys_nullable_rtindexes(const Query *query)
{
	Bitmapset *nullable = NULL;

	tree_search(query->jointree, note_nullable, &nullable);
	return nullable;
}

/* Is every operator that the query reads one of its own mandatory RTEs? */
bool
affected_keys_is_linear(Query *query)
{
	Bitmapset *nullable = affected_keys_nullable_rtindexes(query);
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		if ((lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY ||
			 bms_is_member(foreach_current_index(cell) + 1, nullable)) &&
			tree_reads_tables(lfirst(cell)))
			return false;
	}
	return tree_sublinks(query) == NIL;
}

/* Returns columns that tell the operator's rows apart, if it is known to have such. */
static Bitmapset *
unique_columns(const Operator *op)
{
	Oid key = op->routine->storage == STORAGE_TABLE ? catalog_primary_key(op->table) : InvalidOid;
	Bitmapset *columns = NULL;
	ListCell *cell;

	if (OidIsValid(key))
	{
		foreach(cell, catalog_index_keys(key))
			columns =
				bms_add_member(columns, get_attnum(op->table, ((Key *) lfirst(cell))->column));
	}
	if (op->routine->has_unique_keys)
	{
		foreach(cell, op->keys)
			columns = bms_add_member(columns, ((const OperatorKey *) lfirst(cell))->column);
	}
	return columns;
}

static bool
note_var(Node *node, int depth, void *argument)
{
	List **vars = argument;
	Var *var = (Var *) node;

	if (IsA(node, Var) && (int) var->varlevelsup == depth)
		*vars = list_append_unique(*vars, makeVar(var->varno, var->varattno, var->vartype,
												  var->vartypmod, var->varcollid, 0));
	return false;
}

/*
 * Returns columns of the mandatory RTEs that tell the query's rows apart as well as any can.
 * A stored whole row would keep ALTER TABLE from adding a column to its table.
 */
List *
affected_keys_row_keys(const Circuit *circuit, Query *query)
{
	Route route = mandatory_route(query);
	Bitmapset *nullable = affected_keys_nullable_rtindexes(query);
	List *vars = NIL;
	List *keys = NIL;
	ListCell *cell;

	tree_search(query, note_var, &vars);
	foreach(cell, vars)
	{
		Var *var = lfirst(cell);
		const Operator *op;
		Bitmapset *unique;

		if (find_location(&route, (RteLocation){list_make1(query), var->varno}) == 0 ||
			bms_is_member(var->varno, nullable) || !key_types_can_be_key((Expr *) var) ||
			type_is_rowtype(var->vartype))
			continue;
		op = circuit_resolve(circuit, rt_fetch(var->varno, query->rtable));
		while (op != NULL && op->routine->keeps_columns)
			op = circuit_resolve(circuit, tree_only_rte(circuit_first_input(op)));
		unique = op != NULL ? unique_columns(op) : NULL;
		if (unique == NULL || bms_is_member(var->varattno, unique) ||
			!bms_is_subset(unique, tree_used_columns(query, var->varno)))
			keys = lappend(keys, var);
	}
	return keys;
}
