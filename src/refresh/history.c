/*
 * history.c
 *	  Keep the older partitions of a table with a date formatter.
 *
 * Their rows may have been purged from the sources, so the table has the only copy.
 * Only a tick, or a REFRESH that the user has typed, replaces a partition. Whatever
 * makes another table recompute its query makes this one replace its current partition.
 *
 * A table that loses its formatter, or becomes CONTINUOUS, would be made equal to its
 * query by the next refresh. That is refused if it would delete a row. The table's
 * last_tick stays set until that has been checked, so no way of losing the formatter
 * gets around it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/tables.h"
#include "layout/layout.h"
#include "refresh/history.h"
#include "refresh/owner.h"
#include "refresh/query.h"
#include "refresh/ticks.h"
#include "util/commit.h"
#include "util/progress.h"
#include "util/rows.h"
#include "util/sql.h"

/* A REFRESH of a whole table, typed in this transaction. */
typedef struct Waiver
{
	Oid table;
	TransactionId xid; /* of the subtransaction, which may be rolled back */
} Waiver;

static List *waivers;

/* Pointers to the OIDs of tables that had history when DDL of this transaction began. */
static List *altered_tables;

static bool
has_rows(Oid table)
{
	return rows_exist(table, layout_leaves(table, AccessShareLock), GetLatestSnapshot());
}

/* Has the table been filled under a date formatter that is still in effect? It may be any table. */
bool
history_exists(Oid table)
{
	const Materialized *materialized = schedule_read(table);

	return materialized != NULL && materialized->ticks &&
		   (materialized->state->last_tick != NEVER || has_rows(table));
}

/*
 * Must a refresh that nobody has typed go partition by partition? Not the first fill, which
 * is also what follows the restore of a dump without rows.
 */
bool
history_is_kept(const Materialized *table)
{
	return table->ticks && (table->state->refreshed_at != NEVER || has_rows(table->table));
}

/* The user has given the history up. Writers cannot stand in the way for this transaction. */
void
history_waive(Oid table)
{
	commit_keep(&waivers, &(Waiver){table, GetCurrentTransactionId()}, sizeof(Waiver));
}

static bool
is_waived(Oid table)
{
	ListCell *cell;

	foreach(cell, waivers)
	{
		const Waiver *waiver = lfirst(cell);

		if (waiver->table == table && TransactionIdIsCurrentTransactionId(waiver->xid))
			return true;
	}
	return false;
}

static void
refuse_loss(const Materialized *table)
{
	Difference *difference = query_compare(
		table->table, "true",
		query_for_result(table->materialization->view, query_row_type(table->table), NULL));

	progress_end();
	if (difference->delete_count > 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("materialized table \"%s\" would lose rows that its query no longer returns",
				   get_rel_name(table->table)),
			errdetail("Only a date formatter in FULL mode keeps older partitions as they are."),
			errhint("To give those rows up, run ALTER MATERIALIZED TABLE %s REFRESH first, in the "
					"same transaction.",
					sql_table(table->table)));
	difference_end(difference);
}

/* A table from a dump that does not have its last_tick has history all the same. */
static bool
has_lost_its_ticks(const Materialized *table)
{
	bool had_history = table->state->last_tick != NEVER;
	ListCell *cell;

	foreach(cell, altered_tables)
		had_history |= *(Oid *) lfirst(cell) == table->table && !is_waived(table->table);
	return had_history && !table->ticks;
}

/*
 * If the table has stopped being refreshed by ticks, raises an error or ends its history.
 * Call as the owner, and then write the state.
 */
void
history_end_if_unused(Materialized *table)
{
	if (!has_lost_its_ticks(table))
		return;
	if (!is_waived(table->table))
		refuse_loss(table);
	history_waive(table->table);
	table->state->last_tick = NEVER;
	tables_write_last_tick(table->table, NEVER);
}

/* Call once DDL has locked a table against refreshes. It may be any table. */
void
history_before_ddl(Oid table)
{
	if (history_exists(table))
		commit_keep(&altered_tables, &table, sizeof(Oid));
}

/* Call when that DDL may have given the table ticks, or taken them away. */
void
history_after_ddl(Oid table)
{
	Materialized *materialized = schedule_read(table);
	Scope scope;

	if (materialized == NULL)
		return;
	if (has_lost_its_ticks(materialized))
	{
		scope = owner_become(table, materialized->materialization);
		PushCopiedSnapshot(GetLatestSnapshot());
		history_end_if_unused(materialized);
		PopActiveSnapshot();
		scope_leave(scope);
		state_write(materialized->state);
	}
	else if (materialized->ticks && state_read(table)->last_tick == NEVER &&
			 materialized->state->refreshed_at != NEVER)
	{
		Horizon horizon = horizon_of_ticks(materialized, horizon_of_transactions(), NULL);

		horizon.time = Min(horizon.time, materialized->state->data_timestamp);
		materialized->state->last_tick = NEVER;
		ticks_close(materialized, horizon);
		tables_write_last_tick(table, materialized->state->last_tick);
		state_write(materialized->state);
	}
}
