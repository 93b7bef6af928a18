/*
 * statistics_settings.c
 *	  Give leaves their table's extended statistics, statistics targets and n_distinct.
 *
 * The planner estimates the scan of a leaf from that leaf's own statistics, and ANALYZE goes by
 * the leaf's own settings. Of all these, PostgreSQL passes down only a new target.
 *
 * A leaf's copy of an extended statistics object is tied to the original and to the leaf as the
 * partition of an index is: it goes with either, and cannot be dropped by itself. It is named by
 * their OIDs, and kept in pg_toast, which cannot be dropped, and which pg_dump and pg_upgrade pass
 * over. So renames do not concern it, and a restored table gets new copies.
 *
 * Locks: ShareUpdateExclusiveLock on the table and on a leaf, only if there is something to change.
 * User: the table's owner, or one with its rights. No user's code runs.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_statistic_ext.h"
#include "miscadmin.h"
#include "rewrite/rewriteManip.h"
#include "statistics/statistics.h"
#include "storage/lmgr.h"
#include "utils/attoptcache.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "catalog/definition_io.h"
#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "distribution/partition/statistics_settings.h"
#include "distribution/scheme/layout.h"
#include "util/sql.h"

/* The names of the numeric options of a column. */
#define DISTINCT_OF_LEAF "n_distinct"
#define DISTINCT_OF_TREE "n_distinct_inherited"

/* Locks a leaf, or the table, for a change. Returns false if it is gone, or not the user's. */
static bool
lock_for_change(Oid table, Oid relation)
{
	if (get_rel_relkind(relation) == '\0' || !compat_owns_table(relation, GetUserId()))
		return false;
	LockRelationOid(table, ShareUpdateExclusiveLock);
	LockRelationOid(relation, ShareUpdateExclusiveLock);
	return relation == table ? get_rel_relkind(table) != '\0'
							 : get_rel_relispartition(relation) &&
								   list_member_oid(get_partition_ancestors(relation), table);
}

static List *
statistics_objects(Oid relation)
{
	return catalog_rows(StatisticExtRelationId, StatisticExtRelidIndexId,
						Anum_pg_statistic_ext_stxrelid, relation, NULL);
}

static Oid
object_oid(HeapTuple object)
{
	return ((Form_pg_statistic_ext) GETSTRUCT(object))->oid;
}

static char *
copy_name(Oid original, Oid leaf)
{
	return psprintf("distbucket_%u_%u", original, leaf);
}

/* Returns the row of the leaf's copy of a statistics object, or NULL. */
static HeapTuple
find_copy(Oid original, Oid leaf)
{
	return SearchSysCacheCopy2(STATEXTNAMENSP, CStringGetDatum(copy_name(original, leaf)),
							   ObjectIdGetDatum(PG_TOAST_NAMESPACE));
}

/* Returns the target in a row of pg_statistic_ext; -1 for the default. */
static int
object_target(HeapTuple object)
{
	bool isnull;
	Datum target =
		SysCacheGetAttr(STATEXTOID, object, Anum_pg_statistic_ext_stxstattarget, &isnull);

	return isnull ? -1 : DatumGetInt16(target);
}

/* Rewrites the columns and expressions of a row of pg_statistic_ext in terms of the leaf's. */
static void
map_columns(Oid table, Oid leaf, Datum *values, const bool *nulls)
{
	Relation from = table_open(table, NoLock);
	Relation to = table_open(leaf, NoLock);
	const AttrMap *map = compat_attrmap_by_name(RelationGetDescr(to), RelationGetDescr(from));
	const int2vector *keys =
		(int2vector *) PG_DETOAST_DATUM(values[Anum_pg_statistic_ext_stxkeys - 1]);
	Datum *expressions = &values[Anum_pg_statistic_ext_stxexprs - 1];
	Bitmapset *mapped = NULL;
	int16 numbers[STATS_MAX_DIMENSIONS];
	int count = 0;
	bool has_whole_row;

	/* The columns are kept in the order of their numbers. */
	for (int i = 0; i < keys->dim1; i++)
		mapped = bms_add_member(mapped, map->attnums[keys->values[i] - 1]);
	for (int number = -1; (number = bms_next_member(mapped, number)) >= 0;)
		numbers[count++] = (int16) number;
	values[Anum_pg_statistic_ext_stxkeys - 1] = PointerGetDatum(buildint2vector(numbers, count));
	if (!nulls[Anum_pg_statistic_ext_stxexprs - 1])
		*expressions = CStringGetTextDatum(
			nodeToString(map_variable_attnos(stringToNode(TextDatumGetCString(*expressions)), 1, 0,
											 map, to->rd_rel->reltype, &has_whole_row)));
	table_close(from, NoLock);
	table_close(to, NoLock);
}

