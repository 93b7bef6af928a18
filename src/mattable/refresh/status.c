/*
 * status.c
 *	  The functions behind distbucket.materialized_tables and refresh_history: is each
 *	  table fresh, and if not, why? They take no lock on any of them.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/definition_trigger.h"
#include "catalog/dependency_graph.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/write_protection.h"
#include "mattable/frozen/frozen_condition.h"
#include "mattable/schedule/lock_waits.h"
#include "mattable/schedule/schedule.h"
#include "mattable/schedule/ticks.h"
#include "settings.h"
#include "util/shared.h"
#include "util/sql.h"
#include "util/worker_slots.h"

/* An error's text can quote the rows of a source, so other roles than the owner's get its code. */
static const char *
visible_error(Oid table, const char *message, int code)
{
	Form_pg_class form = message != NULL ? catalog_class_as_of(table, NULL) : NULL;

	if (message == NULL || (form != NULL && has_privs_of_role(GetUserId(), form->relowner)))
		return message;
	return code != 0 ? psprintf("SQLSTATE %s", unpack_sql_state(code)) : "SQLSTATE unknown";
}

static const char *
last_error_of(const MatTable *table)
{
	return visible_error(table->table, table->state->last_error, table->state->error_code);
}

static const char *
status_of(const MatTable *table)
{
	if (table->materialization->suspended)
		return "SUSPENDED";
	if (table->state->failures > 0)
		return "FAILING";
	return table->state->refreshed_at == NEVER ? "INITIALIZING" : "ACTIVE";
}

static const char *
mode_reason_of(const MatTable *table)
{
	if (table->materialization->mode == REFRESH_CONTINUOUS && table->state->obstacle != NULL)
		return psprintf("refreshed in full for now: %s", table->state->obstacle);
	return table->materialization->mode_reason;
}

/* Why the table's rows may be other than its query's, as of any time; or NULL. */
static const char *
doubt_about(const MatTable *table)
{
	if (write_protection_is_down(table->table, table->state))
		return "is open to other writers, or has not been refreshed since it was";
	return table->state->needs_full_refresh ? "has not been refreshed since its definition changed"
											: NULL;
}

/* The same, if it concerns the table or one upstream of it. */
static const char *
find_doubt(const MatTable *table)
{
	const char *doubt = doubt_about(table);
	ListCell *cell;

	if (doubt != NULL)
		return psprintf("it %s", doubt);
	foreach(cell, graph_all_inputs(table->table))
	{
		const MatTable *upstream = schedule_read(lfirst_oid(cell));

		if (upstream != NULL && (doubt = doubt_about(upstream)) != NULL)
			return psprintf("upstream table %s %s", sql_table(upstream->table), doubt);
	}
	return NULL;
}

/* A tick's refresh only begins when the freshness has run out, so it gets time to finish. */
static bool
is_recent(const MatTable *table, TimestampTz now)
{
	const RefreshState *state = table->state;
	int64 grace = table->ticks ? 2 * state->expected_duration + USECS_PER_SEC : 0;

	return state->data_timestamp != NEVER &&
		   now - state->data_timestamp <= table->freshness + grace;
}

static const char *
upstream_trouble(const MatTable *table)
{
	ListCell *cell;

	foreach(cell, graph_all_inputs(table->table))
	{
		const MatTable *upstream = schedule_read(lfirst_oid(cell));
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
reason_for(const MatTable *table, bool recent, const char *doubt)
{
	const char *trouble;

	if (table->materialization->suspended)
		return table->state->failures > 0 && table->state->error_code == ERRCODE_CRASH_SHUTDOWN
				   ? "it is suspended, after its refresh crashed the server"
				   : "it is suspended";
	if (table->state->failures > 0)
		return psprintf("its refresh fails: %s", last_error_of(table));
	if (recent && doubt != NULL)
		return doubt;
	if (!shared_is_available())
		return "no worker runs, as distbucket is not in shared_preload_libraries";
	if (settings_max_workers == 0)
		return "no worker runs, as distbucket.max_workers is 0";
	trouble = recent ? NULL : lock_waits_describe(table->table);
	if (trouble != NULL)
		return psprintf("it waits for %s", trouble);
	if (!schedule_can_keep_up(table))
		return psprintf("a refresh takes about %.3f s, which is too long for its freshness",
						(double) table->state->expected_duration / USECS_PER_SEC);
	if (recent)
		return table->materialization->frozen != NULL && frozen_has_missed(table->table)
				   ? "rows froze while it was behind: see refresh_where"
				   : NULL;

	trouble = upstream_trouble(table);
	if (trouble != NULL)
		return trouble;
	if (RecoveryInProgress())
		return "this is a standby, and the primary has not sent a later refresh";
	trouble = table->ticks ? ticks_obstacle(table, horizon_of_transactions()) : NULL;
	if (trouble != NULL)
		return psprintf("its tick waits for %s", trouble);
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
	foreach(cell, definition_trigger_list(DEFINITION_MATERIALIZED))
	{
		Oid oid = ((DefinitionTrigger *) lfirst(cell))->table;
		const MatTable *table = catalog_is_monitored(oid) ? schedule_read(oid) : NULL;
		TimestampTz now = GetCurrentTimestamp();
		Datum values[11];
		bool nulls[lengthof(values)] = {0};
		TimestampTz next;
		bool recent;
		const char *doubt;

		if (table == NULL)
			continue;
		next = schedule_next_refresh(table);
		recent = is_recent(table, now);
		doubt = recent ? find_doubt(table) : NULL;
		values[0] = ObjectIdGetDatum(oid);
		values[1] = CStringGetTextDatum(definition_mode_name(table->materialization->mode));
		values[2] = text_or_null(mode_reason_of(table), &nulls[2]);
		values[3] = IntervalPGetDatum(definition_freshness(table->materialization));
		values[4] = CStringGetTextDatum(status_of(table));
		values[5] = time_or_null(table->state->data_timestamp, &nulls[5]);
		values[6] = time_or_null(next == NEVER ? now : next, &nulls[6]);
		values[7] = BoolGetDatum(recent && doubt == NULL);
		values[8] = text_or_null(reason_for(table, recent, doubt), &nulls[8]);
		values[9] = text_or_null(last_error_of(table), &nulls[9]);
		values[10] = ObjectIdGetDatum(table->materialization->view);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

static void
put_runs(ReturnSetInfo *result, Oid table)
{
	ListCell *cell;

	foreach(cell, refresh_state_read_runs(table, GetActiveSnapshot()))
	{
		const RefreshRun *run = lfirst(cell);
		Interval duration = {.time = run->duration};
		bool nulls[9] = {[8] = run->rows_read < 0};
		Datum values[] = {
			ObjectIdGetDatum(table),
			TimestampTzGetDatum(run->started_at),
			IntervalPGetDatum(&duration),
			CStringGetTextDatum(run->kind),
			Int64GetDatum(run->rows_inserted),
			Int64GetDatum(run->rows_deleted),
			text_or_null(visible_error(table, run->error, run->error_code), &nulls[6]),
			text_or_null(run->reason, &nulls[7]),
			Int64GetDatum(run->rows_read),
		};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
}

PG_FUNCTION_INFO_V1(distbucket_list_runs);

Datum
distbucket_list_runs(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, definition_trigger_list(DEFINITION_MATERIALIZED))
	{
		const DefinitionTrigger *def_trigger = lfirst(cell);

		if (catalog_is_monitored(def_trigger->table))
			put_runs((ReturnSetInfo *) fcinfo->resultinfo, def_trigger->table);
	}
	return (Datum) 0;
}
