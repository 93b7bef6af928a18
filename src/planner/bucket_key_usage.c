/*
 * bucket_key_usage.c
 *	  Find out whether a query joins or groups distributed tables on their bucket
 *	  key, or is given that key as a parameter.
 *
 * The answers only guide planning, so a wrong guess here costs nothing but time.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"

#include "catalog/definition_io.h"
#include "catalog/definition_trigger.h"
#include "compat.h"
#include "planner/bucket_key_usage.h"
#include "util/expression.h"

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

typedef struct KeyUsageContext
{
	List *levels; /* the Query being looked at, and then those around it */
	List *equalities;
	bool is_generic;
	KeyUse use;
} KeyUsageContext;

/* How a table of ours is cut at its top level. */
typedef struct Cut
{
	char strategy;
	int parts;
	int key_count;
	AttrNumber keys[PARTITION_MAX_KEYS];
} Cut;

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
				definition_trigger_is_on(relation, DEFINITION_LAYOUT);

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

	if (query->groupingSets == NIL)
	{
		foreach(cell, query->groupClause)
		{
			Equality *entry = palloc(sizeof(Equality));

			if (!find_column(get_sortgroupclause_expr(lfirst(cell), query->targetList), levels,
							 &entry->left))
				continue;
			entry->right = entry->left;
			grouped = lappend(grouped, entry);
		}
	}
	return cover_a_key(grouped);
}

static void
note_equality(KeyUsageContext *survey, const OpExpr *test, Node *right, List *right_levels)
{
	Equality *found = palloc(sizeof(Equality));

	if (find_column(linitial(test->args), survey->levels, &found->left) &&
		find_column(right, right_levels, &found->right) &&
		found->left.table != found->right.table &&
		op_mergejoinable(test->opno, exprType(linitial(test->args))))
		survey->equalities = lappend(survey->equalities, found);
}

static void
note_given_key(KeyUsageContext *survey, Oid operator, Node * key, Node *value)
{
	const TableDefinition *definition;
	TableColumn column;

	if (!survey->is_generic || !expression_has_parameter(value) ||
		!find_column(key, survey->levels, &column) || !op_mergejoinable(operator, exprType(key)))
		return;
	definition = definition_read_layout(column.table->relid);
	if (definition != NULL &&
		definition_find_key(definition->distribution.keys,
							get_attname(column.table->relid, column.attnum, false)) != NULL)
		survey->use.given = list_append_unique_oid(survey->use.given, column.table->relid);
}

static bool
survey_node(Node *node, void *argument)
{
	KeyUsageContext *survey = argument;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		survey->levels = lcons(node, survey->levels);
		survey->use.groups |= groups_by_key((Query *) node, survey->levels);
		query_tree_walker((Query *) node, survey_node, survey, QTW_IGNORE_JOINALIASES);
		survey->levels = list_delete_first(survey->levels);
		return false;
	}

	if (IsA(node, OpExpr) && list_length(((OpExpr *) node)->args) == 2)
	{
		const OpExpr *test = (OpExpr *) node;

		note_equality(survey, test, lsecond(test->args), survey->levels);
		note_given_key(survey, test->opno, linitial(test->args), lsecond(test->args));
		note_given_key(survey, test->opno, lsecond(test->args), linitial(test->args));
	}
	else if (IsA(node, ScalarArrayOpExpr))
	{
		const ScalarArrayOpExpr *test = (ScalarArrayOpExpr *) node;

		note_given_key(survey, test->opno, linitial(test->args), lsecond(test->args));
	}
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

/* The quick way out for most queries. */
static bool
may_have_partitioned_table(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		const RangeTblEntry *table = lfirst(cell);

		if (table->rtekind == RTE_SUBQUERY || table->relkind == RELKIND_PARTITIONED_TABLE)
			return true;
	}
	return query->hasSubLinks || query->cteList != NIL;
}

/* Parameters matter only to a generic plan. */
KeyUse
bucket_key_usage(Query *query, bool is_generic)
{
	KeyUsageContext survey = {.is_generic = is_generic};

	if (may_have_partitioned_table(query))
	{
		survey_node((Node *) query, &survey);
		survey.use.joins = cover_a_key(survey.equalities);
	}
	return survey.use;
}
