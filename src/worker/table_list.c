/*
 * table_list.c
 *	  Keep the definitions of the tables that a worker looks after, from one
 *	  round to the next.
 *
 * They are read again after an invalidation of one of those tables, or of any
 * view or function, as those decide what a table reads. Whoever makes a new
 * table wakes the workers, which then call roster_forget. No lock is taken.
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

/* Any table with an anchor, as our caches may be behind on whether it needs a worker. */
typedef struct Listed
{
	Oid table;
	Member *member; /* NULL unless it is materialized */
} Listed;

static MemoryContext roster_context;
static Roster roster;
static HTAB *listed; /* NULL unless the roster is complete */
static bool is_outdated;

void
roster_forget(void)
{
	is_outdated = true;
}

static void
on_relation_change(Datum argument, Oid relation)
{
	if (listed == NULL || !OidIsValid(relation) ||
		hash_search(listed, &relation, HASH_FIND, NULL) != NULL)
		roster_forget();
}

static void
on_catalog_change(Datum argument, int cache, uint32 hash)
{
	roster_forget();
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

	foreach(cell, anchor_list(ANCHOR_MATERIALIZED))
	{
		Listed *entry = watch(tables, ((Anchor *) lfirst(cell))->table);
		Materialized *table = schedule_read(entry->table);

		if (table == NULL)
			continue;
		entry->member = palloc0(sizeof(Member));
		entry->member->table = table;
		roster.has_logs |= table->materialization->mode == REFRESH_CONTINUOUS;
		roster.materialized = lappend(roster.materialized, entry->member);
	}

	foreach(cell, roster.materialized)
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

	foreach(cell, anchor_list(ANCHOR_LAYOUT))
	{
		const Listed *entry = watch(tables, ((Anchor *) lfirst(cell))->table);
		const TableDefinition *definition =
			entry->member == NULL ? tables_read_layout(entry->table) : NULL;

		if (definition != NULL && definition->partition_keys != NIL &&
			definition_creates_partitions(definition) &&
			get_rel_persistence(entry->table) != RELPERSISTENCE_TEMP)
			roster.growing = lappend_oid(roster.growing, entry->table);
	}
}

static void
rebuild(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Listed), .hcxt = roster_context};
	MemoryContext caller = MemoryContextSwitchTo(roster_context);
	HTAB *tables;

	listed = NULL;
	is_outdated = false;
	roster = (Roster){NIL, NIL, false, false};
	MemoryContextReset(roster_context);

	tables = hash_create("listed tables", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	if (extension_is_installed())
	{
		list_materialized(tables);
		list_growing(tables);
		roster.has_servers = in_doubt_servers() != NIL;

		/* A session without our library leaves them behind when it drops a table. */
		roster.has_logs = roster.has_logs || position_list_of_table(InvalidOid) != NIL;
	}
	listed = tables;
	MemoryContextSwitchTo(caller);
}

/* Call in a transaction. The result lasts until the next call. */
const Roster *
roster_get(void)
{
	if (roster_context == NULL)
	{
		roster_context =
			AllocSetContextCreate(TopMemoryContext, "distbucket roster", ALLOCSET_DEFAULT_SIZES);
		CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
		CacheRegisterSyscacheCallback(RULERELNAME, on_catalog_change, (Datum) 0);
		CacheRegisterSyscacheCallback(PROCOID, on_catalog_change, (Datum) 0);
	}
	if (listed == NULL || is_outdated)
		rebuild();
	return &roster;
}
