/*
 * read_only_backends.c
 *	  Publish which backends are in a read-only transaction, so that no tick waits for them.
 *
 * PostgreSQL keeps that to each backend. A transaction can be made read-write until its
 * first query, so it counts only from then. Each backend writes only its own entry.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/guc_tables.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "mattable/schedule/read_only_backends.h"
#include "util/shared.h"

/* By the number of the backend's PGPROC: its process id, or 0. NULL unless preloaded. */
static pg_atomic_uint32 *readers;

/* Our own entry, while it is set. */
static pg_atomic_uint32 *published;

static Size
memory_size(void)
{
	return MaxBackends * sizeof(pg_atomic_uint32);
}

static void
initialize_memory(void *memory)
{
	readers = memory;
	for (int i = 0; i < MaxBackends; i++)
		pg_atomic_init_u32(&readers[i], 0);
}

/*
 * Will the transaction be read-only until it ends? What a savepoint or a function has
 * set may end before the transaction does.
 */
static bool
stays_read_only(void)
{
	static const struct config_generic *setting;

	if (setting == NULL)
		setting = compat_find_setting("transaction_read_only");
	return !IsSubTransaction() && (setting->stack == NULL || setting->stack->nest_level == 1);
}

/* Publishes this backend, if a query is starting in a read-only transaction. */
void
read_only_backends_note_query(void)
{
	if (readers != NULL && XactReadOnly && published == NULL && FirstSnapshotSet &&
		stays_read_only() && MyProc - ProcGlobal->allProcs < MaxBackends)
	{
		published = &readers[MyProc - ProcGlobal->allProcs];
		pg_atomic_write_u32(published, MyProcPid);
	}
}

/* Clears this backend's entry as its transaction ends. */
static void
withdraw(XactEvent event, void *argument)
{
	if (published != NULL)
		pg_atomic_write_u32(published, 0);
	published = NULL;
}

/* Requests the shared memory. Call while the library is being preloaded. */
void
read_only_backends_install(void)
{
	static SharedArea area = {"distbucket readers", memory_size, initialize_memory, NULL};

	shared_request(&area);
	RegisterXactCallback(withdraw, NULL);
}

/* Is the process in a transaction that can no longer write? */
bool
read_only_backends_include(int pid)
{
	for (int i = 0; readers != NULL && i < MaxBackends; i++)
	{
		if (pg_atomic_read_u32(&readers[i]) == (uint32) pid)
			return true;
	}
	return false;
}
