/*
 * tid_map.c
 *	  Map the place of a row version to that of its copy, in temporary files.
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

#define CHUNK_PLACES 64

typedef struct FileKey
{
	Oid leaf;
	int stripe; /* which offsets it has */
} FileKey;

typedef struct PlaceFile
{
	FileKey key;
	File file;
} PlaceFile;

struct TidMap
{
	HTAB *files;
	PlaceFile *current; /* of the chunk; NULL at first */
	BlockNumber block;
	bool dirty;
	Place chunk[CHUNK_PLACES];
};

TidMap *
tid_map_begin(void)
{
	HASHCTL control = {
		.keysize = sizeof(FileKey), .entrysize = sizeof(PlaceFile), .hcxt = CurrentMemoryContext};
	TidMap *places = palloc0(sizeof(TidMap));

	places->files = hash_create("place files", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return places;
}

static void
close_file(void *file)
{
	FileClose((File) (intptr_t) file);
}

/* Removing a large file takes time, so it goes only after the transaction's locks have. */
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
chunk_offset(const TidMap *places)
{
	return (off_t) places->block * (off_t) sizeof(places->chunk);
}

static void
write_chunk(TidMap *places)
{
	if (FileWrite(places->current->file, (char *) places->chunk, sizeof(places->chunk),
				  chunk_offset(places), WAIT_EVENT_BUFFILE_WRITE) != sizeof(places->chunk))
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write to file \"%s\": %m", FilePathName(places->current->file)));
	places->dirty = false;
}

/* What has not been written reads as zeros. */
static void
read_chunk(TidMap *places)
{
	memset(places->chunk, 0, sizeof(places->chunk));
	if (FileRead(places->current->file, (char *) places->chunk, sizeof(places->chunk),
				 chunk_offset(places), WAIT_EVENT_BUFFILE_READ) < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read file \"%s\": %m", FilePathName(places->current->file)));
}

static Place *
find(TidMap *places, const Place *original)
{
	int index = ItemPointerGetOffsetNumber(&original->tid) - FirstOffsetNumber;
	BlockNumber block = ItemPointerGetBlockNumber(&original->tid);
	FileKey key = {original->leaf, index / CHUNK_PLACES};

	if (places->current == NULL || places->block != block ||
		memcmp(&places->current->key, &key, sizeof(key)) != 0)
	{
		bool found;

		if (places->current != NULL && places->dirty)
			write_chunk(places);
		places->current = hash_search(places->files, &key, HASH_ENTER, &found);
		if (!found)
			places->current->file = open_file();
		places->block = block;
		read_chunk(places);
	}
	return &places->chunk[index % CHUNK_PLACES];
}

/* A MoveListener, whose argument is the Places. */
void
tid_map_put(const Place *original, const Place *copy, void *argument)
{
	TidMap *places = argument;
	Place *entry = find(places, original);

	entry->leaf = copy->leaf;
	entry->tid = copy->tid;
	places->dirty = true;
}

Place
tid_map_get(TidMap *places, const Place *original)
{
	const Place *copy = find(places, original);

	if (!OidIsValid(copy->leaf))
		elog(ERROR, "a row of relation %u has no copy", original->leaf);
	return *copy;
}
