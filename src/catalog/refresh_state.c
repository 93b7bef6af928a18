/*
 * refresh_state.c
 *	  Read and write distbucket.refresh_state and distbucket.refresh_runs.
 *
 * These hold only what can be lost: a table without a row is refreshed in
 * full. Whoever writes a table's rows holds its refresh lock, or a stronger
 * lock on the table. Reads see the latest commit at any isolation level,
 * and take the timestamps of an idle table from idle.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/idle_timestamps.h"
#include "catalog/refresh_state.h"
#include "catalog/state_access.h"
#include "util/commit.h"

#define RUNS_KEPT 100 /* per table */
#define MAX_MESSAGE_BYTES 1000

#define STATE "refresh_state"
#define RUNS "refresh_runs"

/* The columns of refresh_state, in order. */
enum
{
	STATE_TABLE,
	STATE_DATA_TIMESTAMP,
	STATE_REFRESHED_AT,
	STATE_ATTEMPTED_AT,
	STATE_EXPECTED_DURATION,
	STATE_FAILURES,
	STATE_LAST_ERROR,
	STATE_LAST_TICK,
	STATE_NEEDS_FULL_REFRESH,
	STATE_UNGUARDED,
	STATE_HAS_EMPTY_PARTITIONS,
	STATE_NEWEST_PARTITION,
	STATE_RESTORED_BY,
	STATE_RUNS,
	STATE_SIGNATURE,
	STATE_OBSTACLE,
	STATE_ERROR_CODE,
	STATE_COST_PER_ROW,
	STATE_COST_PER_CHANGE,
	STATE_FINGERPRINT,
	STATE_CLOCK,
	STATE_TOTAL_REFRESHES,
	STATE_TOTAL_FAILURES,
	STATE_TOTAL_DURATION,
	STATE_COLUMNS
};

/* The columns of refresh_runs. */
enum
{
	RUN_TABLE,
	RUN_NUMBER,
	RUN_STARTED_AT,
	RUN_DURATION,
	RUN_KIND,
	RUN_ROWS_INSERTED,
	RUN_ROWS_DELETED,
	RUN_ERROR,
	RUN_ERROR_CODE,
	RUN_REASON,
	RUN_ROWS_READ,
	RUN_COLUMNS
};

static List *overtaken; /* of pointers to OIDs, until the transaction ends */

static StateScan
open_run(Oid table, int64 run)
{
	ScanKeyData number;

	ScanKeyInit(&number, 2, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(run));
	return state_scan_open(RUNS, RowExclusiveLock, NULL, table, &number);
}

static Datum
message_datum(const char *message)
{
	if (message == NULL)
		return (Datum) 0;
	return PointerGetDatum(cstring_to_text_with_len(
		message, pg_mbcliplen(message, (int) strlen(message), MAX_MESSAGE_BYTES)));
}

static RefreshState *
read_row(Oid table, Snapshot snapshot)
{
	StateScan rows = state_scan_open(STATE, AccessShareLock, snapshot, table, NULL);
	HeapTuple tuple = state_scan_next(&rows);
	RefreshState *state = palloc0(sizeof(RefreshState));
	Datum values[STATE_COLUMNS];
	bool nulls[STATE_COLUMNS];

	state->table = table;
	state->data_timestamp = state->refreshed_at = state->attempted_at = state->last_tick = NEVER;
	state->clock = NEVER;
	state->needs_full_refresh = true;
	if (tuple != NULL)
	{
		state_scan_read(&rows, tuple, STATE_COLUMNS, values, nulls);
		state->stored = true;
		state->version = HeapTupleHeaderGetRawXmin(tuple->t_data);
		state->data_timestamp = DatumGetTimestampTz(values[STATE_DATA_TIMESTAMP]);
		state->refreshed_at = DatumGetTimestampTz(values[STATE_REFRESHED_AT]);
		state->attempted_at = DatumGetTimestampTz(values[STATE_ATTEMPTED_AT]);
		state->expected_duration = DatumGetInt64(values[STATE_EXPECTED_DURATION]);
		state->failures = DatumGetInt32(values[STATE_FAILURES]);
		if (!nulls[STATE_LAST_ERROR])
			state->last_error = TextDatumGetCString(values[STATE_LAST_ERROR]);
		if (!nulls[STATE_ERROR_CODE])
			state->error_code = DatumGetInt32(values[STATE_ERROR_CODE]);
		state->last_tick = DatumGetTimestampTz(values[STATE_LAST_TICK]);
		state->needs_full_refresh = DatumGetBool(values[STATE_NEEDS_FULL_REFRESH]);
		state->unguarded = DatumGetBool(values[STATE_UNGUARDED]);
		state->has_empty_partitions = DatumGetBool(values[STATE_HAS_EMPTY_PARTITIONS]);
		state->newest_partition = DatumGetObjectId(values[STATE_NEWEST_PARTITION]);
		state->restored_by = DatumGetInt32(values[STATE_RESTORED_BY]);
		state->runs = DatumGetInt64(values[STATE_RUNS]);
		state->signature = DatumGetUInt64(values[STATE_SIGNATURE]);
		if (!nulls[STATE_OBSTACLE])
			state->obstacle = TextDatumGetCString(values[STATE_OBSTACLE]);
		if (!nulls[STATE_COST_PER_ROW])
			state->costs.per_row = DatumGetFloat8(values[STATE_COST_PER_ROW]);
		if (!nulls[STATE_COST_PER_CHANGE])
			state->costs.per_change = DatumGetFloat8(values[STATE_COST_PER_CHANGE]);
		if (!nulls[STATE_FINGERPRINT])
			state->fingerprint = DatumGetUInt64(values[STATE_FINGERPRINT]);
		if (!nulls[STATE_CLOCK])
			state->clock = DatumGetTimestampTz(values[STATE_CLOCK]);
		if (!nulls[STATE_TOTAL_REFRESHES])
			state->totals = (RefreshTotals){DatumGetInt64(values[STATE_TOTAL_REFRESHES]),
											DatumGetInt64(values[STATE_TOTAL_FAILURES]),
											DatumGetInt64(values[STATE_TOTAL_DURATION])};
	}
	state_scan_close(&rows);
	return state;
}

