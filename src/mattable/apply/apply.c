/*
 * apply.c
 *	  Write a difference to a materialized table, and refuse all other writes.
 *
 * Rows are written by plain DELETE, UPDATE and INSERT, so indexes, constraints, users'
 * triggers and logical replication all see them. AFTER triggers fire once all are written:
 * see trigger_level.c. The caller holds the refresh lock and runs as the owner.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/definition_io.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/progress.h"
#include "catalog/write_protection.h"
#include "distribution/partition/builder.h"
#include "distribution/partition/propagate.h"
#include "distribution/scheme/partition_values.h"
#include "mattable/apply/apply.h"
#include "mattable/apply/trigger_level.h"
#include "mattable/apply/updates.h"
#include "util/restore.h"
#include "util/scope.h"
#include "util/sql.h"
#include "util/trigger.h"

/* A statement takes some 300 bytes of memory for each row that it names. */
#define DELETE_BATCH 2500

/* What one call of apply_with_updates has to write. */
typedef struct PendingWrites
{
	Oid table;
	Difference *difference;
	Updates *updates; /* or NULL */
} PendingWrites;

/* The UPDATE of one relation. */
typedef struct Updater
{
	Oid target;
	SPIPlanPtr plan; /* for the waves after the first, which are often of one row each */
} Updater;

/*
 * distbucket_guard() lets one statement on this relation pass, so that users' triggers
 * cannot follow it in.
 */
static Oid admitted;

/* Is the table sure to get the very rows that are written? A trigger or a rule could alter them. */
bool
apply_is_verbatim(Oid table)
{
	bool is_verbatim = true;
	ListCell *cell;

	foreach(cell, find_all_inheritors(table, AccessShareLock, NULL))
	{
		Relation relation = table_open(lfirst_oid(cell), AccessShareLock);
		const TriggerDesc *triggers = relation->trigdesc;

		if (relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE || relation->rd_rules != NULL ||
			(triggers != NULL &&
			 (triggers->trig_insert_before_row || triggers->trig_update_before_row)))
			is_verbatim = false;
		table_close(relation, NoLock);
	}
	return is_verbatim;
}

