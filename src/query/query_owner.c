/*
 * query_owner.c
 *	  Run a materialized table's query the same way, whoever asks for it.
 *
 * That is as the table's owner, in a security-restricted operation, with a fixed
 * search path and the settings that the table was created under.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/pg_catalog_access.h"
#include "catalog/run_as.h"
#include "compat.h"
#include "query/query_owner.h"
#include "util/sql.h"

/* The settings that can change a query's result. The first few name locales. */
static const char *const recorded_settings[] = {
	"lc_monetary",
	"lc_numeric",
	"lc_time",
	"TimeZone",
	"timezone_abbreviations",
	"DateStyle",
	"IntervalStyle",
	"extra_float_digits",
	"bytea_output",
	"default_text_search_config",
	"quote_all_identifiers",
	"xmlbinary",
	"xmloption",
	"array_nulls",
};
#define LOCALE_SETTINGS 3

/* A locale may be missing where a dump is restored, so the server's own is not recorded. */
List *
query_owner_current_settings(void)
{
	List *settings = NIL;

	for (size_t i = 0; i < lengthof(recorded_settings); i++)
	{
		char *name = pstrdup(recorded_settings[i]);
		char *value = pstrdup(GetConfigOption(name, false, false));

		if (i >= LOCALE_SETTINGS || compat_find_setting(name)->source >= PGC_S_DATABASE)
			settings = lappend(settings, makeDefElem(name, (Node *) makeString(value), -1));
	}
	return settings;
}

/* Those in effect. One that is not recorded can differ from one refresh to the next. */
char *
query_owner_locales(void)
{
	List *locales = NIL;

	for (int i = 0; i < LOCALE_SETTINGS; i++)
		locales = lappend(locales, pstrdup(GetConfigOption(recorded_settings[i], false, false)));
	return sql_join(locales, " ");
}

/* Returns a text that differs whenever a setting does that can change a query's result. */
char *
query_owner_describe_settings(void)
{
	StringInfoData text;

	initStringInfo(&text);
	for (size_t i = 0; i < lengthof(recorded_settings); i++)
	{
		appendStringInfoString(&text, GetConfigOption(recorded_settings[i], false, false));
		appendStringInfoChar(&text, '\n');
	}
	return text.data;
}

#define PATH_HINT                                                                                  \
	"A refresh runs with search_path set to \"" SCOPE_FIXED_PATH "\". Qualify the name with its "  \
	"schema in the function's body, or use ALTER FUNCTION ... SET search_path."

/*
 * Adds a hint to an error about a name that a function's body could not find under the fixed
 * search path. This is an error context callback. The query itself is stored with OIDs.
 */
void
query_owner_hint_at_path(void *unused)
{
	int code = geterrcode();

	if ((code == ERRCODE_UNDEFINED_FUNCTION || code == ERRCODE_UNDEFINED_TABLE ||
		 code == ERRCODE_UNDEFINED_OBJECT) &&
		getinternalerrposition() > 0 && strcmp(namespace_search_path, SCOPE_FIXED_PATH) == 0)
		errhint("%s", PATH_HINT);
}

/* Returns the text to record for an error: its message, and the hint above if it has that. */
char *
query_owner_error_text(const ErrorData *error)
{
	if (error->hint != NULL && strcmp(error->hint, PATH_HINT) == 0)
		return psprintf("%s. %s", error->message, error->hint);
	return error->message;
}

Scope
query_owner_become(Oid table, const MatTableDef *materialization)
{
	Oid owner = catalog_owner(table);
	Scope scope;

	if (catalog_owner(materialization->view) != owner)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("materialized table \"%s\" and its view \"%s\" have different owners",
					   get_rel_name(table), get_rel_name(materialization->view)),
				errhint("Give the view the table's owner."));

	scope = run_as_owner(table);
	scope_set("search_path", SCOPE_FIXED_PATH);
	scope_set("row_security", "on");
	for (size_t i = 0; i < lengthof(recorded_settings); i++)
	{
		const char *name = recorded_settings[i];
		DefElem *setting = definition_find_option(materialization->settings, name);

		/* Setting the abbreviations reads a file. */
		if (setting == NULL)
			scope_set(name, NULL);
		else if (strcmp(defGetString(setting), GetConfigOption(name, false, false)) != 0)
			scope_set(name, defGetString(setting));
	}
	return scope;
}
