/*
 * definition_trigger.c
 *	  Keep definitions in the arguments of statement triggers.
 *
 * A trigger is a schema object: it is in every dump, schema-only ones too, is
 * restored after the table's rows and indexes, and is renamed, moved and
 * dropped with its table. So there is no second copy to keep true. Columns
 * are named in its UPDATE OF list and other objects in its WHEN condition,
 * where PostgreSQL follows their renames.
 *
 * A definition trigger is known by its function, not by its name. The arguments are
 * 'name=value' strings that begin with the format's version. Users can create
 * such triggers, so what is read here is untrusted. Reading takes no lock on
 * the table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "catalog/catalog_cache.h"
#include "catalog/definition_trigger.h"
#include "catalog/extension.h"
#include "catalog/pg_catalog_access.h"
#include "compat.h"
#include "definition.h"
#include "util/scope.h"
#include "util/sql.h"

#define FORMAT_VERSION 1

static const char *const functions[DEFINITION_KINDS] = {
	[DEFINITION_LAYOUT] = "layout",		   [DEFINITION_MATERIALIZED] = "materialized",
	[DEFINITION_TYPES] = "helper_types",   [DEFINITION_ICEBERG] = "iceberg_schema",
	[DEFINITION_REMOTE] = "remote_bucket",
};

static List *
split_arguments(const bytea *packed, int count)
{
	const char *next = VARDATA_ANY(packed);
	List *arguments = NIL;

	for (int i = 0; i < count; i++, next += strlen(next) + 1)
	{
		size_t length = strcspn(next, "=");

		arguments = definition_trigger_add_argument(arguments, pnstrdup(next, length),
													next[length] == '=' ? next + length + 1 : "");
	}
	return arguments;
}

/* Decodes a row of pg_trigger. Returns NULL for no definition trigger, or one of another format. */
static DefinitionTrigger *
decode(Relation catalog, HeapTuple tuple)
{
	Form_pg_trigger form = (Form_pg_trigger) GETSTRUCT(tuple);
	DefinitionTrigger *def_trigger;
	Datum when;
	bool isnull;
	int kind = 0;

	while (kind < DEFINITION_KINDS && form->tgfoid != extension_function(functions[kind]))
		kind++;
	if (kind == DEFINITION_KINDS || TRIGGER_FOR_ROW(form->tgtype))
		return NULL;

	def_trigger = palloc0(sizeof(DefinitionTrigger));
	def_trigger->kind = kind;
	def_trigger->trigger = form->oid;
	def_trigger->table = form->tgrelid;
	def_trigger->name = pstrdup(NameStr(form->tgname));
	def_trigger->disabled = form->tgenabled == TRIGGER_DISABLED;
	def_trigger->arguments =
		split_arguments(DatumGetByteaPP(heap_getattr(tuple, Anum_pg_trigger_tgargs,
													 RelationGetDescr(catalog), &isnull)),
						form->tgnargs);
	for (int i = 0; i < form->tgattr.dim1; i++)
	{
		char *column = get_attname(form->tgrelid, form->tgattr.values[i], true);

		if (column == NULL)
			return NULL; /* the table was dropped just now */
		def_trigger->columns = lappend(def_trigger->columns, column);
	}
	when = heap_getattr(tuple, Anum_pg_trigger_tgqual, RelationGetDescr(catalog), &isnull);
	if (kind == DEFINITION_MATERIALIZED && !isnull)
		def_trigger->when = stringToNode(TextDatumGetCString(when));
	return definition_trigger_get_number(def_trigger, "version") == FORMAT_VERSION ? def_trigger
																				   : NULL;
}

/*
 * Finds the first definition trigger among the triggers with this value in a column, and
 * with this function if one is given.
 */
static DefinitionTrigger *
find(Oid index, AttrNumber column, Oid value, Oid function)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	DefinitionTrigger *def_trigger = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
	scan = systable_beginscan(catalog, index, true, NULL, 1, &key);
	while (def_trigger == NULL && (tuple = systable_getnext(scan)) != NULL)
	{
		if (!OidIsValid(function) || ((Form_pg_trigger) GETSTRUCT(tuple))->tgfoid == function)
			def_trigger = decode(catalog, tuple);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return def_trigger;
}

