/*
 * commit.c
 *	  Put work off until the transaction commits.
 *
 * An action runs once per table, however often it was asked for. It still runs
 * if the subtransaction that asked was rolled back, or the table is gone, so
 * it must check. A prepared transaction runs none.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "util/commit.h"

typedef struct Deferred
{
	CommitAction action;
	Oid table;
} Deferred;

static List *before;
static List *after;

static void
run_all(List **queue)
{
	/* An action may add to the queue. */
	for (int i = 0; i < list_length(*queue); i++)
	{
		const Deferred *deferred = list_nth(*queue, i);

		deferred->action(deferred->table);
	}
}

static void
at_transaction_event(XactEvent event, void *argument)
{
	if (event == XACT_EVENT_PRE_COMMIT && before != NIL)
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		run_all(&before);
		PopActiveSnapshot();
	}
	if (event == XACT_EVENT_COMMIT)
		run_all(&after);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		before = after = NIL;
}

static void
defer(List **queue, CommitAction action, Oid table)
{
	static bool callback_registered;
	MemoryContext caller;
	Deferred *deferred;
	ListCell *cell;

	foreach(cell, *queue)
	{
		deferred = lfirst(cell);
		if (deferred->action == action && deferred->table == table)
			return;
	}
	if (!callback_registered)
		RegisterXactCallback(at_transaction_event, NULL);
	callback_registered = true;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	deferred = palloc(sizeof(Deferred));
	*deferred = (Deferred){action, table};
	*queue = lappend(*queue, deferred);
	MemoryContextSwitchTo(caller);
}

/* The action runs inside the transaction, after its deferred triggers. */
void
commit_before(CommitAction action, Oid table)
{
	defer(&before, action, table);
}

/* The action runs once others can see the commit, and must not fail. */
void
commit_after(CommitAction action, Oid table)
{
	defer(&after, action, table);
}
