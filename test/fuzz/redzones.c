/*
 * redzones.c
 *	  Let AddressSanitizer and Valgrind see the bounds and the life of what our
 *	  library allocates. Linked only into the builds that they watch.
 *
 * A memory context carves chunks out of large blocks, and the tools know only
 * the blocks. But a large enough chunk gets a block of its own, from malloc.
 * So ask for that much more, and forbid access to the excess. An overrun by
 * one byte is then an error, and so is any use after pfree or after a reset.
 *
 * exports.map keeps these functions local: they replace PostgreSQL's in our
 * calls, and in no others.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#ifdef USE_VALGRIND
#include <valgrind/memcheck.h>
#define forbid(start, size) VALGRIND_MAKE_MEM_NOACCESS(start, size)
#else
#include <sanitizer/asan_interface.h>
#define forbid(start, size) __asan_poison_memory_region(start, size)
#endif

#define EXCESS (ALLOCSET_SEPARATE_THRESHOLD + 1)

void *
MemoryContextAlloc(MemoryContext context, Size size)
{
	char *chunk;

	if (!IsA(context, AllocSetContext) || size > MaxAllocSize - EXCESS)
		return MemoryContextAllocExtended(context, size, 0);
	chunk = MemoryContextAllocExtended(context, size + EXCESS, 0);
	(void) forbid(chunk + size, EXCESS);
	return chunk;
}

void *
MemoryContextAllocZero(MemoryContext context, Size size)
{
	return memset(MemoryContextAlloc(context, size), 0, size);
}

void *
palloc(Size size)
{
	return MemoryContextAlloc(CurrentMemoryContext, size);
}

void *
palloc0(Size size)
{
	return MemoryContextAllocZero(CurrentMemoryContext, size);
}

#ifdef USE_VALGRIND
/* Valgrind's realloc carries the ban over to the new block. */
void *
repalloc(void *chunk, Size size)
{
	char *moved = repalloc_huge(chunk, size);

	for (Size i = 0; i < size; i++)
	{
		char bits;

		if (VALGRIND_GET_VBITS(moved + i, &bits, 1) != 1)
			(void) VALGRIND_MAKE_MEM_UNDEFINED(moved + i, 1);
	}
	return moved;
}
#endif

char *
pnstrdup(const char *string, Size limit)
{
	Size length = strnlen(string, limit);
	char *copy = memcpy(palloc(length + 1), string, length);

	copy[length] = '\0';
	return copy;
}

char *
pstrdup(const char *string)
{
	return pnstrdup(string, strlen(string));
}

/* Most of the text that we parse arrives this way. */
char *
text_to_cstring(const text *value)
{
	text *plain = DatumGetTextPP(PointerGetDatum(value));

	return pnstrdup(VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain));
}
