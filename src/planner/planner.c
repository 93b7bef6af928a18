/*
 * planner.c
 *	  Let the planner consider partitionwise joins and aggregates for queries
 *	  that join or group distributed tables on their bucket key.
 *
 * PostgreSQL has both off by default, as they make planning dearer. We turn
 * them on for one query at a time, unless the session has set them itself. The
 * planner still checks that they are correct and cheaper, so a wrong guess here
 * costs only time.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"

#include "catalog/anchor.h"
#include "compat.h"
#include "planner/planner.h"
#include "util/scope.h"

/* A column of one occurrence of a partitioned table in the query. */
typedef struct TableColumn
{
	const RangeTblEntry *table;
	AttrNumber attnum;
} TableColumn;

typedef struct Equality
{
	TableColumn left;
	TableColumn right;
} Equality;

typedef struct Survey
{
	List *levels; /* the Query being looked at, and then those around it */
	List *equalities;
	bool groups_by_key;
} Survey;

/* How a table of ours is cut at its top level. */
typedef struct Cut
{
	char strategy;
	int parts;
	int key_count;
	AttrNumber keys[PARTITION_MAX_KEYS];
} Cut;

static planner_hook_type previous_planner_hook;

/* Follows an expression through joins and subqueries, to a column of a partitioned table. */
static bool
find_column(Node *node, List *levels, TableColumn *column)
{
	const Var *var = (const Var *) strip_implicit_coercions(node);
	const RangeTblEntry *table;
	List *grouped;

	if (var == NULL || !IsA(var, Var) || var->varattno <= 0 ||
		(int) var->varlevelsup >= list_length(levels))
		return false;
	levels = list_copy_tail(levels, (int) var->varlevelsup);
	table = rt_fetch(var->varno, linitial_node(Query, levels)->rtable);

	if (table->rtekind == RTE_JOIN)
		return find_column(list_nth(table->joinaliasvars, var->varattno - 1), levels, column);
	if (table->rtekind == RTE_SUBQUERY)
	{
		TargetEntry *target = get_tle_by_resno(table->subquery->targetList, var->varattno);

		return target != NULL &&
			   find_column((Node *) target->expr, lcons(table->subquery, levels), column);
	}
	grouped = compat_group_expressions(table);
	if (grouped != NIL)
		return find_column(list_nth(grouped, var->varattno - 1), levels, column);

	*column = (TableColumn){table, var->varattno};
	return table->rtekind == RTE_RELATION && table->relkind == RELKIND_PARTITIONED_TABLE &&
		   table->inh;
}

static bool
read_cut(const RangeTblEntry *table, Cut *cut)
{
	Relation relation = table_open(table->relid, NoLock);
	bool ours = relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE &&
				anchor_is_on(relation, ANCHOR_LAYOUT);

	if (ours)
	{
		PartitionKey key = RelationGetPartitionKey(relation);

		cut->strategy = (char) key->strategy;
		cut->parts = RelationGetPartitionDesc(relation, true)->nparts;
		cut->key_count = key->partnatts;
		memcpy(cut->keys, key->partattrs, key->partnatts * sizeof(AttrNumber));
	}
	table_close(relation, NoLock);
	return ours;
}

static bool
same_column(TableColumn a, TableColumn b)
{
	return a.table == b.table && a.attnum == b.attnum;
}

static bool
are_equated(List *equalities, TableColumn a, TableColumn b)
{
	ListCell *cell;

	foreach(cell, equalities)
	{
		const Equality *equality = lfirst(cell);

		if ((same_column(equality->left, a) && same_column(equality->right, b)) ||
			(same_column(equality->left, b) && same_column(equality->right, a)))
			return true;
	}
	return false;
}

/* Do the equalities match up the whole keys of two tables that are cut alike? */
static bool
cover_a_key(List *equalities)
{
	ListCell *cell;

	foreach(cell, equalities)
	{
		const Equality *equality = lfirst(cell);
		Cut left;
		Cut right;
		bool alike = read_cut(equality->left.table, &left) &&
					 read_cut(equality->right.table, &right) && left.strategy == right.strategy &&
					 left.key_count == right.key_count &&
					 (left.parts == right.parts || left.strategy != PARTITION_STRATEGY_HASH);

		for (int i = 0; alike && i < left.key_count; i++)
			alike = are_equated(equalities, (TableColumn){equality->left.table, left.keys[i]},
								(TableColumn){equality->right.table, right.keys[i]});
		if (alike)
			return true;
	}
	return false;
}