/* Creates the partitions that the new rows need. The caller then writes the state: see replan.c. */
static void
create_partitions(Layout *layout, Difference *difference, RefreshState *state)
{
	TupleTableSlot *row;
	MemoryContext row_context;
	PartitionValues values;

	if (layout->depth == 0)
		return;
	row = MakeSingleTupleTableSlot(difference->row_type, &TTSOpsMinimalTuple);
	row_context = AllocSetContextCreate(CurrentMemoryContext, "new row", ALLOCSET_DEFAULT_SIZES);
	while (tuplestore_gettupleslot(difference->inserts, true, false, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		CHECK_FOR_INTERRUPTS();
		partition_values_from_row(layout, row, &values);
		if (builder_ensure(layout, &values, OVER_BUDGET_FAIL))
			state->newest_partition = llast_oid(layout->created);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	tuplestore_rescan(difference->inserts);
	ExecDropSingleTupleTableSlot(row);
	MemoryContextDelete(row_context);
	propagate_created(layout);
}

static SPIPlanPtr
prepare(const char *statement, int arguments, Oid *types)
{
	SPIPlanPtr plan = SPI_prepare(statement, arguments, types);

	if (plan == NULL)
		elog(ERROR, "could not prepare \"%s\"", statement);
	return plan;
}

/*
 * Runs one write, past the write protection, and checks its row count.
 * distbucket_guard() fires only for the first statement of each command on a relation.
 */
static void
write_rows(Oid relation, bool is_first, SPIPlanPtr statement, Datum *arguments, uint64 expected)
{
	admitted = is_first ? relation : InvalidOid;
	PG_TRY();
	{
		trigger_level_execute(statement, arguments);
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

/* Deletes the difference's old rows by TID, in batches for each leaf. */
static void
delete_rows(Difference *difference)
{
	ItemPointerData tid;
	Oid leaf;
	Oid previous_leaf = InvalidOid;
	bool more = difference_next_delete(difference, &leaf, &tid);

	while (more)
	{
		Oid batch_leaf = leaf;
		ArrayBuildState *batch;
		SPIPlanPtr statement;
		Datum tids;

		SPI_connect();
		batch = initArrayResult(TIDOID, CurrentMemoryContext, false);
		while (more && leaf == batch_leaf && batch->nelems < DELETE_BATCH)
		{
			accumArrayResult(batch, PointerGetDatum(&tid), false, TIDOID, CurrentMemoryContext);
			more = difference_next_delete(difference, &leaf, &tid);
		}
		tids = makeArrayResult(batch, CurrentMemoryContext);
		statement =
			prepare(psprintf("DELETE FROM ONLY %s WHERE ctid = ANY ($1)", sql_table(batch_leaf)), 1,
					(Oid[]){TIDARRAYOID});
		write_rows(batch_leaf, batch_leaf != previous_leaf, statement, &tids, batch->nelems);
		previous_leaf = batch_leaf;
		SPI_finish();
	}
}

static void
insert_rows(Oid table, const Difference *difference)
{
	int64 count = tuplestore_tuple_count(difference->inserts);

	if (count == 0)
		return;
	SPI_connect();
	updates_name_rows(difference->row_type, difference->inserts);
	write_rows(
		table, true,
		prepare(psprintf("INSERT INTO %s SELECT * FROM new_rows", sql_table(table)), 0, NULL), NULL,
		count);
	SPI_finish();
}

/* Returns the SET list of an UPDATE, as in "a = n.c1, b = n.c2". */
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

static SPIPlanPtr
prepare_update(Oid target, const char *set)
{
	return prepare(
		psprintf("UPDATE %s t SET %s FROM new_rows n WHERE t.ctid = n.tid AND t.tableoid = n.leaf",
				 sql_table(target), set),
		0, NULL);
}

/* Runs an UPDATE for each batch of updates, wave by wave. */
static void
update_rows(Updates *updates)
{
	HASHCTL layout = {.keysize = sizeof(Oid), .entrysize = sizeof(Updater)};
	HTAB *updaters;
	EphemeralNamedRelation new_rows;
	const char *set;
	UpdateBatch batch;

	SPI_connect();
	layout.hcxt = CurrentMemoryContext;
	updaters = hash_create("updaters", 16, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	new_rows = updates_name_rows(updates->type, NULL);
	set = assignments(updates->row_type);
	while (updates_next_batch(updates, &batch))
	{
		int64 count = tuplestore_tuple_count(batch.rows);
		bool found;
		Updater *updater = hash_search(updaters, &batch.target, HASH_ENTER, &found);

		new_rows->reldata = batch.rows;
		new_rows->md.enrtuples = batch.wave == 0 ? (double) count : 1;
		if (!found || updater->plan == NULL)
			updater->plan = prepare_update(batch.target, set);
		write_rows(batch.target, !found, updater->plan, NULL, count);
		if (batch.wave == 0)
		{
			SPI_freeplan(updater->plan);
			updater->plan = NULL;
		}
		tuplestore_end(batch.rows);
	}
	SPI_finish();
}

/*
 * Writes the whole difference. Deletes go first and inserts last, so that a new value
 * meets no old one in a unique index.
 */
static void
write_all(void *argument)
{
	const PendingWrites *writes = argument;

	delete_rows(writes->difference);
	if (writes->updates != NULL)
		update_rows(writes->updates);
	insert_rows(writes->table, writes->difference);
}

/*
 * Writes a difference to the materialized table, and the updates that are known besides, if any.
 * Adds their counts to "run", and ends both.
 */
void
apply_with_updates(Layout *layout, Difference *difference, Updates *known, RefreshState *state,
				   RefreshRun *run)
{
	PendingWrites writes = {layout->table, difference, NULL};
	int64 replaced = known != NULL ? known->count : 0;
	Scope scope;

	create_partitions(layout, difference, state);
	run->rows_deleted += difference->delete_count + replaced;
	run->rows_inserted += tuplestore_tuple_count(difference->inserts) + replaced;

	scope = scope_enter_above_row_security();
	scope_set("enable_seqscan", "off");
	scope_set("jit", "off");
	writes.updates = updates_extract(layout, difference, known);
	progress_phase(layout->table, "writing changes",
				   difference->delete_count + tuplestore_tuple_count(difference->inserts) +
					   (writes.updates != NULL ? writes.updates->count : 0));
	trigger_level_run(write_all, &writes);
	scope_leave(scope);
	if (writes.updates != NULL)
		updates_end(writes.updates);
	difference_end(difference);
}

/* Writes a difference to the materialized table, adds its counts to "run", and ends it. */
void
apply_difference(Layout *layout, Difference *difference, RefreshState *state, RefreshRun *run)
{
	apply_with_updates(layout, difference, NULL, state, run);
}

/*
 * Is this session restoring the table's rows? A parallel restore may load a table
 * through its root after it has created distbucket_guard.
 */
static bool
is_being_restored(Oid table)
{
	const RefreshState *state;

	if (!restore_is_this_session())
		return false;
	state = refresh_state_read(table);
	return !state->stored || state->restored_by != 0;
}

PG_FUNCTION_INFO_V1(distbucket_guard);

/*
 * Refuses any write but that of a refresh. This is the statement trigger on a
 * materialized table and on each of its child relations.
 */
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

	table = catalog_root(RelationGetRelid(trigger->tg_relation));

	/*
	 * TRUNCATE fires the triggers of all child relations, which DISABLE TRIGGER on the
	 * table leaves on.
	 */
	if (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event) && write_protection_is_disabled(table))
		return PointerGetDatum(NULL);
	if (definition_read_materialization(table) != NULL && !is_being_restored(table))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot change materialized table \"%s\"", get_rel_name(table)),
				errdetail("Only refresh writes to it."),
				errhint("Change the tables that its query reads."));
	return PointerGetDatum(NULL);
}
