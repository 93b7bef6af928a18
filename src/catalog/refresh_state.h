/*
 * refresh_state.h
 *	  How the refreshes of materialized tables have gone.
 */
#ifndef DISTBUCKET_REFRESH_STATE_H
#define DISTBUCKET_REFRESH_STATE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

#include "definition.h"

/* What refreshes of a CONTINUOUS table have taken, in microseconds, or 0. See fallback_cost.c. */
typedef struct RefreshCosts
{
	double per_row;	   /* a full one, for each row of the sources */
	double per_change; /* an incremental one, for each logged change */
} RefreshCosts;

/* Sums over all runs that have entered the history. */
typedef struct RefreshTotals
{
	int64 refreshes; /* that succeeded */
	int64 failures;
	int64 duration; /* of both, in microseconds */
} RefreshTotals;

typedef struct RefreshState
{
	Oid table;
	TimestampTz data_timestamp; /* all that was committed by then is in the table */
	TimestampTz refreshed_at;	/* the same, leaving out upstream tables that cannot be refreshed */
	TimestampTz attempted_at;	/* when the latest attempt ended */
	int64 expected_duration;	/* microseconds */
	int32 failures;				/* in a row */
	char *last_error;
	int error_code;			 /* its SQLSTATE, or 0 if that is not known */
	TimestampTz last_tick;	 /* under a date formatter: earlier times are history; see ticks.c */
	bool needs_full_refresh; /* the contents may be anything */
	bool unguarded;			 /* others may have written to the table: see write_protection.c */
	bool has_empty_partitions;
	Oid newest_partition; /* that a refresh made; it may be gone */
	int32 restored_by;	  /* the backend that restored it, until the first refresh */
	int64 runs;			  /* numbers the history */
	uint64 signature;	  /* of the circuit that computed a CONTINUOUS table, or 0 */
	char *obstacle;		  /* why a CONTINUOUS table is refreshed in full for now, or NULL */
	RefreshCosts costs;
	RefreshTotals totals;
	uint64 fingerprint; /* of what a FULL table was computed from, or 0: see fingerprint.c */
	TimestampTz clock;	/* what now() gave a CONTINUOUS table in its latest refresh, or NEVER */

	bool stored;		   /* false if the table has no row yet */
	TransactionId version; /* of that row */
	bool idle;			   /* has been seen to need no refresh since the row was written */
	bool quiet;			   /* is idle, and a commit that changes this will wake a worker */
} RefreshState;

typedef struct RefreshRun
{
	TimestampTz started_at;
	int64 duration;
	const char *kind;
	const char *reason; /* why it ran the whole query, or not at all; or NULL */
	int64 rows_read;	/* negative if that is not known */
	int64 rows_inserted;
	int64 rows_deleted;
	const char *error;
	int error_code;
} RefreshRun;

extern RefreshState *refresh_state_read(Oid table);
extern RefreshState *refresh_state_read_as_of(Oid table, Snapshot snapshot);
extern Oid refresh_state_newest_partition(Oid table, Snapshot snapshot);
extern bool refresh_state_was_overtaken(Oid table);
extern bool refresh_state_is_current_in_transaction(Oid table);
extern void refresh_state_write(const RefreshState *state);
extern void refresh_state_record_run(RefreshState *state, const RefreshRun *run);
extern List *refresh_state_read_runs(Oid table, Snapshot snapshot);
extern void refresh_state_forget(Oid table);
extern void refresh_state_forget_dropped(void);

#endif