static void *
read_trigger(CacheKey key)
{
	return find(TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid, key.relation, key.object);
}

static void *
copy_trigger(const void *value)
{
	const DefinitionTrigger *original = value;
	DefinitionTrigger *copy = palloc(sizeof(DefinitionTrigger));
	ListCell *cell;

	*copy = *original;
	copy->name = pstrdup(original->name);
	copy->arguments = copyObjectImpl(original->arguments);
	copy->when = copyObjectImpl(original->when);
	copy->columns = NIL;
	foreach(cell, original->columns)
		copy->columns = lappend(copy->columns, pstrdup(lfirst(cell)));
	return copy;
}

/* Returns the table's latest definition trigger of a kind, or NULL. The caller may change it. */
DefinitionTrigger *
definition_trigger_read(Oid table, DefinitionKind kind)
{
	CacheKey key = {table, CACHE_DEFINITION + kind, InvalidOid};

	/* The extension may have been created just now. */
	AcceptInvalidationMessages();
	key.object = extension_function(functions[kind]);
	return OidIsValid(key.object) ? catalog_cache_get(key, read_trigger, copy_trigger) : NULL;
}

DefinitionTrigger *
definition_trigger_by_oid(Oid trigger)
{
	return find(TriggerOidIndexId, Anum_pg_trigger_oid, trigger, InvalidOid);
}

/* Lists all definition triggers of a kind in this database. */
List *
definition_trigger_list(DefinitionKind kind)
{
	List *def_triggers = NIL;
	ListCell *cell;

	foreach(cell, catalog_dependents(ProcedureRelationId, extension_function(functions[kind]),
									 TriggerRelationId))
	{
		DefinitionTrigger *def_trigger = definition_trigger_by_oid(lfirst_oid(cell));

		if (def_trigger != NULL && def_trigger->kind == kind)
			def_triggers = lappend(def_triggers, def_trigger);
	}
	return def_triggers;
}

/* Does the table have a trigger with this kind's function? Reads only the relation cache. */
bool
definition_trigger_is_on(Relation table, DefinitionKind kind)
{
	Oid function = table->trigdesc != NULL ? extension_function(functions[kind]) : InvalidOid;

	for (int i = 0; OidIsValid(function) && i < table->trigdesc->numtriggers; i++)
	{
		if (table->trigdesc->triggers[i].tgfoid == function)
			return true;
	}
	return false;
}

/* Creates a trigger. "when" is an analyzed condition in place of the statement's, or NULL. */
static void
create_trigger(Oid table, CreateTrigStmt *statement, const char *text, Node *when, char firing)
{
	Scope scope = scope_enter_qualified();
	ObjectAddress trigger =
		CreateTriggerFiringOn(statement, text, table, InvalidOid, InvalidOid, InvalidOid,
							  InvalidOid, InvalidOid, when, false, false, firing);

	if (when != NULL)
		recordDependencyOnExpr(&trigger, when, NIL, DEPENDENCY_NORMAL);
	CommandCounterIncrement();
	scope_leave(scope);
}

/*
 * Chooses when a definition trigger fires. Some also protect their table against writes.
 * No replication role may pass those, but a user may disable them.
 */
static char
firing_for(DefinitionKind kind, const DefinitionTrigger *old)
{
	if (kind != DEFINITION_MATERIALIZED && kind != DEFINITION_REMOTE)
		return TRIGGER_FIRES_ON_ORIGIN;
	return old != NULL && old->disabled ? TRIGGER_DISABLED : TRIGGER_FIRES_ALWAYS;
}

static void
write_trigger(Oid table, DefinitionKind kind, const char *events, const char *condition, Node *when,
			  List *arguments)
{
	DefinitionTrigger *old = definition_trigger_read(table, kind);
	char *name = old != NULL ? old->name : psprintf("distbucket_%s", functions[kind]);
	char *text =
		psprintf("CREATE %sTRIGGER %s BEFORE %s ON %s FOR EACH STATEMENT %s "
				 "EXECUTE FUNCTION distbucket.%s()",
				 old != NULL ? "OR REPLACE " : "", quote_identifier(name), events, sql_table(table),
				 condition != NULL ? psprintf("WHEN (%s)", condition) : "", functions[kind]);
	CreateTrigStmt *statement = castNode(CreateTrigStmt, sql_parse(text));
	ListCell *cell;

	foreach(cell,
			list_concat(definition_trigger_add_number(NIL, "version", FORMAT_VERSION), arguments))
	{
		DefElem *argument = lfirst(cell);

		statement->args =
			lappend(statement->args,
					makeString(psprintf("%s=%s", argument->defname, defGetString(argument))));
	}

	create_trigger(table, statement, text, when, firing_for(kind, old));
}

