/*
 * table_list.c
 *	  Keep the definitions of the tables that a worker looks after, from one
 *	  round to the next.
 *
 * They are read again after an invalidation of one of those tables, or of any
 * view or function, as those decide what a table reads. Whoever makes a new
 * table wakes the workers, which then call table_list_forget. No lock is taken.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "capture/position.h"
#include "catalog/definition_io.h"
#include "catalog/definition_trigger.h"
#include "catalog/dependency_graph.h"
#include "catalog/extension.h"
#include "remote/xact/in_doubt.h"
#include "worker/table_list.h"

/* Any table with a definition trigger, as our caches may be behind on whether it needs a worker. */
typedef struct Listed
{
	Oid table;
	Member *member; /* NULL unless it is materialized */
} Listed;

static MemoryContext table_list_context;
static WorkerTableList table_list;
static HTAB *listed; /* NULL unless the roster is complete */
static bool is_outdated;

void
table_list_forget(void)
{
	is_outdated = true;
}

static void
on_relation_change(Datum argument, Oid relation)
{
	if (listed == NULL || !OidIsValid(relation) ||
		hash_search(listed, &relation, HASH_FIND, NULL) != NULL)
		table_list_forget();
}

static void
on_catalog_change(Datum argument, int cache, uint32 hash)
{
	table_list_forget();
}

static Listed *
watch(HTAB *tables, Oid table)
{
	bool found;
	Listed *entry = hash_search(tables, &table, HASH_ENTER, &found);

	if (!found)
		entry->member = NULL;
	return entry;
}

static void
list_materialized(HTAB *tables)
{
	ListCell *cell;
	ListCell *input;

	foreach(cell, definition_trigger_list(DEFINITION_MATERIALIZED))
	{
		Listed *entry = watch(tables, ((DefinitionTrigger *) lfirst(cell))->table);
		MatTable *table = schedule_read(entry->table);

		if (table == NULL)
			continue;
		entry->member = palloc0(sizeof(Member));
		entry->member->table = table;
		table_list.has_logs |= table->materialization->mode == REFRESH_CONTINUOUS;
		table_list.materialized = lappend(table_list.materialized, entry->member);
	}

	foreach(cell, table_list.materialized)
	{
		Member *member = lfirst(cell);

		foreach(input, graph_inputs(member->table->table))
		{
			const Listed *found = hash_search(tables, &lfirst_oid(input), HASH_FIND, NULL);

			if (found != NULL && found->member != NULL)
				member->upstream = lappend(member->upstream, found->member);
		}
	}
}

static void
list_growing(HTAB *tables)
{
	ListCell *cell;

	foreach(cell, definition_trigger_list(DEFINITION_LAYOUT))
	{
		const Listed *entry = watch(tables, ((DefinitionTrigger *) lfirst(cell))->table);
		const TableDefinition *definition =
			entry->member == NULL ? definition_read_layout(entry->table) : NULL;

		if (definition != NULL && definition->partition_keys != NIL &&
			definition_creates_partitions(definition) &&
			get_rel_persistence(entry->table) != RELPERSISTENCE_TEMP)
			table_list.growing = lappend_oid(table_list.growing, entry->table);
	}
}

static void
rebuild(void)
{
	HASHCTL control = {
		.keysize = sizeof(Oid), .entrysize = sizeof(Listed), .hcxt = table_list_context};
	MemoryContext caller = MemoryContextSwitchTo(table_list_context);
	HTAB *tables;

	listed = NULL;
	is_outdated = false;
	table_list = (WorkerTableList){NIL, NIL, false, false};
	MemoryContextReset(table_list_context);

	tables = hash_create("listed tables", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	if (extension_is_installed())
	{
		list_materialized(tables);
		list_growing(tables);
		table_list.has_servers = in_doubt_servers() != NIL;

		/* A session without our library leaves them behind when it drops a table. */
		table_list.has_logs = table_list.has_logs || position_list_of_table(InvalidOid) != NIL;
	}
	listed = tables;
	MemoryContextSwitchTo(caller);
}

/* Call in a transaction. The result lasts until the next call. */
const WorkerTableList *
table_list_get(void)
{
	if (table_list_context == NULL)
	{
		table_list_context =
			AllocSetContextCreate(TopMemoryContext, "distbucket roster", ALLOCSET_DEFAULT_SIZES);
		CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
		CacheRegisterSyscacheCallback(RULERELNAME, on_catalog_change, (Datum) 0);
		CacheRegisterSyscacheCallback(PROCOID, on_catalog_change, (Datum) 0);
	}
	if (listed == NULL || is_outdated)
		rebuild();
	return &table_list;
}
