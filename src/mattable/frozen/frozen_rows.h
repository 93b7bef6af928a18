/*
 * frozen_rows.h
 *	  Working out what a refresh writes, so that it leaves frozen rows alone.
 */
#ifndef DISTBUCKET_FROZEN_ROWS_H
#define DISTBUCKET_FROZEN_ROWS_H

#include "ivm/exec/delta.h"
#include "mattable/frozen/frozen_condition.h"
#include "mattable/schedule/schedule.h"
#include "query/difference.h"

/* The frozen rows of a table during one refresh. The conditions are NULL if it has none. */
typedef struct FrozenRows
{
	const MatTable *table;
	const char *condition;
	List *bounds;
	const char *settled; /* the rows that were frozen when the table was last up to date */
	List *settled_bounds;
	List *keys; /* by which a row is followed into the condition: see frozen_keys.c */
	bool was_behind;
	const MissedRange *advised; /* what the status view has said so far, or NULL */

	/* What the refresh would have done to frozen rows that are not settled. */
	bool missed_inserts;
	bool missed_deletes;
} FrozenRows;

/* Call these as the table's owner: see query_owner.c. */
extern FrozenRows *frozen_rows_begin(const MatTable *table);
extern Difference *frozen_rows_compare(FrozenRows *frozen, const char *condition, Query *query);
extern Delta *frozen_rows_filter_delta(FrozenRows *frozen, DeltaPool *pool, Delta *delta);
extern void frozen_rows_keep_keys(const FrozenRows *frozen, Difference *difference);
extern void frozen_rows_end(const FrozenRows *frozen);

extern bool frozen_rows_may_cross(const FrozenRows *frozen, const char *condition);
extern Difference *frozen_rows_override(const FrozenRows *frozen, const char *condition,
										bool *changes_others);

#endif