RefreshState *
refresh_state_read(Oid table)
{
	return refresh_state_read_as_of(table, NULL);
}

/* A NULL snapshot stands for the latest. */
RefreshState *
refresh_state_read_as_of(Oid table, Snapshot snapshot)
{
	RefreshState *state = read_row(table, snapshot);

	idle_recall(state);
	return state;
}

Oid
refresh_state_newest_partition(Oid table, Snapshot snapshot)
{
	StateScan rows = state_scan_open(STATE, AccessShareLock, snapshot, table, NULL);
	HeapTuple tuple = state_scan_next(&rows);
	Oid newest = InvalidOid;
	bool isnull;

	if (tuple != NULL)
		newest =
			DatumGetObjectId(heap_getattr(tuple, STATE_NEWEST_PARTITION + 1, rows.type, &isnull));
	state_scan_close(&rows);
	return newest;
}

/* Has this transaction written the table's state over one that its snapshot does not see? */
bool
refresh_state_was_overtaken(Oid table)
{
	ListCell *cell;

	foreach(cell, overtaken)
	{
		if (*(Oid *) lfirst(cell) == table)
			return true;
	}
	return false;
}

/* Does the transaction's snapshot see the table's latest refresh? */
bool
refresh_state_is_current_in_transaction(Oid table)
{
	return !refresh_state_was_overtaken(table) &&
		   read_row(table, GetTransactionSnapshot())->version == read_row(table, NULL)->version;
}

void
refresh_state_write(const RefreshState *state)
{
	StateScan rows = state_scan_open(STATE, RowExclusiveLock, NULL, state->table, NULL);
	Datum values[STATE_COLUMNS] = {
		[STATE_TABLE] = ObjectIdGetDatum(state->table),
		[STATE_DATA_TIMESTAMP] = TimestampTzGetDatum(state->data_timestamp),
		[STATE_REFRESHED_AT] = TimestampTzGetDatum(state->refreshed_at),
		[STATE_ATTEMPTED_AT] = TimestampTzGetDatum(state->attempted_at),
		[STATE_EXPECTED_DURATION] = Int64GetDatum(state->expected_duration),
		[STATE_FAILURES] = Int32GetDatum(state->failures),
		[STATE_LAST_ERROR] = message_datum(state->last_error),
		[STATE_LAST_TICK] = TimestampTzGetDatum(state->last_tick),
		[STATE_NEEDS_FULL_REFRESH] = BoolGetDatum(state->needs_full_refresh),
		[STATE_UNGUARDED] = BoolGetDatum(state->unguarded),
		[STATE_HAS_EMPTY_PARTITIONS] = BoolGetDatum(state->has_empty_partitions),
		[STATE_NEWEST_PARTITION] = ObjectIdGetDatum(state->newest_partition),
		[STATE_RESTORED_BY] = Int32GetDatum(state->restored_by),
		[STATE_RUNS] = Int64GetDatum(state->runs),
		[STATE_SIGNATURE] = UInt64GetDatum(state->signature),
		[STATE_OBSTACLE] = message_datum(state->obstacle),
		[STATE_ERROR_CODE] = Int32GetDatum(state->error_code),
		[STATE_COST_PER_ROW] = Float8GetDatum(state->costs.per_row),
		[STATE_COST_PER_CHANGE] = Float8GetDatum(state->costs.per_change),
		[STATE_FINGERPRINT] = UInt64GetDatum(state->fingerprint),
		[STATE_CLOCK] = TimestampTzGetDatum(state->clock),
		[STATE_TOTAL_REFRESHES] = Int64GetDatum(state->totals.refreshes),
		[STATE_TOTAL_FAILURES] = Int64GetDatum(state->totals.failures),
		[STATE_TOTAL_DURATION] = Int64GetDatum(state->totals.duration),
	};
	bool nulls[STATE_COLUMNS] = {
		[STATE_LAST_ERROR] = state->last_error == NULL, [STATE_OBSTACLE] = state->obstacle == NULL};

	/* The snapshot will see this version of the row, and with it the times of others' refreshes. */
	if (IsolationUsesXactSnapshot() && !refresh_state_is_current_in_transaction(state->table))
		commit_keep(&overtaken, &state->table, sizeof(Oid));
	state_scan_put(&rows, values, nulls);
	state_scan_close(&rows);
}

