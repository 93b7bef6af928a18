/*
 * catalog_cache.c
 *	  Keep what has been read from the catalogs about a relation, until its entry
 *	  in the relation cache is invalidated.
 *
 * Values are copied in and out. So a caller may change what it gets, and an
 * invalidation frees nothing that is in use. A rollback repeats the invalidations
 * of what it undoes, and so needs no code here.
 *
 * The clock counts invalidations. Whoever derives something from the catalogs reads
 * the clock first, and later asks whether the relations concerned are unchanged since.
 * That also catches an invalidation that arrives during the work. A value that is too
 * large to copy stays with its owner, who asks the same question.
 *
 * A commit is visible before its invalidations are sent, and a scan of pg_trigger sees
 * it at once. But its locks are released only after they are sent. So a value is as new
 * as a scan if no other session has the relation locked for DDL, and only then is it
 * used. No lock is taken on the relation.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/catalog_cache.h"

typedef struct CachedValue
{
	bool is_set;
	Oid object;
	void *value;
	MemoryContext context; /* NULL if the value is */
} CachedValue;

/* An invalidation removes a relation's entry. */
typedef struct CachedRelation
{
	Oid relation;
	uint64 since; /* the clock when the entry was made */
	uint64 version;
	CachedValue slots[CACHE_SLOTS];
} CachedRelation;

/* The caches of what a query's meaning or a privilege depends on, besides relations. */
static const int object_caches[] = {
	PROCOID,		ENUMOID,	 CASTSOURCETARGET, OPEROID,	  COLLOID,
	DATABASEOID,	TSCONFIGOID, TSCONFIGMAP,	   TSDICTOID, AUTHOID,
	AUTHMEMROLEMEM, RULERELNAME, NAMESPACEOID,	   AMOPOPID,  CLAOID};

static HTAB *cached_relations;
static uint64 invalidations;
static uint64 last_object_invalidation;
static uint64 last_type_invalidation;

static void
clear_slot(CachedValue *slot)
{
	if (slot->context != NULL)
		MemoryContextDelete(slot->context);
	*slot = (CachedValue){0};
}

static void
remove_entry(CachedRelation *entry)
{
	for (int i = 0; i < CACHE_SLOTS; i++)
		clear_slot(&entry->slots[i]);
	hash_search(cached_relations, &entry->relation, HASH_REMOVE, NULL);
}

/* Forgets a relation. InvalidOid stands for everything. */
static void
invalidate_relation(Datum argument, Oid relation)
{
	HASH_SEQ_STATUS scan;
	CachedRelation *entry;

	invalidations++;
	if (OidIsValid(relation))
	{
		entry = hash_search(cached_relations, &relation, HASH_FIND, NULL);
		if (entry != NULL)
			remove_entry(entry);
		return;
	}
	last_object_invalidation = last_type_invalidation = invalidations;
	hash_seq_init(&scan, cached_relations);
	while ((entry = hash_seq_search(&scan)) != NULL)
		remove_entry(entry);
}

static void
invalidate_object(Datum argument, int cache, uint32 hash)
{
	last_object_invalidation = ++invalidations;
}

/* Types are counted apart, as each new table makes two. */
static void
invalidate_type(Datum argument, int cache, uint32 hash)
{
	last_type_invalidation = ++invalidations;
}

static void
initialize(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CachedRelation)};

	if (cached_relations != NULL)
		return;
	cached_relations =
		hash_create("distbucket catalog cache", 64, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(invalidate_relation, (Datum) 0);
	CacheRegisterSyscacheCallback(TYPEOID, invalidate_type, (Datum) 0);
	for (size_t i = 0; i < lengthof(object_caches); i++)
		CacheRegisterSyscacheCallback(object_caches[i], invalidate_object, (Datum) 0);
}

/* Finds or makes the relation's entry, which lasts until the next access to the catalogs. */
static CachedRelation *
entry_for(Oid relation)
{
	static uint64 last_version;
	CachedRelation *entry;
	bool found;

	initialize();
	entry = hash_search(cached_relations, &relation, HASH_ENTER, &found);
	if (!found)
		*entry = (CachedRelation){
			.relation = relation, .since = invalidations, .version = ++last_version};
	return entry;
}

/* Returns the number of invalidations that this process has seen. */
uint64
catalog_cache_clock(void)
{
	initialize();
	return invalidations;
}

