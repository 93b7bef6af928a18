/*
 * tid_map.c
 *	  Map the leaf and TID of a row version to that of its copy, in temporary files.
 *
 * A file has a chunk for each block of a leaf, so a lookup is one read, and a
 * scan of the leaf writes it in order. Most blocks have few rows, so a chunk is
 * short, and rows with higher offsets are in further files.
 */
#include "postgres.h"

#include "storage/fd.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "distribution/online/tid_map.h"

#define CHUNK_TIDS 64

typedef struct TidMapFileKey
{
	Oid leaf;
	int stripe; /* which offsets it has */
} TidMapFileKey;

typedef struct TidMapFile
{
	TidMapFileKey key;
	File file;
} TidMapFile;

struct TidMap
{
	HTAB *files;
	TidMapFile *current; /* of the chunk; NULL at first */
	BlockNumber block;
	bool dirty;
	Place chunk[CHUNK_TIDS];
};

TidMap *
tid_map_begin(void)
{
	HASHCTL control = {.keysize = sizeof(TidMapFileKey),
					   .entrysize = sizeof(TidMapFile),
					   .hcxt = CurrentMemoryContext};
	TidMap *map = palloc0(sizeof(TidMap));

	map->files = hash_create("place files", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return map;
}

static void
close_file(void *file)
{
	FileClose((File) (intptr_t) file);
}

/*
 * Opens a temporary file that lasts until the end of the transaction. Removing a large
 * file takes time, so it goes only after the transaction's locks have.
 */
static File
open_file(void)
{
	MemoryContextCallback *callback =
		MemoryContextAlloc(TopTransactionContext, sizeof(MemoryContextCallback));
	File file = OpenTemporaryFile(true);

	callback->func = close_file;
	callback->arg = (void *) (intptr_t) file;
	MemoryContextRegisterResetCallback(TopTransactionContext, callback);
	return file;
}

static off_t
chunk_offset(const TidMap *map)
{
	return (off_t) map->block * (off_t) sizeof(map->chunk);
}

static void
write_chunk(TidMap *map)
{
	if (FileWrite(map->current->file, (char *) map->chunk, sizeof(map->chunk), chunk_offset(map),
				  WAIT_EVENT_BUFFILE_WRITE) != sizeof(map->chunk))
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write to file \"%s\": %m", FilePathName(map->current->file)));
	map->dirty = false;
}

/* Reads the current block's chunk. What has not been written reads as zeros. */
static void
read_chunk(TidMap *map)
{
	memset(map->chunk, 0, sizeof(map->chunk));
	if (FileRead(map->current->file, (char *) map->chunk, sizeof(map->chunk), chunk_offset(map),
				 WAIT_EVENT_BUFFILE_READ) < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read file \"%s\": %m", FilePathName(map->current->file)));
}

/* Returns the map's entry for a TID, after loading the chunk that has it. */
static Place *
find_entry(TidMap *map, const Place *original)
{
	int index = ItemPointerGetOffsetNumber(&original->tid) - FirstOffsetNumber;
	BlockNumber block = ItemPointerGetBlockNumber(&original->tid);
	TidMapFileKey key = {original->leaf, index / CHUNK_TIDS};

	if (map->current == NULL || map->block != block ||
		memcmp(&map->current->key, &key, sizeof(key)) != 0)
	{
		bool found;

		if (map->current != NULL && map->dirty)
			write_chunk(map);
		map->current = hash_search(map->files, &key, HASH_ENTER, &found);
		if (!found)
			map->current->file = open_file();
		map->block = block;
		read_chunk(map);
	}
	return &map->chunk[index % CHUNK_TIDS];
}

/* Records where a row version's copy is. This is a MoveListener, whose argument is the TidMap. */
void
tid_map_put(const Place *original, const Place *copy, void *argument)
{
	TidMap *map = argument;
	Place *entry = find_entry(map, original);

	entry->leaf = copy->leaf;
	entry->tid = copy->tid;
	map->dirty = true;
}

/* Returns the leaf and TID of a row version's copy, which must have been recorded. */
Place
tid_map_get(TidMap *map, const Place *original)
{
	const Place *copy = find_entry(map, original);

	if (!OidIsValid(copy->leaf))
		elog(ERROR, "a row of relation %u has no copy", original->leaf);
	return *copy;
}
