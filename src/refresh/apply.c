/*
 * apply.c
 *	  Write a difference to a materialized table, and refuse all other writes.
 *
 * Rows are written by plain DELETE, UPDATE and INSERT, so indexes, constraints, users'
 * triggers and logical replication all see them. The caller holds the refresh
 * lock and runs as the owner.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/system.h"
#include "catalog/tables.h"
#include "layout/builder.h"
#include "layout/follow.h"
#include "layout/label.h"
#include "refresh/apply.h"
#include "refresh/immediate.h"
#include "refresh/updates.h"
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

/* Runs the statement under the caller's SPI connection. */
static void
write_rows(Oid relation, const char *statement, Datum places, uint64 expected)
{
	List *deferrable = immediate_begin(relation);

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
		immediate_end(deferrable);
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

/* The statement calls the rows "new_rows". */
static void
write_from(Tuplestorestate *rows, TupleDesc type, Oid relation, const char *statement)
{
	int64 count = tuplestore_tuple_count(rows);
	EphemeralNamedRelationData named = {.reldata = rows};

	if (count == 0)
		return;
	named.md.name = "new_rows";
	named.md.tupdesc = type;
	named.md.enrtype = ENR_NAMED_TUPLESTORE;
	named.md.enrtuples = (double) count;
	SPI_connect();
	SPI_register_relation(&named);
	write_rows(relation, statement, 0, count);
	SPI_finish();
}

static void
insert_rows(Oid table, Tuplestorestate *rows, TupleDesc type)
{
	write_from(rows, type, table,
			   psprintf("INSERT INTO %s SELECT * FROM new_rows", sql_table(table)));
}

/* "a = n.c1, b = n.c2" */
static char *
assignments(TupleDesc row_type)
{
	List *items = NIL;

	for (int i = 0; i < row_type->natts; i++)
		items =
			lappend(items, psprintf("%s = n.%s",
									quote_identifier(NameStr(TupleDescAttr(row_type, i)->attname)),
									updates_column_name(i)));
	return sql_join(items, ", ");
}

/* One statement for each relation, so that a deferrable unique key is checked after all its rows.
 */
static void
update_rows(void *argument)
{
	Updates *updates = argument;
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	char *set = assignments(updates->row_type);
	Oid target;

	while (OidIsValid(target = updates_next_batch(updates, rows)))
	{
		write_from(
			rows, updates->type, target,
			psprintf(
				"UPDATE %s t SET %s FROM new_rows n WHERE t.ctid = n.tid AND t.tableoid = n.leaf",
				sql_table(target), set));
		tuplestore_clear(rows);
	}
	tuplestore_end(rows);
}

static bool
is_referenced(Oid table)
{
	return sql_select("SELECT FROM distbucket.foreign_keys_of($1) WHERE referenced = $1", table) !=
		   NIL;
}

/*
 * Rows that exchange their values in a second unique key cannot be updated one by one. They
 * are deleted and inserted instead, unless a foreign key could pass those deletes on.
 */
static void
update_or_replace_rows(Oid table, Updates *updates)
{
	ErrorData *error = scope_try(update_rows, updates);
	Difference *replacement;

	if (error == NULL)
		return;
	if (error->sqlerrcode != ERRCODE_UNIQUE_VIOLATION &&
		error->sqlerrcode != ERRCODE_EXCLUSION_VIOLATION)
		ReThrowError(error);
	if (is_referenced(table))
	{
		error->hint = _("If rows exchange their values in this key, make it DEFERRABLE.");
		ReThrowError(error);
	}
	replacement = updates_as_difference(updates);
	delete_rows(replacement);
	insert_rows(table, replacement->inserts, replacement->row_type);
	difference_end(replacement);
}

/*
 * Ends the difference. Deletes go first and inserts last, so that a new value does not
 * meet an old one in a unique index.
 */
void
apply_difference(Layout *layout, Difference *difference, RefreshState *state, RefreshRun *run)
{
	Oid table = layout->table;
	Updates *updates;
	Scope scope;

	create_partitions(layout, difference, state);
	run->rows_deleted += difference->delete_count;
	run->rows_inserted += tuplestore_tuple_count(difference->inserts);

	updates = updates_extract(layout, difference);

	scope = scope_enter_above_row_security();
	progress_phase(table, "writing changes",
				   difference->delete_count + tuplestore_tuple_count(difference->inserts) +
					   (updates != NULL ? updates->count : 0));
	scope_set("enable_seqscan", "off");
	scope_set("jit", "off");
	delete_rows(difference);
	if (updates != NULL)
	{
		if (updates->may_collide)
			update_or_replace_rows(table, updates);
		else
			update_rows(updates);
		updates_end(updates);
	}
	insert_rows(table, difference->inserts, difference->row_type);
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
