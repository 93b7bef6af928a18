/*
 * refresh.h
 *	  Refreshing materialized tables.
 */
#ifndef DISTBUCKET_REFRESH_H
#define DISTBUCKET_REFRESH_H

#include "distribution/scheme/layout.h"
#include "mattable/refresh/refresh_set.h"

typedef enum RefreshOutcome
{
	OUTCOME_DONE,
	OUTCOME_BUSY /* commit, and try again soon */
} RefreshOutcome;

typedef struct RefreshRequest
{
	Oid table;
	RefreshCause cause;
	const char *condition; /* CAUSE_COMMAND: just the rows that meet it, frozen or not; or NULL */
	void (*announce)(Oid table); /* if set, is called before work on each table */

	bool served_ticks; /* out: some table has come further with its ticks */
	int64 waited;	   /* out: for how many microseconds its tick has been held up */
	Oid working_on;	   /* out: the table that failed */
	const char *working_name;
	bool working_on_own; /* the caller has the rights of its owner */
} RefreshRequest;

extern RefreshOutcome refresh_run(RefreshRequest *request);
extern bool refresh_record_failure(Oid table, TimestampTz started_at, int code, const char *error);

#endif
