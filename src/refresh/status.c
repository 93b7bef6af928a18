/*
 * status.c
 *	  The function behind distbucket.materialized_tables: is each table fresh,
 *	  and if not, why? It takes no lock on any of them.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/anchor.h"
#include "catalog/system.h"
#include "refresh/graph.h"
#include "refresh/schedule.h"
#include "settings.h"
#include "util/shared.h"
#include "util/sql.h"
#include "worker/slots.h"

static const char *
status_of(const Materialized *table)
{
	if (table->materialization->suspended)
		return "SUSPENDED";
	if (table->state->failures > 0)
		return "FAILING";
	return table->state->refreshed_at == NEVER ? "INITIALIZING" : "ACTIVE";
}

static const char *
mode_reason_of(const Materialized *table)
{
	if (table->materialization->mode == REFRESH_CONTINUOUS && table->state->obstacle != NULL)
		return psprintf("refreshed in full for now: %s", table->state->obstacle);
	return table->materialization->mode_reason;
}

/* A tick's refresh only begins when the freshness has run out, so it gets time to finish. */
static bool
is_fresh(const Materialized *table, TimestampTz now)
{
	const RefreshState *state = table->state;
	int64 grace = table->ticks ? 2 * state->expected_duration + USECS_PER_SEC : 0;

	return state->data_timestamp != NEVER &&
		   now - state->data_timestamp <= table->freshness + grace;
}

static const char *
upstream_trouble(const Materialized *table)
{
	ListCell *cell;

	foreach(cell, graph_all_inputs(table->table))
	{
		const Materialized *upstream = schedule_read(lfirst_oid(cell));
		const char *trouble = NULL;

		if (upstream == NULL)
			continue;
		if (upstream->materialization->suspended)
			trouble = "is suspended";
		else if (upstream->state->failures > 0)
			trouble = "is failing";
		else if (upstream->ticks && upstream->freshness >= table->freshness)
			trouble = "is refreshed only on its own ticks";
		if (trouble != NULL)
			return psprintf("upstream table %s %s", sql_table(upstream->table), trouble);
	}
	return NULL;
}

/* Why the table is stale, or will be; NULL if all is well. */
static const char *
reason_for(const Materialized *table, bool fresh)
{
	const char *trouble;

	if (table->materialization->suspended)
		return "it is suspended";
	if (table->state->failures > 0)
		return psprintf("its refresh fails: %s", table->state->last_error);
	if (!shared_is_available())
		return "no worker runs, as distbucket is not in shared_preload_libraries";
	if (settings_max_workers == 0)
		return "no worker runs, as distbucket.max_workers is 0";
	if (!schedule_can_keep_up(table))
		return psprintf("a refresh takes about %.3f s, which is too long for its freshness",
						(double) table->state->expected_duration / USECS_PER_SEC);
	if (fresh)
		return NULL;

	trouble = upstream_trouble(table);
	if (trouble != NULL)
		return trouble;
	if (RecoveryInProgress())
		return "this is a standby, and the primary has not sent a later refresh";
	if (slots_is_refreshing(table->table))
		return "a refresh is running";
	if (table->state->restored_by != 0)
		return "it waits for its restore to end";
	return "it waits for a free worker, or for a lock";
}

static Datum
text_or_null(const char *value, bool *isnull)
{
	*isnull = value == NULL;
	return value != NULL ? CStringGetTextDatum(value) : (Datum) 0;
}

static Datum
time_or_null(TimestampTz value, bool *isnull)
{
	*isnull = TIMESTAMP_NOT_FINITE(value);
	return TimestampTzGetDatum(value);
}

PG_FUNCTION_INFO_V1(distbucket_list_materialized);

Datum
distbucket_list_materialized(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, anchor_list(ANCHOR_MATERIALIZED))
	{
		Oid oid = ((Anchor *) lfirst(cell))->table;
		const Materialized *table = system_is_visible(oid) ? schedule_read(oid) : NULL;
		TimestampTz now = GetCurrentTimestamp();
		Datum values[11];
		bool nulls[lengthof(values)] = {0};
		TimestampTz next;

		if (table == NULL)
			continue;
		next = schedule_next_refresh(table);
		values[0] = ObjectIdGetDatum(oid);
		values[1] = CStringGetTextDatum(definition_mode_name(table->materialization->mode));
		values[2] = text_or_null(mode_reason_of(table), &nulls[2]);
		values[3] = IntervalPGetDatum(definition_freshness(table->materialization));
		values[4] = CStringGetTextDatum(status_of(table));
		values[5] = time_or_null(table->state->data_timestamp, &nulls[5]);
		values[6] = time_or_null(next == NEVER ? now : next, &nulls[6]);
		values[7] = BoolGetDatum(is_fresh(table, now));
		values[8] = text_or_null(reason_for(table, is_fresh(table, now)), &nulls[8]);
		values[9] = text_or_null(table->state->last_error, &nulls[9]);
		values[10] = ObjectIdGetDatum(table->materialization->view);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
