/*
 * log_buffer.c
 *	  Collect a transaction's changes into batches, each of which becomes one entry.
 *
 * A batch belongs to one log and one subtransaction. It is written when it is full, or just
 * before that subtransaction commits or prepares, and only ever while that subtransaction is the
 * current one. So the entry commits or aborts with the changes. Until then a reader in this
 * transaction gets the batch from log_buffer_entries().
 *
 * Most writers thus lock the log only while they commit, which lets VACUUM truncate it.
 *
 * Nothing is kept back unless the pre-commit callback is sure to come. It is not once it has run,
 * nor in the transaction that loads the library: another module's pre-commit callback may be
 * what is writing.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/log_buffer.h"
#include "compat.h"

/* A batch of this size, with its entry's header and other columns, is not toasted. */
#define BATCH_BYTES ((int) TOAST_TUPLE_THRESHOLD - 64)

typedef struct Batch
{
	Oid log;
	int level; /* the nesting level of its subtransaction */
	CommandId first_command;
	LogEntry entry;
	StringInfoData data; /* what entry.batch points to */
} Batch;

/* In TopTransactionContext, and in ascending order of level. None is empty. */
static List *batches;

static bool commit_is_ahead;

static void
free_batch(Batch *batch)
{
	pfree(batch->data.data);
	pfree(batch);
}

/* Writes a batch of the current subtransaction to its log, and forgets it. */
static void
write_batch(Batch *batch)
{
	/* PostgreSQL wants a snapshot for any write to a table that has a TOAST table. */
	bool needs_snapshot = !ActiveSnapshotSet();

	Assert(batch->level == GetCurrentTransactionNestLevel());
	if (needs_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	log_append_batch(batch->log, &batch->entry, batch->first_command);
	if (needs_snapshot)
		PopActiveSnapshot();
	batches = list_delete_ptr(batches, batch);
	free_batch(batch);
}

/* Returns the current subtransaction's batch for the log, or NULL. */
static Batch *
find_batch(Oid log)
{
	int level = GetCurrentTransactionNestLevel();

	for (int i = list_length(batches) - 1; i >= 0; i--)
	{
		Batch *batch = list_nth(batches, i);

		if (batch->level < level)
			break;
		if (batch->log == log)
			return batch;
	}
	return NULL;
}

/* Begins a batch of the current subtransaction, for the caller to add a change to. */
static Batch *
begin_batch(Oid log, CommandId command)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Batch *batch = palloc(sizeof(Batch));

	*batch = (Batch){.log = log,
					 .level = GetCurrentTransactionNestLevel(),
					 .first_command = command,
					 .entry = {.kind = LOG_ENTRY_BATCH, .xid = GetTopFullTransactionId()}};
	initStringInfo(&batch->data);
	appendStringInfoSpaces(&batch->data, VARHDRSZ);
	batches = lappend(batches, batch);
	MemoryContextSwitchTo(caller);
	return batch;
}

/* Logs a change of the current command. */
void
log_buffer_add(Oid log, RowImage old_row, RowImage new_row)
{
	LogChange change = {GetCurrentCommandId(true), old_row, new_row};
	Batch *batch = find_batch(log);

	if (batch != NULL && batch->data.len + log_packed_size(&change) > BATCH_BYTES)
	{
		write_batch(batch);
		batch = NULL;
	}
	if (batch == NULL)
		batch = begin_batch(log, change.command);

	log_pack_change(&batch->data, &change);
	SET_VARSIZE(batch->data.data, batch->data.len);
	batch->entry.batch = (bytea *) batch->data.data;
	batch->entry.command = change.command;
	batch->entry.changes++;
	if (batch->data.len > BATCH_BYTES || !commit_is_ahead)
		write_batch(batch);
}

/* Returns the last batch if it is the current subtransaction's, or else NULL. */
static Batch *
last_own_batch(void)
{
	Batch *batch = batches != NIL ? llast(batches) : NULL;

	return batch != NULL && batch->level >= GetCurrentTransactionNestLevel() ? batch : NULL;
}

/* Writes the current subtransaction's batches. */
void
log_buffer_flush(void)
{
	Batch *batch;

	while ((batch = last_own_batch()) != NULL)
		write_batch(batch);
}

/* Lists the log's unwritten entries. They last until the next change is logged. */
List *
log_buffer_entries(Oid log)
{
	List *entries = NIL;
	ListCell *cell;

	foreach(cell, batches)
	{
		Batch *batch = lfirst(cell);

		if (batch->log == log)
			entries = lappend(entries, &batch->entry);
	}
	return entries;
}

static void
at_transaction_event(XactEvent event, void *argument)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		commit_is_ahead = false;
		log_buffer_flush();
		return;
	}
	Assert(batches == NIL || event == XACT_EVENT_ABORT);
	batches = NIL;
	commit_is_ahead = true;
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
						void *argument)
{
	Batch *batch;
	ListCell *cell;

	switch (event)
	{
		case SUBXACT_EVENT_START_SUB:
			break;
		case SUBXACT_EVENT_PRE_COMMIT_SUB:
			log_buffer_flush();
			break;
		case SUBXACT_EVENT_COMMIT_SUB:
			/* What other modules' callbacks have changed since ours goes to the parent. */
			foreach(cell, batches)
			{
				batch = lfirst(cell);
				batch->level = Min(batch->level, GetCurrentTransactionNestLevel() - 1);
			}
			break;
		case SUBXACT_EVENT_ABORT_SUB:
			while ((batch = last_own_batch()) != NULL)
			{
				batches = list_delete_last(batches);
				free_batch(batch);
			}
			break;
	}
}

/* Registers the callbacks. Call when the library is loaded. */
void
log_buffer_install(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
	commit_is_ahead = !IsTransactionOrTransactionBlock();
}