/* Creates or replaces a definition trigger. Waits for the table's writers, but not its readers. */
void
definition_trigger_write(Oid table, DefinitionKind kind, const char *events, const char *condition,
						 List *arguments)
{
	write_trigger(table, kind, events, condition, NULL, arguments);
}

/*
 * Works like definition_trigger_write(), for a condition that holds the owner's code. Parsing that
 * again would run the checks of its literals as the caller.
 */
void
definition_trigger_write_analyzed(Oid table, DefinitionKind kind, const char *events, Node *when,
								  List *arguments)
{
	write_trigger(table, kind, events, NULL, when, arguments);
}

/* Creates one of our triggers that hold no definition. It fires in every replication role. */
void
create_statement_trigger(Oid table, const char *name, const char *events, const char *level,
						 const char *function)
{
	char *text =
		psprintf("CREATE TRIGGER %s BEFORE %s ON %s FOR EACH %s EXECUTE FUNCTION distbucket.%s()",
				 name, events, sql_table(table), level, function);

	create_trigger(table, castNode(CreateTrigStmt, sql_parse(text)), text, NULL,
				   TRIGGER_FIRES_ALWAYS);
}

void
definition_trigger_drop(Oid table, DefinitionKind kind)
{
	DefinitionTrigger *def_trigger = definition_trigger_read(table, kind);

	if (def_trigger == NULL)
		return;
	performDeletion(&(ObjectAddress){TriggerRelationId, def_trigger->trigger, 0}, DROP_RESTRICT,
					PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

/* Appends a 'name=value' argument. A NULL value adds nothing. */
List *
definition_trigger_add_argument(List *arguments, const char *name, const char *value)
{
	if (value == NULL)
		return arguments;
	return lappend(arguments, makeDefElem(pstrdup(name), (Node *) makeString(pstrdup(value)), -1));
}

/* Appends a numeric argument. Zero adds nothing, as that is what a missing number reads as. */
List *
definition_trigger_add_number(List *arguments, const char *name, int64 value)
{
	return definition_trigger_add_argument(arguments, name,
										   value != 0 ? psprintf(INT64_FORMAT, value) : NULL);
}

/* Appends options. Each takes two arguments, so that its name and its value can be any text. */
List *
definition_trigger_add_options(List *arguments, const char *name, List *options)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		arguments = definition_trigger_add_argument(arguments, name, option->defname);
		arguments = definition_trigger_add_argument(arguments, "value", defGetString(option));
		arguments = definition_trigger_add_argument(arguments, "of", option->defnamespace);
	}
	return arguments;
}

char *
definition_trigger_get(const DefinitionTrigger *def_trigger, const char *name)
{
	DefElem *argument = definition_find_option(def_trigger->arguments, name);

	return argument != NULL ? defGetString(argument) : NULL;
}

int64
definition_trigger_get_number(const DefinitionTrigger *def_trigger, const char *name)
{
	const char *value = definition_trigger_get(def_trigger, name);

	return value != NULL ? strtoll(value, NULL, 10) : 0;
}

List *
definition_trigger_get_options(const DefinitionTrigger *def_trigger, const char *name)
{
	List *options = NIL;
	DefElem *current = NULL;
	ListCell *cell;

	foreach(cell, def_trigger->arguments)
	{
		DefElem *argument = lfirst(cell);

		if (strcmp(argument->defname, name) == 0)
		{
			options = definition_trigger_add_argument(options, defGetString(argument), "");
			current = llast(options);
		}
		else if (current != NULL && strcmp(argument->defname, "value") == 0)
			current->arg = argument->arg;
		else if (current != NULL && strcmp(argument->defname, "of") == 0)
			current->defnamespace = defGetString(argument);
		else
			current = NULL;
	}
	return options;
}
