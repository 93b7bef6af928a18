/*
 * refresh_set.c
 *	  Decide which upstream tables a refresh takes along, and lock them all.
 *
 * The tables of a plan are refreshed in one transaction, under one snapshot.
 * Where two paths lead from one source to a table, every materialized table on
 * them must be in the plan, or the table would mix two instants. Other upstream
 * tables are taken along when they are too stale for the table's freshness.
 *
 * The refresh lock keeps two refreshes of a table apart. It is not a lock on
 * the relation, as every mode that conflicts with itself also keeps autovacuum
 * out. Refresh locks are taken in OID order.
 *
 * A worker waits for none of these locks, nor for those on the sources. It would
 * occupy a slot meanwhile, and hold locks that the other session may want next.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/dependency_graph.h"
#include "compat.h"
#include "mattable/refresh/refresh_set.h"
#include "mattable/schedule/lock_waits.h"
#include "mattable/schedule/ticks.h"
#include "mattable/schedule/waiters.h"
#include "util/lock.h"

/* An upstream table is left alone while it has used up less than 1/n of the table's freshness. */
#define UPSTREAM_ALLOWANCE 4

typedef struct RefreshSetBuilder
{
	RefreshCause cause;
	TimestampTz fresh_enough;
	TimestampTz tick;	/* that the table being planned is about to serve, or NEVER */
	bool is_first_fill; /* of a table whose older rows are history from then on */
	List *tables;		/* OIDs */
	List *visits;		/* UpstreamVisits */
} RefreshSetBuilder;

/* All that add_table() has been asked about one table. */
typedef struct UpstreamVisit
{
	Oid table;
	List *shared;
	TimestampTz tick;
} UpstreamVisit;

/* Why the upstream table must be left alone, or NULL. */
static const char *
reason_to_leave(const RefreshSetBuilder *builder, const MatTable *upstream)
{
	bool scheduled = builder->cause == CAUSE_SCHEDULE;

	if (upstream->materialization->suspended &&
		(scheduled || !compat_owns_table(upstream->table, GetUserId())))
		return "suspended";
	if (scheduled && upstream->state->failures > 0)
		return "failing";
	return NULL;
}

static bool
is_wanted(const RefreshSetBuilder *builder, const MatTable *upstream)
{
	if (builder->is_first_fill && !upstream->ticks && !upstream->materialization->suspended &&
		upstream->state->failures == 0)
		return true;
	if (builder->cause != CAUSE_SCHEDULE)
		return builder->cause == CAUSE_CATCH_UP || upstream->state->refreshed_at == NEVER;
	if (upstream->ticks)
		return schedule_next_refresh(upstream) <= GetCurrentTimestamp();
	return upstream->state->needs_full_refresh ||
		   upstream->state->refreshed_at < builder->fresh_enough;
}

/* A tick is served once, so all that was committed until now must have come down the chain. */
static bool
is_needed_for_tick(const RefreshSetBuilder *builder, const MatTable *upstream)
{
	if (builder->tick == NEVER)
		return false;
	return !upstream->ticks || upstream->state->last_tick == NEVER ||
		   (upstream->state->last_tick < builder->tick &&
			ticks_are_pending(upstream, GetCurrentTimestamp()));
}

/* The latest tick, if the table has yet to serve it. */
static TimestampTz
pending_tick(const MatTable *table)
{
	TimestampTz tick =
		table->ticks ? schedule_tick_at_or_before(table, GetCurrentTimestamp()) : NEVER;

	return table->state->last_tick != NEVER && tick > table->state->last_tick ? tick : NEVER;
}

/*
 * Notes a visit to the table, and returns whether it can add anything to the earlier ones.
 * Without this, n layers of diamonds would take 2^n visits.
 */
static bool
note_visit(RefreshSetBuilder *builder, Oid table, const List *shared)
{
	UpstreamVisit *visit;
	ListCell *cell;

	foreach(cell, builder->visits)
	{
		visit = lfirst(cell);
		if (visit->table != table)
			continue;
		if (builder->tick <= visit->tick && list_difference_oid(shared, visit->shared) == NIL)
			return false;
		visit->shared = list_concat_unique_oid(visit->shared, shared);
		visit->tick = Max(visit->tick, builder->tick);
		return true;
	}
	visit = palloc(sizeof(UpstreamVisit));
	*visit = (UpstreamVisit){table, list_copy(shared), builder->tick};
	builder->visits = lappend(builder->visits, visit);
	return true;
}

/*
 * Adds the table, and the upstream tables to be refreshed with it. "shared" are the sources
 * from which two paths lead to this table or one downstream of it.
 */
