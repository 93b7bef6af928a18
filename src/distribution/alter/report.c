/*
 * report.c
 *	  The functions behind distbucket.tables and distbucket.buckets.
 *
 * Each shows only tables that the user has some privilege on. Looking into a table
 * runs its owner's code, whose failure must not keep anyone from seeing the other tables.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/definition_io.h"
#include "catalog/definition_trigger.h"
#include "catalog/lock_estimate.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/run_as.h"
#include "compat.h"
#include "distribution/alter/partitions.h"
#include "distribution/partition/builder.h"
#include "util/leaf_scan.h"
#include "util/sql.h"

/* What was found out about a table as its owner. */
typedef struct LayoutFindings
{
	Layout *layout;
	List *parts;
	List *advice;
	int buckets;
} LayoutFindings;

/*
 * Returns the table's layout, under a share lock; NULL if it has none, or is not for
 * this user to see.
 */
static Layout *
visible_layout(Oid table)
{
	if (!catalog_is_monitored(table) || definition_read_layout(table) == NULL)
		return NULL;
	LockRelationOid(table, AccessShareLock);
	return definition_read_layout(table) != NULL ? layout_read(table) : NULL;
}

/*
 * Returns the number of buckets in each partition. Where RANGE found fewer bounds than
 * asked for, they decide.
 */
static int
bucket_count(Layout *layout)
{
	builder_prepare(layout);
	return builder_leaves_per_partition(layout);
}

/* Does a range bound start at these datums? NIL stands for the lowest value. */
static bool
starts_at(const PartitionBoundSpec *bound, List *start)
{
	if (start != NIL || bound->lowerdatums == NIL)
		return equal(bound->lowerdatums, start);
	return linitial_node(PartitionRangeDatum, bound->lowerdatums)->kind ==
		   PARTITION_RANGE_DATUM_MINVALUE;
}

/* Has a bucket been dropped or detached, so that some keys have none? */
static bool
lacks_a_bucket(Layout *layout)
{
	List *parts = lcons(layout_root(layout), layout_parts(layout));
	bool ranges = layout->definition->distribution.scheme == SCHEME_RANGE;
	int expected = bucket_count(layout);
	int missing = 0;
	List *previous_end = NIL;
	ListCell *cell;

	foreach(cell, parts)
	{
		const Part *part = lfirst(cell);

		if (part->role != PART_BUCKET && !part->is_leaf && part->depth == layout->depth)
		{
			missing += expected;
			previous_end = NIL;
		}
		if (part->role != PART_BUCKET || part->parent->role == PART_BUCKET)
			continue;
		missing--;
		if (ranges && !part->bound->is_default && !starts_at(part->bound, previous_end))
			return true;
		previous_end = part->bound->upperdatums;
	}
	return missing > 0;
}

/* Returns sentences about what the table's layout waits for, or needs from its owner. */
static List *
advice(Layout *layout)
{
	const Distribution *distribution = &layout->definition->distribution;
	char *rebuild = psprintf("run ALTER TABLE %s REBUILD", sql_table(layout->table));
	List *items = NIL;
	int leaves_needed;

	if (distribution->awaits_load)
		items = lappend(
			items,
			leaves_have_rows(layout->table, layout_leaves(layout->table, NoLock),
							 GetActiveSnapshot())
				? psprintf("The layout is provisional, as no bulk load settled it; %s.", rebuild)
				: "The table waits for its first load.");
	else if (distribution->scheme != SCHEME_NONE && lacks_a_bucket(layout))
		items = lappend(items, psprintf("A bucket is missing; %s.", rebuild));
	else if (distribution->scheme == SCHEME_RANGE && bucket_count(layout) < distribution->buckets)
		items = lappend(
			items,
			psprintf("The keys gave bounds for only %d of %d buckets; once there are more, %s.",
					 bucket_count(layout), distribution->buckets, rebuild));

	switch (partitions_backlog(layout, &leaves_needed))
	{
		case BACKLOG_NONE:
			break;
		case BACKLOG_WAITING:
			items = lappend(
				items,
				"Rows wait in the default partition until a worker can lock the table; if they stay, the server log says why.");
			break;
		case BACKLOG_OVER_BUDGET:
			items = lappend(
				items,
				psprintf(
					"Rows stay in the default partition, as another partition needs max_locks_per_transaction to be at least %d.",
					lock_estimate_setting_needed(layout->table, 0, leaves_needed)));
			break;
	}
	return items;
}

static void
find_parts(void *argument)
{
	LayoutFindings *findings = argument;

	findings->parts = layout_parts(findings->layout);
}

static void
find_advice(void *argument)
{
	LayoutFindings *findings = argument;
	Scope scope = run_as_owner(findings->layout->table);

	findings->advice = advice(findings->layout);
	if (!findings->layout->definition->distribution.awaits_load)
		findings->buckets = bucket_count(findings->layout);
	scope_leave(scope);
}

/*
 * Runs the search in a subtransaction, and returns why it failed, or NULL. A cancel or
 * a timeout still ends the statement. A cancel is known by where it was raised, as a
 * function can raise any SQLSTATE.
 */
static char *
try_to_find(void (*search)(void *), LayoutFindings *findings)
{
	ErrorData *error = scope_try(search, findings);

	if (error == NULL)
		return NULL;
	if (error->funcname != NULL && strcmp(error->funcname, "ProcessInterrupts") == 0)
		ReThrowError(error);
	if (compat_owns_table(findings->layout->table, GetUserId()))
		return error->message;
	return psprintf("SQLSTATE %s", unpack_sql_state(error->sqlerrcode));
}

