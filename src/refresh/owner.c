/*
 * owner.c
 *	  Run a materialized table's query the same way, whoever asks for it.
 *
 * That is as the table's owner, in a security-restricted operation, with a fixed
 * search path and the settings that the table was created under.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/system.h"
#include "refresh/owner.h"

/* The settings that can change a query's result. The first few are always recorded. */
static const char *const recorded_settings[] = {
	"TimeZone",
	"DateStyle",
	"IntervalStyle",
	"extra_float_digits",
	"bytea_output",
	"lc_monetary",
	"lc_numeric",
	"lc_time",
	"default_text_search_config",
	"quote_all_identifiers",
	"xmlbinary",
	"xmloption",
	"array_nulls",
};
#define ALWAYS_RECORDED 5

/* A locale may be missing where a dump is restored, so it is kept only if the session set it. */
List *
owner_current_settings(void)
{
	List *settings = NIL;

	for (size_t i = 0; i < lengthof(recorded_settings); i++)
	{
		char *name = pstrdup(recorded_settings[i]);
		char *value = pstrdup(GetConfigOption(name, false, false));

		if (i < ALWAYS_RECORDED || strcmp(value, GetConfigOptionResetString(name)) != 0)
			settings = lappend(settings, makeDefElem(name, (Node *) makeString(value), -1));
	}
	return settings;
}

Scope
owner_become(Oid table, const Materialization *materialization)
{
	Oid owner = system_owner(table);
	Scope scope;

	if (system_owner(materialization->view) != owner)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("materialized table \"%s\" and its view \"%s\" have different owners",
					   get_rel_name(table), get_rel_name(materialization->view)),
				errhint("Give the view the table's owner."));

	scope = scope_enter_as(owner);
	scope_set("row_security", "on");
	for (size_t i = 0; i < lengthof(recorded_settings); i++)
	{
		DefElem *setting = definition_find_option(materialization->settings, recorded_settings[i]);

		scope_set(recorded_settings[i], setting != NULL ? defGetString(setting) : NULL);
	}
	return scope;
}