/* Gives the leaf a copy of the statistics object, or an existing copy the original's target. */
static void
write_copy(HeapTuple original, Oid leaf)
{
	Relation catalog = table_open(StatisticExtRelationId, RowExclusiveLock);
	Oid table = ((Form_pg_statistic_ext) GETSTRUCT(original))->stxrelid;
	HeapTuple old = find_copy(object_oid(original), leaf);
	ObjectAddress copy = {StatisticExtRelationId, InvalidOid, 0};
	Datum values[Natts_pg_statistic_ext];
	bool nulls[Natts_pg_statistic_ext];
	NameData name;

	copy.objectId = old != NULL ? object_oid(old)
								: GetNewOidWithIndex(catalog, StatisticExtOidIndexId,
													 Anum_pg_statistic_ext_oid);
	namestrcpy(&name, copy_name(object_oid(original), leaf));
	heap_deform_tuple(original, RelationGetDescr(catalog), values, nulls);
	values[Anum_pg_statistic_ext_oid - 1] = ObjectIdGetDatum(copy.objectId);
	values[Anum_pg_statistic_ext_stxrelid - 1] = ObjectIdGetDatum(leaf);
	values[Anum_pg_statistic_ext_stxname - 1] = NameGetDatum(&name);
	values[Anum_pg_statistic_ext_stxnamespace - 1] = ObjectIdGetDatum(PG_TOAST_NAMESPACE);
	values[Anum_pg_statistic_ext_stxowner - 1] = ObjectIdGetDatum(BOOTSTRAP_SUPERUSERID);
	map_columns(table, leaf, values, nulls);

	if (old != NULL)
		CatalogTupleUpdate(catalog, &old->t_self,
						   heap_form_tuple(RelationGetDescr(catalog), values, nulls));
	else
	{
		CatalogTupleInsert(catalog, heap_form_tuple(RelationGetDescr(catalog), values, nulls));
		recordDependencyOn(&copy, &(ObjectAddress){StatisticExtRelationId, object_oid(original), 0},
						   DEPENDENCY_PARTITION_PRI);
		recordDependencyOn(&copy, &(ObjectAddress){RelationRelationId, leaf, 0},
						   DEPENDENCY_PARTITION_SEC);
		CacheInvalidateRelcacheByRelid(leaf);
	}
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/* Sees that each of the leaves has a copy of the statistics object, with its target. */
static void
give_object(Oid table, HeapTuple original, List *leaves)
{
	Oid object = object_oid(original);
	ListCell *cell;

	foreach(cell, leaves)
	{
		HeapTuple copy = find_copy(object, lfirst_oid(cell));

		if ((copy != NULL && object_target(copy) == object_target(original)) ||
			!lock_for_change(table, lfirst_oid(cell)))
			continue;
		original = SearchSysCacheCopy1(STATEXTOID, ObjectIdGetDatum(object));
		if (original == NULL)
			return;
		write_copy(original, lfirst_oid(cell));
	}
}

/* Returns a column's statistics target; -1 for the default. */
static int
column_target(Oid relation, const char *column)
{
	HeapTuple row = SearchSysCacheCopyAttName(relation, column);
	bool isnull = true;
	Datum target =
		row != NULL ? SysCacheGetAttr(ATTNAME, row, Anum_pg_attribute_attstattarget, &isnull) : 0;

	return isnull ? -1 : DatumGetInt16(target);
}

/* Returns a column's options, of which those that are not set are 0. */
static AttributeOpts
column_options(Oid relation, const char *column)
{
	const AttributeOpts *options = get_attribute_options(relation, get_attnum(relation, column));

	return options != NULL ? *options : (AttributeOpts){0};
}

/* Sets one of a column's options, or with 0, resets it. */
static void
set_option(Oid table, Oid relation, const char *column, const char *option, double value)
{
	if (!lock_for_change(table, relation) || get_attnum(relation, column) == InvalidAttrNumber)
		return;
	if (value != 0)
		sql_run("ALTER TABLE %s ALTER %s SET (%s = %.15g)", sql_table(relation),
				quote_identifier(column), option, value);
	else
		sql_run("ALTER TABLE %s ALTER %s RESET (%s)", sql_table(relation), quote_identifier(column),
				option);
}

/*
 * Returns what the table's n_distinct comes to in one leaf; 0 if it does not tell. A share of the
 * rows is taken to hold there too. A count is divided among the buckets if the column decides
 * the bucket, and says nothing about one partition if it decides that.
 */
static double
distinct_in_leaf(const TableDefinition *definition, const char *column, double distinct)
{
	const Distribution *distribution = &definition->distribution;

	if (definition_find_key(definition->partition_keys, column) != NULL && distinct > 0)
		return 0;
	if (list_length(distribution->keys) == 1 &&
		definition_find_key(distribution->keys, column) != NULL && distinct > 0)
		return Max(rint(distinct / Max(distribution->buckets, 1)), 1);
	return distinct;
}

/*
 * Gives the leaves a column's target and n_distinct, unless they have their own. The statistics
 * of a partitioned table itself go by n_distinct_inherited, which is set likewise.
 */
static void
give_column(Oid table, const TableDefinition *definition, const char *column, List *leaves)
{
	int target = column_target(table, column);
	AttributeOpts options = column_options(table, column);
	double distinct = distinct_in_leaf(definition, column, options.n_distinct);
	ListCell *cell;

	if (options.n_distinct != 0 && options.n_distinct_inherited == 0)
		set_option(table, table, column, DISTINCT_OF_TREE, options.n_distinct);
	if (target < 0 && distinct == 0)
		return;
	foreach(cell, leaves)
	{
		Oid leaf = lfirst_oid(cell);

		if (target >= 0 && column_target(leaf, column) < 0 && lock_for_change(table, leaf))
			sql_run("ALTER TABLE %s ALTER %s SET STATISTICS %d", sql_table(leaf),
					quote_identifier(column), target);
		if (distinct != 0 && column_options(leaf, column).n_distinct == 0)
			set_option(table, leaf, column, DISTINCT_OF_LEAF, distinct);
	}
}

/* Gives those of the table's descendants in the list that are leaves what they lack. */
void
statistics_settings_give(Oid table, const TableDefinition *definition, List *relations)
{
	int columns = catalog_class(table)->relnatts;
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, relations)
	{
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
			leaves = lappend_oid(leaves, lfirst_oid(cell));
	}
	if (leaves == NIL)
		return;
	foreach(cell, statistics_objects(table))
		give_object(table, lfirst(cell), leaves);
	for (int number = 1; number <= columns; number++)
	{
		HeapTuple row = SearchSysCacheCopyAttNum(table, (int16) number);

		if (row != NULL)
			give_column(table, definition, NameStr(((Form_pg_attribute) GETSTRUCT(row))->attname),
						leaves);
	}
}

