/*
 * shared.c
 *	  Allocate the shared memory that other modules ask for while the library
 *	  is being preloaded. Child processes inherit the pointers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "util/shared.h"

static SharedArea *areas;
static shmem_request_hook_type previous_request_hook;
static shmem_startup_hook_type previous_startup_hook;

static void
request_areas(void)
{
	if (previous_request_hook != NULL)
		previous_request_hook();
	for (const SharedArea *area = areas; area != NULL; area = area->next)
		RequestAddinShmemSpace(area->size());
}

static void
allocate_areas(void)
{
	if (previous_startup_hook != NULL)
		previous_startup_hook();
	for (const SharedArea *area = areas; area != NULL; area = area->next)
	{
		bool found;
		void *memory = ShmemInitStruct(area->name, area->size(), &found);

		memset(memory, 0, area->size());
		area->initialize(memory);
	}
}

/* Asks for an area of shared memory. Call while the library is being preloaded. */
void
shared_request(SharedArea *area)
{
	Assert(process_shared_preload_libraries_in_progress);
	if (areas == NULL)
	{
		previous_request_hook = shmem_request_hook;
		shmem_request_hook = request_areas;
		previous_startup_hook = shmem_startup_hook;
		shmem_startup_hook = allocate_areas;
	}
	area->next = areas;
	areas = area;
}

/* Was the library preloaded, so that it has shared memory? */
bool
shared_is_available(void)
{
	return areas != NULL;
}
