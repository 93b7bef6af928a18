/*
 * apply.c
 *	  Write a difference to a materialized table, and refuse all other writes.
 *
 * Rows are written by plain DELETE and INSERT, so indexes, constraints, users'
 * triggers and logical replication all see them. The caller holds the refresh
 * lock and runs as the owner.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/system.h"
#include "catalog/tables.h"
#include "layout/builder.h"
#include "layout/follow.h"
#include "layout/label.h"
#include "refresh/apply.h"
#include "util/progress.h"
#include "util/restore.h"
#include "util/scope.h"
#include "util/sql.h"
#include "util/trigger.h"

/* A statement takes some 300 bytes of memory for each row that it names. */
#define DELETE_BATCH 2500

/*
 * The guard lets one statement on this relation pass, so that users' triggers
 * cannot follow it in.
 */
static Oid admitted;

/* Creates the partitions that the new rows need. The caller then writes the state: see replan.c. */
static void
create_partitions(Layout *layout, Difference *difference, RefreshState *state)
{
	TupleTableSlot *row;
	MemoryContext row_context;
	Label label;

	if (layout->depth == 0)
		return;
	row = MakeSingleTupleTableSlot(difference->row_type, &TTSOpsMinimalTuple);
	row_context = AllocSetContextCreate(CurrentMemoryContext, "new row", ALLOCSET_DEFAULT_SIZES);
	while (tuplestore_gettupleslot(difference->inserts, true, false, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		CHECK_FOR_INTERRUPTS();
		label_from_row(layout, row, &label);
		if (builder_ensure(layout, &label, OVER_BUDGET_FAIL))
			state->newest_partition = llast_oid(layout->created);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	tuplestore_rescan(difference->inserts);
	ExecDropSingleTupleTableSlot(row);
	MemoryContextDelete(row_context);
	follow_created(layout);
}

static void
write_rows(Oid relation, const char *statement, Datum places, uint64 expected)
{
	admitted = relation;
	PG_TRY();
	{
		if (SPI_execute_with_args(statement, places != 0, (Oid[]){TIDARRAYOID}, &places, NULL,
								  false, 0) < 0)
			elog(ERROR, "could not run \"%s\"", statement);
	}
	PG_FINALLY();
	{
		admitted = InvalidOid;
	}
	PG_END_TRY();

	if (SPI_processed != expected)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("refresh wrote %llu rows of \"%s\" instead of %llu",
					   (unsigned long long) SPI_processed, get_rel_name(relation),
					   (unsigned long long) expected),
				errhint("A trigger or rule on a materialized table must not skip rows."));
	progress_add_rows((int64) expected);
}

static void
delete_rows(Difference *difference)
{
	ItemPointerData place;
	Oid leaf;
	bool more = difference_next_delete(difference, &leaf, &place);

	while (more)
	{
		Oid batch_leaf = leaf;
		ArrayBuildState *batch;

		SPI_connect();
		batch = initArrayResult(TIDOID, CurrentMemoryContext, false);
		while (more && leaf == batch_leaf && batch->nelems < DELETE_BATCH)
		{
			accumArrayResult(batch, PointerGetDatum(&place), false, TIDOID, CurrentMemoryContext);
			more = difference_next_delete(difference, &leaf, &place);
		}
		write_rows(batch_leaf,
				   psprintf("DELETE FROM ONLY %s WHERE ctid = ANY ($1)", sql_table(batch_leaf)),
				   makeArrayResult(batch, CurrentMemoryContext), batch->nelems);
		SPI_finish();
	}
}

static void
insert_rows(Oid table, Difference *difference)
{
	int64 count = tuplestore_tuple_count(difference->inserts);
	EphemeralNamedRelationData rows = {.reldata = difference->inserts};

	if (count == 0)
		return;
	rows.md.name = "new_rows";
	rows.md.tupdesc = difference->row_type;
	rows.md.enrtype = ENR_NAMED_TUPLESTORE;
	rows.md.enrtuples = (double) count;
	SPI_connect();
	SPI_register_relation(&rows);
	write_rows(table, psprintf("INSERT INTO %s SELECT * FROM new_rows", sql_table(table)), 0,
			   count);
	SPI_finish();
}

/*
 * Ends the difference. Deletes go first, so that a changed row does not meet
 * itself in a unique index.
 */
void
apply_difference(Layout *layout, Difference *difference, RefreshState *state, RefreshRun *run)
{
	Oid table = layout->table;
	Scope scope;

	create_partitions(layout, difference, state);
	run->rows_deleted += difference->delete_count;
	run->rows_inserted += tuplestore_tuple_count(difference->inserts);

	scope = scope_enter_above_row_security();
	progress_phase(table, "writing changes",
				   difference->delete_count + tuplestore_tuple_count(difference->inserts));
	scope_set("enable_seqscan", "off");
	scope_set("jit", "off");
	delete_rows(difference);
	insert_rows(table, difference);
	scope_leave(scope);
	difference_end(difference);
}

/* A parallel restore may load a table through its root after it has created the guard. */
static bool
is_being_restored(Oid table)
{
	const RefreshState *state;

	if (!restore_is_this_session())
		return false;
	state = state_read(table);
	return !state->stored || state->restored_by != 0;
}

PG_FUNCTION_INFO_V1(distbucket_guard);

/* The statement trigger on a materialized table and on each of its parts. */
Datum
distbucket_guard(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = trigger_data(fcinfo, TRIGGER_TYPE_STATEMENT);
	Oid table;

	if (RelationGetRelid(trigger->tg_relation) == admitted)
	{
		admitted = InvalidOid;
		return PointerGetDatum(NULL);
	}

	table = system_root(RelationGetRelid(trigger->tg_relation));
	if (tables_read_materialization(table) != NULL && !is_being_restored(table))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot change materialized table \"%s\"", get_rel_name(table)),
				errdetail("Only refresh writes to it."),
				errhint("Change the tables that its query reads."));
	return PointerGetDatum(NULL);
}