static bool
groups_by_key(Query *query, List *levels)
{
	List *grouped = NIL; /* each column as equal to itself */
	ListCell *cell;

	foreach(cell, query->groupingSets == NIL ? query->groupClause : NIL)
	{
		Equality *entry = palloc(sizeof(Equality));

		if (!find_column(get_sortgroupclause_expr(lfirst(cell), query->targetList), levels,
						 &entry->left))
			continue;
		entry->right = entry->left;
		grouped = lappend(grouped, entry);
	}
	return cover_a_key(grouped);
}

static void
note_equality(Survey *survey, const OpExpr *test, Node *right, List *right_levels)
{
	Equality *found = palloc(sizeof(Equality));

	if (find_column(linitial(test->args), survey->levels, &found->left) &&
		find_column(right, right_levels, &found->right) &&
		found->left.table != found->right.table &&
		op_mergejoinable(test->opno, exprType(linitial(test->args))))
		survey->equalities = lappend(survey->equalities, found);
}

static bool
survey_node(Node *node, void *argument)
{
	Survey *survey = argument;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		survey->levels = lcons(node, survey->levels);
		survey->groups_by_key |= groups_by_key((Query *) node, survey->levels);
		query_tree_walker((Query *) node, survey_node, survey, QTW_IGNORE_JOINALIASES);
		survey->levels = list_delete_first(survey->levels);
		return false;
	}

	if (IsA(node, OpExpr) && list_length(((OpExpr *) node)->args) == 2)
		note_equality(survey, (OpExpr *) node, lsecond(((OpExpr *) node)->args), survey->levels);
	else if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == ANY_SUBLINK &&
			 IsA(((SubLink *) node)->testexpr, OpExpr))
	{
		Query *subquery = castNode(Query, ((SubLink *) node)->subselect);

		note_equality(survey, (OpExpr *) ((SubLink *) node)->testexpr,
					  (Node *) linitial_node(TargetEntry, subquery->targetList)->expr,
					  lcons(subquery, list_copy(survey->levels)));
	}
	return expression_tree_walker(node, survey_node, survey);
}

/* The quick way out for most queries: could there be a partitioned table, and a join or a group? */
static bool
is_worth_a_survey(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		const RangeTblEntry *table = lfirst(cell);

		if (table->rtekind == RTE_SUBQUERY ||
			(table->relkind == RELKIND_PARTITIONED_TABLE &&
			 (list_length(query->rtable) > 1 || query->groupClause != NIL)))
			return true;
	}
	return query->hasSubLinks || query->cteList != NIL;
}

static PlannedStmt *
plan_as_before(Query *query, const char *text, int options, ParamListInfo parameters)
{
	if (previous_planner_hook != NULL)
		return previous_planner_hook(query, text, options, parameters);
	return standard_planner(query, text, options, parameters);
}

static void
turn_on(const char *setting)
{
	if (compat_find_setting(setting)->source < PGC_S_CLIENT)
		scope_set(setting, "on");
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	Survey survey = {0};
	PlannedStmt *plan;
	Scope scope;
	bool joins;

	if (!is_worth_a_survey(query))
		return plan_as_before(query, text, options, parameters);
	survey_node((Node *) query, &survey);
	joins = cover_a_key(survey.equalities);
	if (!joins && !survey.groups_by_key)
		return plan_as_before(query, text, options, parameters);

	scope = scope_enter();
	if (joins)
		turn_on("enable_partitionwise_join");
	if (survey.groups_by_key)
		turn_on("enable_partitionwise_aggregate");
	plan = plan_as_before(query, text, options, parameters);
	scope_leave(scope);
	return plan;
}

void
planner_install(void)
{
	previous_planner_hook = planner_hook;
	planner_hook = plan_query;
}
