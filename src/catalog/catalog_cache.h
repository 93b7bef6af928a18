/*
 * catalog_cache.h
 *	  What this process has read from the catalogs, by relation.
 */
#ifndef DISTBUCKET_CATALOG_CACHE_H
#define DISTBUCKET_CATALOG_CACHE_H

#include "catalog/definition_trigger.h"

/* What can be kept for a relation. */
typedef enum CacheSlot
{
	CACHE_VIEW_REFERENCES,
	CACHE_CAPTURE_SETUP,
	CACHE_MATERIALIZATION,
	CACHE_DEFINITION /* plus a DefinitionKind */
} CacheSlot;

#define CACHE_SLOTS (CACHE_DEFINITION + DEFINITION_KINDS)

typedef struct CacheKey
{
	Oid relation;
	CacheSlot slot;
	Oid object; /* another object that the value is about; it is not found under any other */
} CacheKey;

/* Copies a value, never NULL, into the current memory context. Must not access the catalogs. */
typedef void *(*CacheCopyFunction)(const void *value);

/* Reads a value, which may be NULL, from the catalogs. */
typedef void *(*CacheReadFunction)(CacheKey key);

extern void *catalog_cache_get(CacheKey key, CacheReadFunction read, CacheCopyFunction copy);

extern bool catalog_cache_catch_up(Oid relation);
extern bool catalog_cache_find(CacheKey key, CacheCopyFunction copy, void **value);
extern void catalog_cache_store(CacheKey key, CacheCopyFunction copy, const void *value,
								uint64 since);

extern uint64 catalog_cache_clock(void);
extern bool catalog_cache_relations_unchanged(const List *relations, uint64 since);
extern bool catalog_cache_objects_unchanged(uint64 since);
extern bool catalog_cache_types_unchanged(uint64 since);
extern uint64 catalog_cache_version(Oid relation);

#endif
