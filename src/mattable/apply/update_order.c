/*
 * update_order.c
 *	  Number updates so that each comes after those that it waits for.
 *
 * A row's wave is one more than the latest that it waits for, which a depth-first
 * search finds in linear time. The row that closes a cycle is taken out of it. Only
 * rows that wait are kept, in memory.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "mattable/apply/update_order.h"

/* A leaf and TID, with no padding to hash. */
typedef struct RowId
{
	int64 leaf;
	int64 tid;
} RowId;

typedef struct Wait
{
	RowId holder;
	struct Wait *next;
} Wait;

typedef struct Waiter
{
	RowId row;
	Wait *waits; /* those that the search has yet to follow; NULL once the wave is known */
	struct Waiter *parent; /* from which the search came here */
	int wave;
	bool on_path;
} Waiter;

struct UpdateOrder
{
	MemoryContext context;
	HTAB *waiters;
};

static RowId
row_id(Place location)
{
	return (RowId){location.leaf, itemptr_encode(&location.tid)};
}

UpdateOrder *
update_order_begin(void)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "waves", ALLOCSET_DEFAULT_SIZES);
	HASHCTL layout = {.keysize = sizeof(RowId), .entrysize = sizeof(Waiter), .hcxt = context};
	UpdateOrder *waves = MemoryContextAlloc(context, sizeof(UpdateOrder));

	waves->context = context;
	waves->waiters = hash_create("waiters", 64, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return waves;
}

/* Notes that the row "waiter" is to get a value that the row "holder" has. */
void
update_order_add(UpdateOrder *waves, Place waiter, Place holder)
{
	RowId row = row_id(waiter);
	bool found;
	Waiter *entry = hash_search(waves->waiters, &row, HASH_ENTER, &found);
	Wait *wait = MemoryContextAlloc(waves->context, sizeof(Wait));

	if (!found)
		*entry = (Waiter){.row = row};
	*wait = (Wait){row_id(holder), entry->waits};
	entry->waits = wait;
}

/*
 * Finds the wave of a row, and of all that it waits for. A chain can be as long as the
 * table, so this does not recurse.
 */
static void
search_from(UpdateOrder *waves, Waiter *waiter)
{
	while (waiter != NULL)
	{
		Waiter *holder;

		CHECK_FOR_INTERRUPTS();
		waiter->on_path = waiter->waits != NULL;
		if (!waiter->on_path)
		{
			waiter = waiter->parent;
			continue;
		}

		holder = hash_search(waves->waiters, &waiter->waits->holder, HASH_FIND, NULL);
		if (holder != NULL && holder->on_path)
		{
			waiter->wave = WAVE_NONE;
			waiter->waits = NULL;
		}
		else if (holder != NULL && holder->waits != NULL)
		{
			holder->parent = waiter;
			waiter = holder;
		}
		else
		{
			waiter->wave = Max(waiter->wave, (holder != NULL ? holder->wave : 0) + 1);
			waiter->waits = waiter->waits->next;
		}
	}
}

/* Returns a row's wave, counted from 0, or WAVE_NONE. Nothing can be added after the first call. */
int
update_order_number(UpdateOrder *waves, Place row)
{
	RowId id = row_id(row);
	Waiter *waiter = hash_search(waves->waiters, &id, HASH_FIND, NULL);

	if (waiter == NULL)
		return 0;
	if (waiter->waits != NULL)
		search_from(waves, waiter);
	return waiter->wave;
}

void
update_order_end(UpdateOrder *waves)
{
	MemoryContextDelete(waves->context);
}
