/*
 * allowance.c
 *	  Decide how much an incremental refresh may do before a full one is cheaper.
 *
 * The limits are on what is counted as the refresh goes, and not on the planner's
 * estimates of it, which could turn a few changes into a full refresh.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "optimizer/plancat.h"
#include "utils/rel.h"

#include "incremental/allowance.h"
#include "incremental/batch.h"
#include "settings.h"

/* One logged change, and one row that a join yields, cost a full refresh about so many rows. */
#define ROWS_PER_CHANGE 40
#define ROWS_PER_JOINED_ROW 10

/* These are applied whatever the size of the sources. */
#define FEW_CHANGES 1000
#define FEW_JOINED_ROWS 10000

static double
rows_of_source(const Operator *source)
{
	double rows = 0;
	ListCell *cell;

	foreach(cell, find_all_inheritors(source->source, NoLock, NULL))
	{
		Relation relation = table_open(lfirst_oid(cell), AccessShareLock);
		BlockNumber pages;
		double tuples = 0;
		double all_visible;

		if (relation->rd_rel->relkind == RELKIND_RELATION)
			estimate_rel_size(relation, NULL, &pages, &tuples, &all_visible);
		rows += tuples;
		table_close(relation, NoLock);
	}
	return rows;
}

/* Returns how many log entries are worth reading, and notes the size of each source. */
int64
allowance_for_changes(const Circuit *circuit)
{
	double rows = 0;
	ListCell *cell;

	if (!settings_full_refresh_fallback)
		return PG_INT64_MAX;
	foreach(cell, circuit_sources(circuit))
	{
		Operator *source = lfirst(cell);

		source->source_rows = rows_of_source(source);
		rows += source->source_rows;
	}
	return Max(FEW_CHANGES, (int64) (rows / ROWS_PER_CHANGE));
}

/*
 * Once the sources have their changes: how many rows those may join to. If only a
 * small part of each source has changed, the whole join is that much larger still.
 */
int64
allowance_for_rows(const Circuit *circuit)
{
	bool changed_widely = false;
	double rows = 0;
	ListCell *cell;

	foreach(cell, settings_full_refresh_fallback ? circuit_sources(circuit) : NIL)
	{
		const Operator *source = lfirst(cell);
		int64 changes = source->changes != NULL ? tuplestore_tuple_count(source->changes->rows) : 0;

		changed_widely |= (double) changes * ROWS_PER_JOINED_ROW > source->source_rows;
		rows += source->source_rows;
	}
	return changed_widely ? Max(FEW_JOINED_ROWS, (int64) (rows / ROWS_PER_JOINED_ROW))
						  : PG_INT64_MAX;
}
