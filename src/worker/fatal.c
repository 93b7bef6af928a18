/*
 * fatal.c
 *	  Hand a FATAL error in a refresh on to the database's next worker, which
 *	  records it as a failure.
 *
 * The dying worker is in no shape to run a transaction. Nor can it tell that
 * the server is shutting down, which is no failure; but then its note is lost.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "util/shared.h"
#include "util/worker_slots.h"
#include "worker/fatal.h"

typedef struct Notes
{
	slock_t lock;
	FatalNote notes[MAX_WORKER_SLOTS]; /* unused ones are zeroed */
} Notes;

static Notes *shared;
static const RefreshRequest *watched;
static FatalNote draft;
static emit_log_hook_type previous_log_hook;

static Size
memory_size(void)
{
	return sizeof(Notes);
}

static void
initialize_memory(void *memory)
{
	shared = memory;
	SpinLockInit(&shared->lock);
}

void
fatal_request_memory(void)
{
	static SharedArea area = {"distbucket fatal errors", memory_size, initialize_memory, NULL};

	shared_request(&area);
}

static void
catch_message(ErrorData *error)
{
	if (error->elevel == FATAL && error->message != NULL)
	{
		int length =
			pg_mbcliplen(error->message, (int) strlen(error->message), sizeof(draft.message) - 1);

		draft.sqlerrcode = error->sqlerrcode;
		strlcpy(draft.message, error->message, length + 1);
	}
	if (previous_log_hook != NULL)
		previous_log_hook(error);
}

/* Call as a refresh begins, and with NULL when it has ended. */
void
fatal_watch(const RefreshRequest *request)
{
	static bool hook_installed;

	if (!hook_installed)
	{
		previous_log_hook = emit_log_hook;
		emit_log_hook = catch_message;
		hook_installed = true;
	}
	watched = request;
	draft = (FatalNote){MyDatabaseId, InvalidOid, GetCurrentTimestamp(), ERRCODE_INTERNAL_ERROR,
						"the worker exited"};
}

/* Call at exit, once the locks are released. Returns false if no refresh was running. */
bool
fatal_leave_note(void)
{
	FatalNote *oldest = shared->notes;

	if (watched == NULL)
		return false;
	draft.table = watched->working_on;
	SpinLockAcquire(&shared->lock);
	for (FatalNote *note = shared->notes; note < shared->notes + MAX_WORKER_SLOTS; note++)
	{
		if (note->started_at < oldest->started_at)
			oldest = note;
	}
	*oldest = draft;
	SpinLockRelease(&shared->lock);
	return true;
}

/* Returns false if there is none about this database. */
bool
fatal_take_note(FatalNote *note)
{
	bool found = false;

	SpinLockAcquire(&shared->lock);
	for (int i = 0; i < MAX_WORKER_SLOTS && !found; i++)
	{
		found = shared->notes[i].database == MyDatabaseId;
		if (found)
		{
			*note = shared->notes[i];
			shared->notes[i] = (FatalNote){0};
		}
	}
	SpinLockRelease(&shared->lock);
	return found;
}
