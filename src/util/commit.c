/*
 * commit.c
 *	  Put work off until the transaction commits, and keep lists until it ends.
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
#include "util/scope.h"

typedef struct DeferredAction
{
	CommitAction action;
	Oid table;
} DeferredAction;

static List *before;
static List *after;

static void
forget_list(void *list)
{
	*(List **) list = NIL;
}

/* Appends a copy of the item to a static list, which is emptied when the transaction ends. */
void
commit_keep(List **list, const void *item, size_t size)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (*list == NIL)
	{
		MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));

		*callback = (MemoryContextCallback){forget_list, list, NULL};
		MemoryContextRegisterResetCallback(TopTransactionContext, callback);
	}
	*list = lappend(*list, memcpy(palloc(size), item, size));
	MemoryContextSwitchTo(caller);
}

static void
run_all(List **queue)
{
	/* An action may add to the queue. */
	for (int i = 0; i < list_length(*queue); i++)
	{
		const DeferredAction *deferred = list_nth(*queue, i);

		deferred->action(deferred->table);
	}
}

static void
run_before(void *unused)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	run_all(&before);
	PopActiveSnapshot();
}

/*
 * Runs the actions of commit_before() now. Actions roll back subtransactions.
 * PostgreSQL asserts that none is rolled back right inside a COMMIT, so theirs are
 * nested in this one.
 */
void
commit_run_before(void)
{
	ErrorData *error = before != NIL ? scope_try(run_before, NULL) : NULL;

	before = NIL;
	if (error != NULL)
		ReThrowError(error);
}

static void
at_transaction_event(XactEvent event, void *argument)
{
	if (event == XACT_EVENT_PRE_COMMIT)
		commit_run_before();
	if (event == XACT_EVENT_COMMIT)
		run_all(&after);
}

static void
defer(List **queue, CommitAction action, Oid table)
{
	static bool callback_registered;
	ListCell *cell;

	foreach(cell, *queue)
	{
		const DeferredAction *deferred = lfirst(cell);

		if (deferred->action == action && deferred->table == table)
			return;
	}
	if (!callback_registered)
		RegisterXactCallback(at_transaction_event, NULL);
	callback_registered = true;
	commit_keep(queue, &(DeferredAction){action, table}, sizeof(DeferredAction));
}

/* Has the action run just before commit: inside the transaction, after its deferred triggers. */
void
commit_before(CommitAction action, Oid table)
{
	defer(&before, action, table);
}

/* Has the action run once others can see the commit. The action must not fail. */
void
commit_after(CommitAction action, Oid table)
{
	defer(&after, action, table);
}
