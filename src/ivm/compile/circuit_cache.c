/*
 * circuit_cache.c
 *	  Keep each table's circuit, and with it its plans, until anything it depends on changes.
 *
 * A circuit is for one user and one set of the settings that can change a result. It is given
 * up at an invalidation of the table, of a relation that the query uses, of a child of one, or
 * of any function, role or other object: see catalog_cache.c. If the query calls a function
 * with a quoted body, whose names may come to mean any object, it is at every invalidation.
 *
 * Locks: the query's views and tables in AccessShareLock, whether it is compiled or not.
 * User: the table's owner, under the table's settings: see query_owner.c.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "catalog/catalog_cache.h"
#include "ivm/check/check_query.h"
#include "ivm/compile/circuit_cache.h"
#include "ivm/compile/compile.h"
#include "ivm/compile/inline_functions.h"
#include "ivm/exec/plan_cache.h"
#include "query/query.h"
#include "query/query_owner.h"

/* Past this, the circuits go that have been unused the longest. */
#define MAX_BYTES ((Size) 64 * 1024 * 1024)

typedef struct CachedCircuit
{
	dlist_node link;
	MemoryContext context; /* holds all this, and the circuit's plans */
	Size bytes;			   /* when it was last counted */
	int references;		   /* one for the cache, and one for each caller */

	Oid table;
	Oid view;
	Oid user;
	char *settings;
	uint64 since;  /* the catalog cache's clock when the circuit was last known to be right */
	List *locked;  /* the relations that rewriting the query locks */
	List *watched; /* those that it depends on */
	Query *query;  /* as it was before it was compiled */
	Circuit *circuit;
} CachedCircuit;

typedef struct CircuitSlot
{
	Oid table;
	CachedCircuit *cached;
} CircuitSlot;

static HTAB *slots;
static dlist_head circuits = DLIST_STATIC_INIT(circuits); /* the latest used first */
static Size total_bytes;

static void
count_bytes(CachedCircuit *cached)
{
	total_bytes -= cached->bytes;
	cached->bytes = MemoryContextMemAllocated(cached->context, true);
	total_bytes += cached->bytes;
}

static void
forget(CachedCircuit *cached)
{
	hash_search(slots, &cached->table, HASH_REMOVE, NULL);
	dlist_delete(&cached->link);
	total_bytes -= cached->bytes;
	cached->table = InvalidOid;
	if (--cached->references == 0)
		MemoryContextDelete(cached->context);
}

/* Ends a caller's use of a circuit, during which that may have gained plans. */
static void
release(void *argument)
{
	CachedCircuit *cached = argument;

	if (--cached->references == 0)
		MemoryContextDelete(cached->context);
	else if (OidIsValid(cached->table))
		count_bytes(cached);
	while (total_bytes > MAX_BYTES)
		forget(dlist_tail_element(CachedCircuit, link, &circuits));
}

/* Keeps the circuit from being freed before the current memory context is. */
static void
hold(CachedCircuit *cached)
{
	MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));

	*callback = (MemoryContextCallback){.func = release, .arg = cached};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	cached->references++;
}

/* Has no invalidation come that concerns the circuit? That takes no time if none has come. */
static bool
is_valid(CachedCircuit *cached)
{
	if (cached->since == catalog_cache_clock())
		return true;
	if (cached->circuit->has_quoted_bodies || !catalog_cache_objects_unchanged(cached->since) ||
		!catalog_cache_relations_unchanged(cached->watched, cached->since))
		return false;
	cached->since = catalog_cache_clock();
	return true;
}

/* Takes the locks that compiling would. Returns whether that would give the same circuit. */
static bool
lock_and_check(CachedCircuit *cached, Oid view, const char *settings)
{
	ListCell *cell;

	AcceptInvalidationMessages();
	if (cached->view != view || cached->user != GetUserId() ||
		strcmp(cached->settings, settings) != 0 || !is_valid(cached))
		return false;
	foreach(cell, cached->locked)
		LockRelationOid(lfirst_oid(cell), AccessShareLock);
	return is_valid(cached);
}

