/*
 * dependency_graph.c
 *	  Find the tables that a materialized table reads, from pg_depend.
 *
 * Views and functions with an SQL-standard body are looked through. What other
 * functions read cannot be known. A partition counts as its root, and a parent
 * in an inheritance tree as itself and its children.
 * Lists are of OIDs. No lock is taken.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/definition_io.h"
#include "catalog/dependency_graph.h"
#include "catalog/pg_catalog_access.h"

typedef struct Search
{
	List *views;
	List *functions;
	List *tables;
} Search;

static void visit_view(Search *search, Oid view);

static List *
tables_behind(Oid relation)
{
	if (get_rel_relkind(relation) == RELKIND_PARTITIONED_TABLE || get_rel_relispartition(relation))
		return list_make1_oid(catalog_root(relation));
	return catalog_leaves(relation, NULL);
}

static void
visit_references(Search *search, Oid class, Oid object)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, catalog_references(class, object, RelationRelationId))
	{
		Oid relation = lfirst_oid(cell);
		char kind = get_rel_relkind(relation);

		if (kind == RELKIND_VIEW)
			visit_view(search, relation);
		else if (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE ||
				 kind == RELKIND_MATVIEW || kind == RELKIND_FOREIGN_TABLE)
			search->tables = list_concat_unique_oid(search->tables, tables_behind(relation));
	}
	foreach(cell, catalog_references(class, object, ProcedureRelationId))
	{
		if (list_member_oid(search->functions, lfirst_oid(cell)))
			continue;
		search->functions = lappend_oid(search->functions, lfirst_oid(cell));
		visit_references(search, ProcedureRelationId, lfirst_oid(cell));
	}
}

static void
visit_view(Search *search, Oid view)
{
	if (list_member_oid(search->views, view))
		return;
	search->views = lappend_oid(search->views, view);
	visit_references(search, RewriteRelationId,
					 GetSysCacheOid2(RULERELNAME, Anum_pg_rewrite_oid, ObjectIdGetDatum(view),
									 CStringGetDatum("_RETURN")));
}

/* What its query reads, in OID order; nothing, if it is no materialized table. */
List *
graph_inputs(Oid table)
{
	MatTableDef *materialization = definition_read_materialization(table);
	Search search = {0};

	if (materialization != NULL)
		visit_view(&search, materialization->view);
	list_sort(search.tables, list_oid_cmp);
	return search.tables;
}

/* The same, through any chain of materialized tables. */
List *
graph_all_inputs(Oid table)
{
	List *found = graph_inputs(table);

	for (int i = 0; i < list_length(found); i++)
		found = list_concat_unique_oid(found, graph_inputs(list_nth_oid(found, i)));
	return found;
}

static List *
intersect(List *a, List *b)
{
	return list_difference_oid(a, list_difference_oid(a, b));
}

bool
graph_reads_any(Oid table, List *inputs)
{
	return inputs != NIL && intersect(inputs, graph_all_inputs(table)) != NIL;
}

/* The tables from which two paths lead to this one. */
List *
graph_shared_inputs(Oid table)
{
	List *reached = NIL;
	List *shared = NIL;
	ListCell *cell;

	foreach(cell, graph_inputs(table))
	{
		List *through =
			list_append_unique_oid(graph_all_inputs(lfirst_oid(cell)), lfirst_oid(cell));

		shared = list_concat_unique_oid(shared, intersect(through, reached));
		reached = list_concat_unique_oid(reached, through);
	}
	return shared;
}

void
graph_check_no_cycle(Oid table)
{
	if (list_member_oid(graph_all_inputs(table), table))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("materialized table \"%s\" would depend on itself", get_rel_name(table)),
				errdetail("A cycle would lead from its query back to it."));
}
