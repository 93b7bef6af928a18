/*
 * time_zone.c
 *	  The property 'time-zone' of a materialized table.
 *
 * A table starts with the zone of the session that creates it, and only this property
 * changes that. It is stored as TimeZone among the settings that each refresh runs
 * under (see query/query_owner.c), and not with the other properties.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "pgtime.h"
#include "utils/lsyscache.h"

#include "catalog/definition_io.h"
#include "commands/time_zone.h"
#include "mattable/frozen/history.h"
#include "util/sql.h"

#define PROPERTY_TIME_ZONE "time-zone"
#define SETTING "TimeZone"

static DefElem *
stored_zone(const MatTableDef *materialization)
{
	return definition_find_option(materialization->settings, SETTING);
}

/*
 * Enters a scope with the time zone that the statement names, or else that of the
 * materialized table, which may be InvalidOid. An unknown zone is an error.
 */
Scope
time_zone_enter(const Statement *statement, Oid table)
{
	DefElem *zone = definition_find_option(statement->definition.properties, PROPERTY_TIME_ZONE);
	Scope scope = scope_enter();

	if (zone == NULL && OidIsValid(table))
		zone = stored_zone(definition_read_materialization(table));
	if (zone != NULL)
		scope_set(SETTING, defGetString(zone));

	/* The setting may be a number or an interval. What gets stored is the name of that zone. */
	scope_set(SETTING, pg_get_timezone_name(session_timezone));
	return scope;
}

/* Stores the zone that the statement names for a materialized table. Returns whether it is new. */
bool
time_zone_set(const Statement *statement, Oid table)
{
	DefElem *given = definition_find_option(statement->definition.properties, PROPERTY_TIME_ZONE);
	MatTableDef *materialization = given != NULL ? definition_read_materialization(table) : NULL;
	DefElem *stored;
	Scope scope;
	char *zone;

	if (materialization == NULL)
		return false;
	if (statement->kind == STATEMENT_RESET_PROPERTIES)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot reset the time zone of materialized table \"%s\"", get_rel_name(table)),
			errhint("Name another with SET ('" PROPERTY_TIME_ZONE "' = '...')."),
			sql_cursor(given->location));

	scope = time_zone_enter(statement, table);
	zone = pstrdup(pg_get_timezone_name(session_timezone));
	scope_leave(scope);

	stored = stored_zone(materialization);
	if (stored != NULL && strcmp(defGetString(stored), zone) == 0)
		return false;
	history_before_zone(table, zone);
	materialization->settings = definition_merge_options(
		materialization->settings, list_make1(makeDefElem(SETTING, (Node *) makeString(zone), -1)));
	definition_write_materialization(table, materialization);
	return true;
}

/* Returns the properties as the user sees them, with the time zone. */
List *
time_zone_add(List *properties, const MatTableDef *materialization)
{
	const DefElem *zone = stored_zone(materialization);

	if (zone == NULL)
		return properties;
	return definition_merge_options(properties,
									list_make1(makeDefElem(PROPERTY_TIME_ZONE, zone->arg, -1)));
}

/* Returns the properties as they are stored, without the time zone. */
List *
time_zone_remove(List *properties)
{
	return definition_remove_options(properties,
									 list_make1(makeDefElem(PROPERTY_TIME_ZONE, NULL, -1)));
}