static bool
note_relation(Node *node, int depth, void *argument)
{
	List **relations = argument;

	if (IsA(node, RangeTblEntry) && OidIsValid(((RangeTblEntry *) node)->relid))
		*relations = list_append_unique_oid(*relations, ((RangeTblEntry *) node)->relid);
	return false;
}

/* Compiles the view in a new child of the current memory context. */
static CachedCircuit *
compile(Oid table, Oid view, const char *settings)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "distbucket circuit", ALLOCSET_SMALL_SIZES);
	uint64 since = catalog_cache_clock();
	Query *query = query_for_result(view, query_row_type(table), NULL);
	Inlining inlining = inline_functions(query);
	MemoryContext caller;
	CachedCircuit *cached;
	ListCell *cell;

	check_query_privileges(query);
	caller = MemoryContextSwitchTo(context);
	cached = palloc(sizeof(CachedCircuit));
	*cached = (CachedCircuit){.context = context,
							  .table = table,
							  .view = view,
							  .user = GetUserId(),
							  .settings = pstrdup(settings),
							  .since = since,
							  .locked = list_make1_oid(view),
							  .query = copyObject(query),
							  .circuit = compile_circuit(copyObject(query))};
	inline_functions_account(cached->circuit, inlining);
	cached->circuit->plans = plan_cache_create();
	tree_search(query, note_relation, &cached->locked);
	cached->watched = list_concat(list_make2_oid(table, view), cached->circuit->relations);
	foreach(cell, cached->circuit->sources)
		cached->watched = list_concat(
			cached->watched, find_all_inheritors(((Operator *) lfirst(cell))->table, NoLock, NULL));
	MemoryContextSwitchTo(caller);
	return cached;
}

/* Puts a circuit that has just been compiled in the cache. */
static void
remember(CachedCircuit *cached)
{
	CircuitSlot *slot = hash_search(slots, &cached->table, HASH_FIND, NULL);

	/* Compiling runs users' functions, which may have compiled it too. */
	if (slot != NULL)
		forget(slot->cached);
	slot = hash_search(slots, &cached->table, HASH_ENTER, NULL);
	slot->cached = cached;
	cached->references = 1;
	MemoryContextSetParent(cached->context, CacheMemoryContext);
	dlist_push_head(&circuits, &cached->link);
	count_bytes(cached);
}

/* Frees the circuits that are outdated, such as those of dropped tables. */
static void
forget_invalid(void)
{
	dlist_mutable_iter position;

	dlist_foreach_modify(position, &circuits)
	{
		CachedCircuit *cached = dlist_container(CachedCircuit, link, position.cur);

		if (!is_valid(cached))
			forget(cached);
	}
}

/*
 * Returns the circuit for the table's view, which lasts as long as the current memory context.
 * Raises an error if the current user lacks a privilege that the view needs.
 */
const Circuit *
circuit_cache_get(Oid table, Oid view)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CircuitSlot)};
	const char *settings = query_owner_describe_settings();
	const CircuitSlot *slot;
	CachedCircuit *cached;

	if (slots == NULL)
		slots = hash_create("distbucket circuits", 64, &control, HASH_ELEM | HASH_BLOBS);
	slot = hash_search(slots, &table, HASH_FIND, NULL);
	if (slot != NULL)
	{
		cached = slot->cached;
		dlist_move_head(&circuits, &cached->link);
		hold(cached);
		if (lock_and_check(cached, view, settings))
		{
			/* Other extensions' hooks may decide anew each time. */
			check_query_privileges(cached->query);
			return cached->circuit;
		}
	}

	forget_invalid();
	cached = compile(table, view, settings);

	/* Why a query is unsupported can depend on relations that are not watched. */
	if (cached->circuit->unsupported_reason == NULL &&
		catalog_cache_relations_unchanged(cached->watched, cached->since) && is_valid(cached))
	{
		remember(cached);
		hold(cached);
	}
	return cached->circuit;
}