static Datum
key_array(List *keys)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, keys)
		accumArrayResult(array, CStringGetTextDatum(sql_keys(list_make1(lfirst(cell)))), false,
						 TEXTOID, CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

/*
 * Sets the planner's estimate of the rows, all bytes, and those without indexes.
 * Returns false if the leaf is gone.
 */
static bool
measure(Oid leaf, Datum *values)
{
	Relation relation = try_table_open(leaf, AccessShareLock);
	BlockNumber pages;
	double rows;
	double all_visible;

	if (relation == NULL)
		return false;
	estimate_rel_size(relation, NULL, &pages, &rows, &all_visible);
	values[1] = DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(leaf));
	values[2] = Int64GetDatum(
		relation->rd_tableam != NULL ? (int64) RelationGetNumberOfBlocks(relation) * BLCKSZ : 0);

	/* Of a bucket on another server, only what ANALYZE found is known. */
	if (relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
		values[1] = values[2] = Int64GetDatum((int64) pages * BLCKSZ);

	/* Before the first ANALYZE the planner only guesses, but rows are counted as they commit. */
	if (relation->rd_rel->reltuples <= 0)
		rows = (double) DatumGetInt64(
			DirectFunctionCall1(pg_stat_get_live_tuples, ObjectIdGetDatum(leaf)));
	values[0] = Int64GetDatum((int64) rows);
	table_close(relation, AccessShareLock);
	return true;
}

/*
 * Returns a leaf's partition bound as text. A query on the catalogs could have a
 * snapshot that is older than the leaf.
 */
static Datum
bound_text(const Part *leaf)
{
	return DirectFunctionCall2(pg_get_expr, CStringGetTextDatum(nodeToString(leaf->bound)),
							   ObjectIdGetDatum(InvalidOid));
}

/* Returns the foreign server of a leaf, if it has one. Like bound_text(), this uses no query. */
static Datum
server_name(Oid leaf, bool *isnull)
{
	*isnull = get_rel_relkind(leaf) != RELKIND_FOREIGN_TABLE;
	if (*isnull)
		return 0;
	return CStringGetTextDatum(GetForeignServer(GetForeignTable(leaf)->serverid)->servername);
}

PG_FUNCTION_INFO_V1(distbucket_is_visible);
PG_FUNCTION_INFO_V1(distbucket_list_layouts);
PG_FUNCTION_INFO_V1(distbucket_describe_layout);
PG_FUNCTION_INFO_V1(distbucket_list_buckets);

Datum
distbucket_is_visible(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(catalog_is_visible(PG_GETARG_OID(0)));
}

/*
 * Returns the OIDs of the tables that have a layout. Takes no lock, so that a query
 * about one table does not wait for the others.
 */
Datum
distbucket_list_layouts(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach(cell, definition_trigger_list(DEFINITION_LAYOUT))
	{
		Oid table = ((DefinitionTrigger *) lfirst(cell))->table;

		if (catalog_is_monitored(table) && definition_read_layout(table) != NULL)
			tuplestore_putvalues(result->setResult, result->setDesc,
								 (Datum[]){ObjectIdGetDatum(table)}, (bool[]){false});
	}
	return (Datum) 0;
}

/* Returns a table's scheme, keys, bucket count and advice, for distbucket.tables. */
Datum
distbucket_describe_layout(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Layout *layout = visible_layout(PG_GETARG_OID(0));

	InitMaterializedSRF(fcinfo, 0);
	if (layout != NULL)
	{
		const Distribution *distribution = &layout->definition->distribution;
		bool undistributed = distribution->scheme == SCHEME_NONE;
		LayoutFindings findings = {.layout = layout, .buckets = distribution->buckets};
		char *failure = try_to_find(find_advice, &findings);
		List *items = failure != NULL
						  ? list_make1(psprintf("Its parts cannot be read: %s.", failure))
						  : findings.advice;
		Datum values[] = {
			CStringGetTextDatum(definition_scheme_name(distribution->scheme)),
			key_array(distribution->keys),
			Int32GetDatum(findings.buckets),
			key_array(layout->definition->partition_keys),
			CStringGetTextDatum(sql_join(items, " ")),
		};
		bool nulls[] = {undistributed, false, undistributed, false, items == NIL};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

/* Returns a row for each leaf of a table that can hold rows, for distbucket.buckets. */
Datum
distbucket_list_buckets(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Layout *layout = visible_layout(PG_GETARG_OID(0));
	LayoutFindings findings = {.layout = layout};
	char *failure = layout != NULL ? try_to_find(find_parts, &findings) : NULL;
	bool hides_values = !catalog_is_visible(PG_GETARG_OID(0)); /* from a mere monitor */
	ListCell *cell;

	if (failure != NULL)
		ereport(WARNING, errmsg("could not list the parts of table \"%s\": %s",
								get_rel_name(layout->table), failure));
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, findings.parts)
	{
		const Part *part = lfirst(cell);
		Datum values[8] = {CStringGetTextDatum(part->label != NULL ? part->label : ""),
						   Int32GetDatum(part->bucket), ObjectIdGetDatum(part->relation)};
		bool nulls[8] = {part->label == NULL || hides_values,
						 part->role != PART_BUCKET, [6] = hides_values};

		if (!part->is_leaf || builder_refuses_rows(layout, part) ||
			!measure(part->relation, &values[3]))
			continue;
		values[6] = bound_text(part);
		values[7] = server_name(part->relation, &nulls[7]);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
