/*
 * pending_changes.c
 *	  Tell cheaply that a CONTINUOUS table has nothing to do.
 *
 * DDL can outdate a table without an entry in any log, and ruling that out means
 * compiling its query. So each process remembers the tables that have passed that
 * check, until an invalidation comes that may concern them.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "capture/capture.h"
#include "capture/trigger_check.h"
#include "catalog/catalog_cache.h"
#include "ivm/circuit/circuit.h"
#include "mattable/refresh/incremental.h"
#include "query/query_owner.h"

typedef struct CheckedTable
{
	Oid table;
	bool passed;
	bool reads_clock;
	uint64 since;		   /* the catalog cache's clock before the check */
	MemoryContext context; /* holds the lists */
	List *relations;	   /* DDL on which can matter */
	List *positions;	   /* the table may have gone further since */
	List *logs;
} CheckedTable;

static HTAB *checked_tables;

/* Has the table passed the check, with no invalidation since that may concern it? */
static bool
is_valid(const CheckedTable *checked)
{
	return checked->passed && catalog_cache_objects_unchanged(checked->since) &&
		   catalog_cache_relations_unchanged(checked->relations, checked->since);
}

static CheckedTable *
find_entry(Oid table)
{
	HASHCTL layout = {.keysize = sizeof(Oid), .entrysize = sizeof(CheckedTable)};
	CheckedTable *checked;
	bool found;

	if (checked_tables == NULL)
		checked_tables = hash_create("idle tables", 64, &layout, HASH_ELEM | HASH_BLOBS);
	checked = hash_search(checked_tables, &table, HASH_ENTER, &found);
	if (!found)
		*checked = (CheckedTable){.table = table};
	if (checked->context == NULL)
		checked->context =
			AllocSetContextCreate(TopMemoryContext, "idle table", ALLOCSET_SMALL_SIZES);
	return checked;
}

/* Rereads the positions. Returns false if one of them is of no use. */
static bool
read_positions(CheckedTable *checked)
{
	List *relations = list_copy(checked->relations);
	List *positions = position_list_of_table(checked->table);
	MemoryContext caller;
	bool usable = true;
	ListCell *cell;

	checked->relations = checked->positions = checked->logs = NIL;
	MemoryContextReset(checked->context);
	caller = MemoryContextSwitchTo(checked->context);
	checked->relations = list_copy(relations);
	foreach(cell, positions)
	{
		checked->positions = lappend(checked->positions, position_copy(lfirst(cell)));
		checked->logs = lappend_oid(checked->logs, log_find(((Position *) lfirst(cell))->source));
		usable &= ((Position *) lfirst(cell))->valid && OidIsValid(llast_oid(checked->logs));
	}
	MemoryContextSwitchTo(caller);
	return usable;
}

static bool
logs_are_read(const CheckedTable *checked)
{
	ListCell *position;
	ListCell *log;

	forboth(position, checked->positions, log, checked->logs)
	{
		if (capture_has_changes(lfirst(position), lfirst_oid(log)))
			return false;
	}
	return true;
}

/* Is the query still the one that was computed, and has no row been inserted or deleted unlogged?
 */
static bool
check_definition(CheckedTable *checked)
{
	bool is_locked = ConditionalLockRelationOid(checked->table, AccessShareLock);
	MatTable *table = is_locked ? schedule_read(checked->table) : NULL;
	const Circuit *circuit;
	List *relations;
	Scope scope;
	ListCell *cell;

	if (table == NULL || table->materialization->mode != REFRESH_CONTINUOUS)
		return false;
	scope = query_owner_become(table->table, table->materialization);
	circuit = incremental_compile(table->table, table->materialization);
	scope_leave(scope);
	if (circuit->unsupported_reason != NULL || circuit->signature != table->state->signature)
		return false;

	checked->reads_clock = circuit->reads_clock;
	relations =
		list_concat(list_make2_oid(table->table, table->materialization->view), circuit->relations);
	foreach(cell, checked->positions)
	{
		const Position *position = lfirst(cell);

		relations =
			list_concat(relations, find_all_inheritors(position->source, AccessShareLock, NULL));
		if (position->stamp != trigger_check_checksum(position->source, NULL))
			return false;
	}
	checked->relations = NIL;
	foreach(cell, relations)
	{
		MemoryContext caller = MemoryContextSwitchTo(checked->context);

		checked->relations = lappend_oid(checked->relations, lfirst_oid(cell));
		MemoryContextSwitchTo(caller);
	}
	return true;
}

static bool
is_current(CheckedTable *checked)
{
	uint64 before;

	AcceptInvalidationMessages();
	if (is_valid(checked) && logs_are_read(checked))
		return is_valid(checked);

	before = catalog_cache_clock();
	if (!read_positions(checked) || !logs_are_read(checked))
		return false;
	if (is_valid(checked))
		return true;
	checked->passed = false;
	if (!check_definition(checked))
		return false;
	checked->since = before;
	checked->passed = catalog_cache_relations_unchanged(checked->relations, before);
	return true;
}

/*
 * Does the table reflect all that the active snapshot sees of its sources? If so, *logs gets
 * the OIDs of their logs, and *reads_clock whether time can outdate it too. Writes nothing.
 */
bool
incremental_is_current(Oid table, List **logs, bool *reads_clock)
{
	CheckedTable *checked = find_entry(table);

	if (!is_current(checked))
		return false;
	*logs = list_copy(checked->logs);
	*reads_clock = checked->reads_clock;
	return true;
}

/* Frees what this process remembers of tables that have been dropped. */
void
incremental_forget_dropped(void)
{
	HASH_SEQ_STATUS scan;
	CheckedTable *checked;

	if (checked_tables == NULL)
		return;
	hash_seq_init(&scan, checked_tables);
	while ((checked = hash_seq_search(&scan)) != NULL)
	{
		if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(checked->table)))
			continue;
		if (checked->context != NULL)
			MemoryContextDelete(checked->context);
		hash_search(checked_tables, &checked->table, HASH_REMOVE, NULL);
	}
}