static void
delete_and_close(StateScan rows)
{
	state_scan_delete(&rows);
	state_scan_close(&rows);
}

/* Adds to the history, in place of its oldest entry. The caller then writes the state. */
void
refresh_state_record_run(RefreshState *state, const RefreshRun *run)
{
	StateScan rows = open_run(state->table, ++state->runs);
	Interval duration = {.time = run->duration};
	Datum values[RUN_COLUMNS] = {
		[RUN_TABLE] = ObjectIdGetDatum(state->table),
		[RUN_NUMBER] = Int64GetDatum(state->runs),
		[RUN_STARTED_AT] = TimestampTzGetDatum(run->started_at),
		[RUN_DURATION] = IntervalPGetDatum(&duration),
		[RUN_KIND] = CStringGetTextDatum(run->kind),
		[RUN_ROWS_INSERTED] = Int64GetDatum(run->rows_inserted),
		[RUN_ROWS_DELETED] = Int64GetDatum(run->rows_deleted),
		[RUN_ERROR] = message_datum(run->error),
		[RUN_ERROR_CODE] = Int32GetDatum(run->error_code),
		[RUN_REASON] = message_datum(run->reason),
		[RUN_ROWS_READ] = Int64GetDatum(run->rows_read),
	};
	bool nulls[RUN_COLUMNS] = {[RUN_ERROR] = run->error == NULL,
							   [RUN_REASON] = run->reason == NULL,
							   [RUN_ROWS_READ] = run->rows_read < 0};

	state_scan_put(&rows, values, nulls);
	state_scan_close(&rows);
	if (run->error == NULL)
		state->totals.refreshes++;
	else
		state->totals.failures++;
	state->totals.duration += run->duration;
	if (state->runs > RUNS_KEPT)
		delete_and_close(open_run(state->table, state->runs - RUNS_KEPT));
}

/* Lists the RefreshRuns of a table, oldest first. */
List *
refresh_state_read_runs(Oid table, Snapshot snapshot)
{
	StateScan rows = state_scan_open(RUNS, AccessShareLock, snapshot, table, NULL);
	List *runs = NIL;
	HeapTuple tuple;

	while ((tuple = state_scan_next(&rows)) != NULL)
	{
		RefreshRun *run = palloc0(sizeof(RefreshRun));
		Datum values[RUN_COLUMNS];
		bool nulls[RUN_COLUMNS];

		state_scan_read(&rows, tuple, RUN_COLUMNS, values, nulls);
		run->started_at = DatumGetTimestampTz(values[RUN_STARTED_AT]);
		run->duration = DatumGetIntervalP(values[RUN_DURATION])->time;
		run->kind = TextDatumGetCString(values[RUN_KIND]);
		run->rows_inserted = DatumGetInt64(values[RUN_ROWS_INSERTED]);
		run->rows_deleted = DatumGetInt64(values[RUN_ROWS_DELETED]);
		if (!nulls[RUN_ERROR])
			run->error = TextDatumGetCString(values[RUN_ERROR]);
		if (!nulls[RUN_ERROR_CODE])
			run->error_code = DatumGetInt32(values[RUN_ERROR_CODE]);
		if (!nulls[RUN_REASON])
			run->reason = TextDatumGetCString(values[RUN_REASON]);
		run->rows_read = nulls[RUN_ROWS_READ] ? -1 : DatumGetInt64(values[RUN_ROWS_READ]);
		runs = lappend(runs, run);
	}
	state_scan_close(&rows);
	return runs;
}

void
refresh_state_forget(Oid table)
{
	delete_and_close(state_scan_open(STATE, RowExclusiveLock, NULL, table, NULL));
	delete_and_close(state_scan_open(RUNS, RowExclusiveLock, NULL, table, NULL));
}

/* For tables that a session without our library dropped. */
void
refresh_state_forget_dropped(void)
{
	StateScan rows = state_scan_open(STATE, AccessShareLock, NULL, InvalidOid, NULL);
	List *dropped = NIL;
	HeapTuple tuple;
	ListCell *cell;

	/* Catalogs older than the rows would lack a table that was created just now. */
	InvalidateCatalogSnapshot();
	while ((tuple = state_scan_next(&rows)) != NULL)
	{
		bool isnull;
		Datum table = heap_getattr(tuple, 1, rows.type, &isnull);

		if (!SearchSysCacheExists1(RELOID, table))
			dropped = lappend_oid(dropped, DatumGetObjectId(table));
	}
	state_scan_close(&rows);
	foreach(cell, dropped)
		refresh_state_forget(lfirst_oid(cell));
}
