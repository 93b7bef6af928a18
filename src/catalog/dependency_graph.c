/*
 * dependency_graph.c
 *	  Find the tables that a materialized table reads, from pg_depend.
 *
 * Views and functions with an SQL-standard body are looked through. What other
 * functions read cannot be known. A partition counts as its root, and a parent
 * in an inheritance tree as itself and its children.
 * Lists are of OIDs. No lock is taken.
 *
 * What a view refers to is cached. What a function refers to is not, as it can be
 * replaced without a lock; nor are a table's children, as NO INHERIT need not
 * invalidate anything.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/catalog_cache.h"
#include "catalog/definition_io.h"
#include "catalog/dependency_graph.h"
#include "catalog/pg_catalog_access.h"

typedef struct InputSearch
{
	List *views;
	List *functions;
	List *tables;
} InputSearch;

/* What a view's rule or a function depends on. */
typedef struct ObjectReferences
{
	List *relations;
	List *functions;
} ObjectReferences;

static void visit_view(InputSearch *search, Oid view);

/* Has the relation ever had a child? Unlike has_subclass(), this takes one that is gone. */
static bool
may_have_children(Oid relation)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	bool result = tuple != NULL && ((Form_pg_class) GETSTRUCT(tuple))->relhassubclass;

	if (tuple != NULL)
		ReleaseSysCache(tuple);
	return result;
}

static List *
tables_behind(Oid relation)
{
	if (get_rel_relkind(relation) == RELKIND_PARTITIONED_TABLE || get_rel_relispartition(relation))
		return list_make1_oid(catalog_root(relation));
	return may_have_children(relation) ? catalog_leaves(relation, NULL) : list_make1_oid(relation);
}

static ObjectReferences *
read_references(Oid class, Oid object)
{
	ObjectReferences *references = palloc(sizeof(ObjectReferences));

	references->relations = catalog_references(class, object, RelationRelationId);
	references->functions = catalog_references(class, object, ProcedureRelationId);
	return references;
}

static void *
read_view_references(CacheKey key)
{
	return read_references(RewriteRelationId, GetSysCacheOid2(RULERELNAME, Anum_pg_rewrite_oid,
															  ObjectIdGetDatum(key.relation),
															  CStringGetDatum("_RETURN")));
}

static void *
copy_references(const void *value)
{
	const ObjectReferences *original = value;
	ObjectReferences *copy = palloc(sizeof(ObjectReferences));

	*copy = (ObjectReferences){list_copy(original->relations), list_copy(original->functions)};
	return copy;
}

static const ObjectReferences *
view_references(Oid view)
{
	return catalog_cache_get((CacheKey){view, CACHE_VIEW_REFERENCES, InvalidOid},
							 read_view_references, copy_references);
}

static void
visit_references(InputSearch *search, const ObjectReferences *references)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, references->relations)
	{
		Oid relation = lfirst_oid(cell);
		char kind = get_rel_relkind(relation);

		if (kind == RELKIND_VIEW)
			visit_view(search, relation);
		else if (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE ||
				 kind == RELKIND_MATVIEW || kind == RELKIND_FOREIGN_TABLE)
			search->tables = list_concat_unique_oid(search->tables, tables_behind(relation));
	}
	foreach(cell, references->functions)
	{
		if (list_member_oid(search->functions, lfirst_oid(cell)))
			continue;
		search->functions = lappend_oid(search->functions, lfirst_oid(cell));
		visit_references(search, read_references(ProcedureRelationId, lfirst_oid(cell)));
	}
}

static void
visit_view(InputSearch *search, Oid view)
{
	if (list_member_oid(search->views, view))
		return;
	search->views = lappend_oid(search->views, view);
	visit_references(search, view_references(view));
}

/* Lists a view, and then those that it reads through any number of others. */
List *
graph_views(Oid view)
{
	InputSearch search = {0};

	visit_view(&search, view);
	return search.views;
}

/* Does the view's own query name the relation? */
bool
graph_view_names(Oid view, Oid relation)
{
	return list_member_oid(view_references(view)->relations, relation);
}

/* Lists the tables that a materialized table's query reads, in OID order. NIL for other tables. */
List *
graph_inputs(Oid table)
{
	MatTableDef *materialization = definition_read_materialization(table);
	InputSearch search = {0};

	if (materialization != NULL)
		visit_view(&search, materialization->view);
	list_sort(search.tables, list_oid_cmp);
	return search.tables;
}

/* Lists the tables that a materialized table reads through any chain of materialized tables. */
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

/* Lists the tables from which two paths lead to this one. */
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
