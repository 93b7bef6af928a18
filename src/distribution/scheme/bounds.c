/*
 * bounds.c
 *	  Say a layout in the terms of PostgreSQL's DDL: the PARTITION BY of each
 *	  level, and the FOR VALUES of each bucket. Nothing here changes a table.
 *
 * The bounds of partitions come from their partition values; see partition_values.c.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "nodes/execnodes.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "distribution/scheme/bounds.h"
#include "distribution/scheme/iceberg_hash.h"
#include "distribution/scheme/partition_values.h"
#include "distribution/scheme/transform.h"
#include "util/scope.h"
#include "util/sql.h"

/* Returns what follows PARTITION BY for a relation of this name whose children are buckets. */
static char *
bucket_key(const Layout *layout, const char *name)
{
	const Distribution *distribution = &layout->definition->distribution;
	List *columns = NIL;
	ListCell *cell;

	if (distribution->scheme == SCHEME_ROUND_ROBIN)
	{
		/* Partitions that shared a counter could leave some of their buckets empty. */
		char *counter =
			psprintf("%s.%s", get_namespace_name(get_rel_namespace(layout->table)), name);

		return psprintf("LIST ((distbucket.next_bucket(distbucket.each_row(), %d, %u)) "
						"distbucket.round_robin_ops)",
						distribution->buckets, string_hash(counter, strlen(counter) + 1) >> 1);
	}

	foreach(cell, definition_routing_keys(distribution))
		columns = lappend(columns, pstrdup(quote_identifier(((Key *) lfirst(cell))->column)));
	if (distribution->scheme == SCHEME_DIRECT_HASH)
	{
		const Key *key = linitial(distribution->keys);
		Oid type = getBaseType(get_atttype(layout->table, get_attnum(layout->table, key->column)));

		return psprintf("HASH (%s distbucket.direct_int%d_ops)", (char *) linitial(columns),
						get_typlen(type));
	}
	if (definition_has_iceberg_buckets(layout->definition))
		return psprintf("HASH (%s %s)", (char *) linitial(columns),
						iceberg_hash_operator_class(layout->table, linitial(distribution->keys)));
	return psprintf("%s (%s)", distribution->scheme == SCHEME_RANGE ? "RANGE" : "HASH",
					sql_join(columns, ", "));
}

/*
 * Refuses a transform on a domain that has a check. PostgreSQL casts bounds to the
 * column's domain, and a rounded value may fail its checks.
 */
static void
refuse_checked_domain(const Level *level)
{
	DomainConstraintRef *domain = palloc(sizeof(DomainConstraintRef));
	ListCell *cell;

	InitDomainConstraintRef(level->type, domain, CurrentMemoryContext, false);
	foreach(cell, domain->constraints)
	{
		if (lfirst_node(DomainConstraintState, cell)->constrainttype == DOM_CONSTRAINT_CHECK)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("%s() does not apply to domain %s, which has a check constraint",
						   definition_transform_name(level->key->transform),
						   format_type_be(level->type)),
					errhint("Give the column type %s, and put the constraint on the table.",
							format_type_be(level->base_type)),
					sql_cursor(level->key->location));
	}
}

/*
 * Returns what follows PARTITION BY for one partition key. text_pattern_ops orders by
 * bytes but keeps the column's collation and its "=", so equality prunes and unique
 * keys can include the column.
 */
static char *
partition_key(const Level *level)
{
	const char *column = quote_identifier(level->key->column);

	if (level->key->transform == TRANSFORM_IDENTITY)
		return psprintf("LIST (%s)", column);
	if (level->type != level->base_type)
		refuse_checked_domain(level);
	return psprintf("RANGE (%s%s)", column,
					transform_needs_c_collation(level)	? " COLLATE pg_catalog.\"C\""
					: transform_needs_byte_order(level) ? " pg_catalog.text_pattern_ops"
														: "");
}

/* Returns how a relation of this name and depth is partitioned, or NULL if it is not. */
PartitionSpec *
bounds_key(const Layout *layout, int depth, const char *name)
{
	char *key;

	if (depth < layout->depth)
		key = partition_key(&layout->levels[depth]);
	else if (layout->definition->distribution.scheme != SCHEME_NONE)
		key = bucket_key(layout, name);
	else
		return NULL;
	return castNode(CreateStmt, sql_parse(psprintf("CREATE TABLE x () PARTITION BY %s", key)))
		->partspec;
}

/* Returns the text of a Const in a stored bound, or NULL for a null or none. */
static char *
stored_value(const Node *value)
{
	const Const *constant = (const Const *) value;

	if (constant == NULL || constant->constisnull)
		return NULL;
	return sql_value_text(constant->constvalue, constant->consttype);
}

/* Turns stored PartitionRangeDatums into raw ones. */
static List *
raw_limits(List *stored)
{
	List *limits = NIL;
	ListCell *cell;

	foreach(cell, stored)
	{
		const PartitionRangeDatum *limit = lfirst(cell);

		limits = lappend(
			limits, partition_values_range_limit(
						stored_value(limit->value),
						limit->kind == PARTITION_RANGE_DATUM_MINVALUE ? "minvalue" : "maxvalue"));
	}
	return limits;
}

/* Turns a bound from the catalog back into one that DDL takes. */
PartitionBoundSpec *
bounds_raw(const PartitionBoundSpec *stored)
{
	PartitionBoundSpec *raw = copyObjectImpl(stored);
	Scope scope = scope_enter_portable();
	ListCell *cell;

	foreach(cell, raw->listdatums)
		lfirst(cell) = partition_values_constant(stored_value(lfirst(cell)));
	raw->lowerdatums = raw_limits(stored->lowerdatums);
	raw->upperdatums = raw_limits(stored->upperdatums);
	raw->location = -1;
	scope_leave(scope);
	return raw;
}

/* Returns the raw bound of a bucket. Buckets are counted from the lowest values up. */
PartitionBoundSpec *
bounds_of_bucket(const Layout *layout, int index)
{
	const Distribution *distribution = &layout->definition->distribution;
	PartitionBoundSpec *bound = makeNode(PartitionBoundSpec);

	bound->location = -1;
	if (distribution->scheme == SCHEME_ROUND_ROBIN)
	{
		bound->strategy = PARTITION_STRATEGY_LIST;
		bound->listdatums = list_make1(partition_values_constant(psprintf("%d", index)));
	}
	else if (distribution->scheme != SCHEME_RANGE)
	{
		bound->strategy = PARTITION_STRATEGY_HASH;
		bound->modulus = distribution->buckets;
		bound->remainder = index;
	}
	else if (index == list_length(layout->bounds))
		bound->is_default = true; /* the highest values, and null keys */
	else
	{
		bound->strategy = PARTITION_STRATEGY_RANGE;
		bound->upperdatums = list_nth(layout->bounds, index);
		if (index > 0)
			bound->lowerdatums = list_nth(layout->bounds, index - 1);
		while (list_length(bound->lowerdatums) < list_length(bound->upperdatums))
			bound->lowerdatums =
				lappend(bound->lowerdatums, partition_values_range_limit(NULL, "minvalue"));
	}
	return bound;
}

/* Returns the raw bound of a default partition. */
PartitionBoundSpec *
bounds_default(void)
{
	PartitionBoundSpec *bound = makeNode(PartitionBoundSpec);

	bound->is_default = true;
	bound->location = -1;
	return bound;
}
