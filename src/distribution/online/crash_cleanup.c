/*
 * crash_cleanup.c
 *	  Keep account of what an online change leaves behind if it is cut short.
 *
 * That is its subscription to the table's log and, after a crash, the files of the
 * transient table, which PostgreSQL would never remove. The journal is a relation that
 * lists those files, in rows that are frozen so as to outlive an abort. It is also the
 * log's reader. Its position is never valid, so that the log is trimmed whenever no
 * change is running.
 *
 * A change holds a ShareUpdateExclusiveLock on its table, so whoever else gets
 * that lock and finds a journal may clean up.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogutils.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "capture/trigger_check.h"
#include "capture/trigger_setup.h"
#include "catalog/internal_relation.h"
#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "distribution/online/crash_cleanup.h"
#include "distribution/online/locks.h"
#include "util/scope.h"
#include "util/worker_slots.h"

enum
{
	JOURNAL_TABLESPACE,
	JOURNAL_FILE,
	JOURNAL_COLUMNS
};

static Oid
find_journal(Oid table)
{
	return internal_relation_find((InternalRelationName){INTERNAL_JOURNAL, table, 0});
}

/* Returns a log position for the table's journal, which asks for TIDs only. */
static Position *
position_of(Oid table)
{
	Position *position = palloc0(sizeof(Position));

	position->table = find_journal(table);
	position->source = table;
	position->tids = true;
	return position;
}

/* Has a file that belongs to no relation unlinked at commit, on standbys too. */
static void
remove_file(Oid tablespace, Oid file)
{
	Relation fake = CreateFakeRelcacheEntry((RelFileLocator){tablespace, MyDatabaseId, file});

	fake->rd_smgr = NULL; /* it holds no pin to release */
	RelationDropStorage(fake);
	FreeFakeRelcacheEntry(fake);
}

/* Empties the journal, and removes the files in it that no relation has. */
static void
remove_noted_files(Oid table)
{
	Relation journal = table_open(find_journal(table), RowExclusiveLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(journal, snapshot, 0, NULL);
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Datum values[JOURNAL_COLUMNS];
		bool nulls[JOURNAL_COLUMNS];
		Oid tablespace;
		Oid file;

		heap_deform_tuple(tuple, RelationGetDescr(journal), values, nulls);
		tablespace = DatumGetObjectId(values[JOURNAL_TABLESPACE]);
		file = DatumGetObjectId(values[JOURNAL_FILE]);

		/* An abort without a crash has removed the file, and left its number free. */
		if (!OidIsValid(RelidByRelfilenumber(tablespace, file)))
			remove_file(OidIsValid(tablespace) ? tablespace : MyDatabaseTableSpace, file);
		simple_heap_delete(journal, &tuple->t_self);
	}
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(journal, NoLock);
	CommandCounterIncrement();
}

/*
 * Creates the journal, and has the table's writers log the TIDs that they change. The
 * caller has locked them out, and then commits.
 */
void
crash_cleanup_open(Oid table)
{
	TupleDesc type = CreateTemplateTupleDesc(JOURNAL_COLUMNS);

	Assert(CheckRelationOidLockedByMe(table, ShareRowExclusiveLock, true));
	TupleDescInitEntry(type, JOURNAL_TABLESPACE + 1, "tablespace", OIDOID, -1, 0);
	TupleDescInitEntry(type, JOURNAL_FILE + 1, "file", OIDOID, -1, 0);

	trigger_setup_complete(table, NULL, true);
	if (OidIsValid(find_journal(table)))
		remove_noted_files(table);
	else
		internal_relation_create((InternalRelationName){INTERNAL_JOURNAL, table, 0}, type,
								 BOOTSTRAP_SUPERUSERID, log_find(table));
	position_write(position_of(table));
	slots_wake_at_commit();
}

/*
 * Ensures that from now on the table's log misses nothing and is not trimmed. The caller
 * has locked the table and its descendants.
 */
void
crash_cleanup_hold_log(Oid table)
{
	Assert(CheckRelationOidLockedByMe(table, ShareUpdateExclusiveLock, true));
	if (!trigger_check_is_complete(table, NULL, true))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("a part of table \"%s\" was altered as the change of its layout began",
					   get_rel_name(table)),
				errhint("Run the statement again."));
	capture_hold(table);
	LockRelationOid(log_find(table), ShareUpdateExclusiveLock);
}

/* Lists the files of new relations in the journal, durably. Call before they are filled. */
void
crash_cleanup_note_files(Oid table, List *relations)
{
	Relation journal = table_open(find_journal(table), RowExclusiveLock);
	ListCell *cell;

	foreach(cell, relations)
	{
		Form_pg_class form = catalog_class(lfirst_oid(cell));
		Datum values[] = {ObjectIdGetDatum(form->reltablespace),
						  ObjectIdGetDatum(form->relfilenode)};
		bool nulls[JOURNAL_COLUMNS] = {0};

		heap_insert(journal, heap_form_tuple(RelationGetDescr(journal), values, nulls),
					GetCurrentCommandId(true), HEAP_INSERT_FROZEN | HEAP_INSERT_NO_LOGICAL, NULL);
	}
	table_close(journal, NoLock);
	XLogFlush(XactLastRecEnd);
}

/*
 * Drops the journal and unsubscribes from the log, but leaves the listed files as they
 * are. The caller has exclusive locks on the table and its descendants.
 */
void
crash_cleanup_close(Oid table)
{
	Position *position = position_of(table);

	Assert(CheckRelationOidLockedByMe(table, AccessExclusiveLock, false));
	internal_relation_drop(position->table);
	capture_unsubscribe(position);
}

/* A LastCheck, which takes the further locks that crash_cleanup_close() needs. */
static bool
prepare_to_close(void *table)
{
	capture_prepare_to_leave(*(Oid *) table);
	return true;
}

/* Removes the listed files, and also the journal if the locks can be had at once. */
static void
clean_up(void *argument)
{
	Oid table = *(Oid *) argument;

	remove_noted_files(table);
	if (locks_try(lock_set_create(),
				  lappend_oid(find_all_inheritors(table, NoLock, NULL), log_find(table)),
				  AccessExclusiveLock, prepare_to_close, &table))
		crash_cleanup_close(table);
}

/*
 * Removes what an interrupted change of the table has left behind. Does nothing while a
 * change is running. What cannot be done now is left to a worker.
 */
void
crash_cleanup_clean_up(Oid table)
{
	ErrorData *error;

	if (!OidIsValid(find_journal(table)) ||
		!ConditionalLockRelationOid(table, ShareUpdateExclusiveLock) ||
		!OidIsValid(find_journal(table)))
		return;
	error = scope_try(clean_up, &table);
	if (error != NULL)
		ereport(error->sqlerrcode == ERRCODE_QUERY_CANCELED ? ERROR : LOG,
				errcode(error->sqlerrcode),
				errmsg("could not clean up after a change of table \"%s\": %s", get_rel_name(table),
					   error->message));
}