static void
add_table(RefreshSetBuilder *builder, Oid table, List *shared)
{
	const MatTable *own;
	TimestampTz outer_tick = builder->tick;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (!note_visit(builder, table, shared))
		return;
	own = schedule_read(table);
	if (own != NULL && (builder->cause == CAUSE_SCHEDULE || builder->cause == CAUSE_CATCH_UP))
		builder->tick = Max(outer_tick, pending_tick(own));
	shared = list_union_oid(shared, graph_shared_inputs(table));
	foreach(cell, graph_inputs(table))
	{
		const MatTable *upstream = schedule_read(lfirst_oid(cell));
		const char *reason;
		bool required;
		bool for_tick;

		if (upstream == NULL)
			continue;

		/* A table that is refreshed by partition is never as of one instant. */
		required = !upstream->ticks && graph_reads_any(upstream->table, shared);
		reason = reason_to_leave(builder, upstream);
		for_tick = is_needed_for_tick(builder, upstream);
		if ((required || for_tick) && reason != NULL)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot refresh \"%s\" while upstream table \"%s\" is %s",
					   get_rel_name(table), get_rel_name(upstream->table), reason),
				required
					? errdetail(
						  "Two paths lead from one source to it, so they must be refreshed together.")
					: errdetail("A tick would fill a partition from stale rows."));
		if (required || (reason == NULL && (for_tick || is_wanted(builder, upstream)) &&
						 !list_member_oid(builder->tables, upstream->table)))
			add_table(builder, upstream->table, required ? shared : NIL);
	}
	builder->tick = outer_tick;
	builder->tables = list_append_unique_oid(builder->tables, table);
}

/* Sorts upstream first: a table has more inputs, all told, than any that it reads. */
static int
compare_depth(const ListCell *a, const ListCell *b)
{
	return ((const MatTable *) lfirst(a))->inputs - ((const MatTable *) lfirst(b))->inputs;
}

static List *
choose_tables(Oid table, RefreshCause cause)
{
	const MatTable *target = schedule_read(table);
	RefreshSetBuilder builder = {cause, 0, NEVER, false, NIL, NIL};

	if (target == NULL)
		return NIL;
	graph_check_no_cycle(table);
	builder.fresh_enough = GetCurrentTimestamp() - target->freshness / UPSTREAM_ALLOWANCE;
	builder.fresh_enough = Max(builder.fresh_enough, waiters_wanted_time(table));
	builder.is_first_fill =
		(target->ticks && target->state->last_tick == NEVER) ||
		(target->materialization->frozen != NULL && target->state->refreshed_at == NEVER);
	add_table(&builder, table, NIL);
	list_sort(builder.tables, list_oid_cmp);
	return builder.tables;
}

/*
 * Returns the MatTables to refresh, locked, with the given table last.
 * Returns NIL if it is gone, or if a worker would have to wait for a lock.
 * Otherwise *microseconds is the time that choosing them took, without the waits.
 */
List *
refresh_set_make(Oid table, RefreshCause cause, int64 *microseconds)
{
	TimestampTz began = GetCurrentTimestamp();
	List *locked = NIL;
	List *tables;
	List *plan = NIL;
	ListCell *cell;

	/* What was decided without the locks may not hold with them. */
	while (list_difference_oid(tables = choose_tables(table, cause), locked) != NIL)
	{
		TimestampTz chosen = GetCurrentTimestamp();

		foreach(cell, tables)
		{
			if (cause == CAUSE_SCHEDULE &&
				!lock_waits_try(table, lfirst_oid(cell), RowExclusiveLock))
				return NIL;
			if (!lock_for_refresh(lfirst_oid(cell), cause != CAUSE_SCHEDULE))
				return NIL;
		}
		locked = list_concat(locked, tables);
		began += GetCurrentTimestamp() - chosen;
	}

	foreach(cell, tables)
	{
		MatTable *member = schedule_read(lfirst_oid(cell));

		member->inputs = list_length(graph_all_inputs(member->table));
		plan = lappend(plan, member);
	}
	list_sort(plan, compare_depth);
	*microseconds = GetCurrentTimestamp() - began;
	return plan;
}

/* Locks a source and then its children, for the table's refresh. Returns false if a worker cannot.
 */
static bool
lock_source(Oid table, Oid source, RefreshCause cause)
{
	ListCell *cell;

	check_stack_depth();
	if (cause != CAUSE_SCHEDULE)
		LockRelationOid(source, AccessShareLock);
	else if (!lock_waits_try(table, source, AccessShareLock))
		return false;
	if (get_rel_relkind(source) == '\0')
		return true;
	foreach(cell, find_inheritance_children(source, NoLock))
	{
		if (!lock_source(table, lfirst_oid(cell), cause))
			return false;
	}
	return true;
}

/*
 * Locks the sources and all their children, before the snapshot is taken. That waits for
 * TRUNCATE and the forms of ALTER TABLE that leave older snapshots an empty table. Returns
 * false if a worker would have to wait.
 */
bool
refresh_set_lock_sources(List *plan, RefreshCause cause)
{
	Oid table = ((MatTable *) llast(plan))->table;
	ListCell *member;
	ListCell *input;

	foreach(member, plan)
	{
		foreach(input, graph_inputs(((MatTable *) lfirst(member))->table))
		{
			if (!lock_source(table, lfirst_oid(input), cause))
				return false;
		}
	}
	return true;
}