/* Gives all leaves of a table what they lack. The table may be any relation, or gone. */
void
statistics_settings_complete(Oid table)
{
	const TableDefinition *definition = definition_read_layout(table);

	if (definition != NULL)
		statistics_settings_give(table, definition, find_all_inheritors(table, NoLock, NULL));
}

/* Passes on a column's n_distinct, if the step, which has run, has set or reset it. */
void
statistics_settings_follow_options(Oid table, const AlterTableCmd *step)
{
	const TableDefinition *definition = definition_read_layout(table);
	double distinct;
	ListCell *cell;

	if (definition == NULL || definition_find_option((List *) step->def, DISTINCT_OF_LEAF) == NULL)
		return;
	distinct = column_options(table, step->name).n_distinct;
	if (definition_find_option((List *) step->def, DISTINCT_OF_TREE) == NULL)
		set_option(table, table, step->name, DISTINCT_OF_TREE, distinct);
	foreach(cell, layout_leaves(table, ShareUpdateExclusiveLock))
		set_option(table, lfirst_oid(cell), step->name, DISTINCT_OF_LEAF,
				   distinct_in_leaf(definition, step->name, distinct));
}

/* Takes back an n_distinct_inherited that repeats n_distinct, once the table is plain again. */
void
statistics_settings_make_plain(Oid table)
{
	int columns = catalog_class(table)->relnatts;

	for (int number = 1; number <= columns; number++)
	{
		const AttributeOpts *options = get_attribute_options(table, number);

		if (options != NULL && options->n_distinct != 0 &&
			options->n_distinct == options->n_distinct_inherited)
			set_option(table, table, get_attname(table, (int16) number, false), DISTINCT_OF_TREE,
					   0);
	}
}

/* Drops the copies of statistics objects on a relation and its descendants. */
void
statistics_settings_drop_copies(Oid relation)
{
	ListCell *leaf;
	ListCell *cell;

	foreach(leaf, layout_leaves(relation, ShareUpdateExclusiveLock))
	{
		foreach(cell, statistics_objects(lfirst_oid(leaf)))
		{
			ObjectAddress copy = {StatisticExtRelationId, object_oid(lfirst(cell)), 0};

			if (deleteDependencyRecordsForClass(copy.classId, copy.objectId, StatisticExtRelationId,
												DEPENDENCY_PARTITION_PRI) == 0)
				continue;
			deleteDependencyRecordsForClass(copy.classId, copy.objectId, RelationRelationId,
											DEPENDENCY_PARTITION_SEC);
			CommandCounterIncrement();
			performDeletion(&copy, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
		}
	}
	CommandCounterIncrement();
}

/* Leaves a relation that has been detached only the copies of its own statistics objects. */
void
statistics_settings_release(Oid relation)
{
	statistics_settings_drop_copies(relation);
	statistics_settings_complete(relation);
}