/*
 * Has none of the relations been invalidated since that reading of the clock?
 *
 * A relation is watched from the first question about it, and any invalidation before
 * that counts against it. So ask once as soon as the relations are known.
 */
bool
catalog_cache_relations_unchanged(const List *relations, uint64 since)
{
	bool unchanged = true;
	ListCell *cell;

	foreach(cell, relations)
	{
		if (entry_for(lfirst_oid(cell))->since > since)
			unchanged = false;
	}
	return unchanged;
}

/* Has no function, view, role or other member of object_caches been invalidated since then? */
bool
catalog_cache_objects_unchanged(uint64 since)
{
	return last_object_invalidation <= since;
}

/* Has no type been invalidated since then? */
bool
catalog_cache_types_unchanged(uint64 since)
{
	return last_type_invalidation <= since;
}

/* Returns a number above zero that changes whenever the relation may have. None is used twice. */
uint64
catalog_cache_version(Oid relation)
{
	return entry_for(relation)->version;
}

/*
 * May another session hold ShareRowExclusiveLock or a stronger lock on the relation?
 *
 * Such a lock moves all fast-path locks on the relation to the shared table, ours too.
 * So that table then counts more requests than we have locks.
 */
static bool
may_be_locked_by_others(Oid relation)
{
	LOCKTAG tag;
	int requests;

	/* RowExclusiveLock and all above it conflict with ShareRowExclusiveLock and all above that. */
	if (CheckRelationOidLockedByMe(relation, RowExclusiveLock, true))
		return false;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relation);
	requests = LockWaiterCount(&tag);
	for (LOCKMODE mode = AccessShareLock; requests > 0 && mode < RowExclusiveLock; mode++)
	{
		if (CheckRelationOidLockedByMe(relation, mode, false))
			requests--;
	}
	return requests > 0;
}

/*
 * Takes in the invalidations of all committed DDL that locked the relation in
 * ShareRowExclusiveLock or a stronger mode. Returns false if some may be yet to come.
 * On a standby they always may, as it does not replay all of those locks.
 */
bool
catalog_cache_catch_up(Oid relation)
{
	bool complete = !RecoveryInProgress() && !may_be_locked_by_others(relation);

	AcceptInvalidationMessages();

	/* What is read next must not be older than the cached value. */
	InvalidateCatalogSnapshot();
	return complete;
}

/* Sets *value to a copy of what is kept under the key. Returns false if nothing is. */
bool
catalog_cache_find(CacheKey key, CacheCopyFunction copy, void **value)
{
	const CachedValue *slot;

	Assert(key.slot < CACHE_SLOTS);
	slot = &entry_for(key.relation)->slots[key.slot];
	if (!slot->is_set || slot->object != key.object)
		return false;
	*value = slot->value != NULL ? copy(slot->value) : NULL;
	return true;
}

/* Keeps a copy of a value, unless the relation has changed since that reading of the clock. */
void
catalog_cache_store(CacheKey key, CacheCopyFunction copy, const void *value, uint64 since)
{
	CachedRelation *entry = entry_for(key.relation);
	CachedValue kept = {.is_set = true, .object = key.object};

	Assert(key.slot < CACHE_SLOTS);
	if (entry->since > since)
		return;
	if (value != NULL)
	{
		MemoryContext caller = CurrentMemoryContext;

		/* Until the copy is whole, an error frees it. */
		kept.context =
			AllocSetContextCreate(caller, "distbucket cached value", ALLOCSET_SMALL_SIZES);
		MemoryContextSwitchTo(kept.context);
		kept.value = copy(value);
		MemoryContextSwitchTo(caller);
		MemoryContextSetParent(kept.context, CacheMemoryContext);
	}
	clear_slot(&entry->slots[key.slot]);
	entry->slots[key.slot] = kept;
}

/*
 * Returns what the read function would return now, from the cache if possible. Every change
 * to that must invalidate the relation, under ShareRowExclusiveLock or a stronger lock.
 */
void *
catalog_cache_get(CacheKey key, CacheReadFunction read, CacheCopyFunction copy)
{
	uint64 since;
	void *value;

	if (!catalog_cache_catch_up(key.relation))
		return read(key);
	if (catalog_cache_find(key, copy, &value))
		return value;
	since = catalog_cache_clock();
	value = read(key);
	catalog_cache_store(key, copy, value, since);
	return value;
}
