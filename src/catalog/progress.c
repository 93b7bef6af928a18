/*
 * progress.c
 *	  One slot per backend for the redistribution or refresh that it is running.
 *
 * Only its backend writes a slot. The spinlock covers all but the row count.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/spin.h"
#include "utils/builtins.h"

#include "catalog/pg_catalog_access.h"
#include "catalog/progress.h"
#include "compat.h"
#include "util/shared.h"

typedef struct Report
{
	int pid; /* 0 if nothing runs */
	Oid database;
	Oid table;
	char phase[32];
	int64 rows_total;
} Report;

typedef struct ProgressSlot
{
	slock_t lock;
	Report report;
	pg_atomic_uint64 rows_done;
} ProgressSlot;

static ProgressSlot *slots;
static ProgressSlot *running; /* this backend's slot, while in use */
static SubTransactionId running_in;

static Size
memory_size(void)
{
	return mul_size(MaxBackends, sizeof(ProgressSlot));
}

static void
initialize_memory(void *memory)
{
	slots = memory;
	for (int i = 0; i < MaxBackends; i++)
	{
		SpinLockInit(&slots[i].lock);
		pg_atomic_init_u64(&slots[i].rows_done, 0);
	}
}

static void
end_with_transaction(XactEvent event, void *argument)
{
	if (event == XACT_EVENT_ABORT)
		progress_end();
}

static void
end_with_subtransaction(SubXactEvent event, SubTransactionId ended, SubTransactionId parent,
						void *argument)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && ended <= running_in)
		progress_end();
}

void
progress_request_memory(void)
{
	static SharedArea area = {"distbucket progress", memory_size, initialize_memory, NULL};

	shared_request(&area);
}

static void
publish(const Report *report)
{
	SpinLockAcquire(&running->lock);
	running->report = *report;
	pg_atomic_write_u64(&running->rows_done, 0);
	SpinLockRelease(&running->lock);
}

void
progress_phase(Oid table, const char *phase, int64 rows_total)
{
	static bool callbacks_registered;
	Report report = {MyProcPid, MyDatabaseId, table, "", rows_total};

	if (slots == NULL)
		return;
	if (!callbacks_registered)
	{
		RegisterXactCallback(end_with_transaction, NULL);
		RegisterSubXactCallback(end_with_subtransaction, NULL);
		callbacks_registered = true;
	}
	strlcpy(report.phase, phase, sizeof(report.phase));
	running = &slots[compat_backend_number()];
	running_in = GetCurrentSubTransactionId();
	publish(&report);
}

void
progress_add_rows(int64 rows)
{
	if (running != NULL)
		pg_atomic_write_u64(&running->rows_done, pg_atomic_read_u64(&running->rows_done) + rows);
}

void
progress_end(void)
{
	if (running != NULL)
		publish(&(Report){0});
	running = NULL;
}

PG_FUNCTION_INFO_V1(distbucket_list_progress);

Datum
distbucket_list_progress(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; slots != NULL && i < MaxBackends; i++)
	{
		Report report;
		int64 rows_done;

		SpinLockAcquire(&slots[i].lock);
		report = slots[i].report;
		rows_done = (int64) pg_atomic_read_u64(&slots[i].rows_done);
		SpinLockRelease(&slots[i].lock);

		if (report.pid != 0 && report.database == MyDatabaseId &&
			catalog_is_monitored(report.table))
		{
			Datum values[] = {Int32GetDatum(report.pid), ObjectIdGetDatum(report.table),
							  CStringGetTextDatum(report.phase), Int64GetDatum(rows_done),
							  Int64GetDatum(report.rows_total)};
			bool nulls[] = {false, false, false, false, report.rows_total == PROGRESS_UNKNOWN};

			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		}
	}
	return (Datum) 0;
}
