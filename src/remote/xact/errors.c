/*
 * errors.c
 *	  Reword another server's errors about a bucket, in terms of the table here.
 *
 * The detail of a broken constraint has the failing row or key. PostgreSQL leaves
 * out what the current user may not read. But another server knows only the role
 * of the user mapping, which may read everything, and postgres_fdw passes its
 * detail on. That would show hidden columns to a role that writes through a view,
 * or that may only insert.
 *
 * An error context callback does the work, as it runs before anything can catch or
 * log the error.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/pg_catalog_access.h"
#include "remote/bucket/holder.h"
#include "remote/bucket/remote.h"
#include "remote/xact/errors.h"

static bool
may_read_all(Oid relation)
{
	return pg_class_aclcheck(relation, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck_all(relation, GetUserId(), ACL_SELECT, ACLMASK_ALL) == ACLCHECK_OK;
}

static char *
replace(const char *message, const char *from, const char *to)
{
	return TextDatumGetCString(
		DirectFunctionCall3Coll(replace_text, C_COLLATION_OID, CStringGetTextDatum(message),
								CStringGetTextDatum(from), CStringGetTextDatum(to)));
}

/*
 * Puts the names of the table and its constraint into the error. The message may be in any
 * language, so this goes by the names in it.
 */
static void
name_own_constraint(const ErrorData *error, const Remote *remote, Oid table)
{
	char *message = error->message;
	const char *constraint = NULL;
	ListCell *cell;

	foreach(cell, catalog_indexes(table))
	{
		const char *name = get_rel_name(lfirst_oid(cell));

		if (strstr(message, remote_index_name(remote, name)) == NULL)
			continue;
		message = replace(message, remote_index_name(remote, name), name);
		constraint = name;
	}
	foreach(cell, catalog_dependents(RelationRelationId, table, ConstraintRelationId))
	{
		const char *name = get_constraint_name(lfirst_oid(cell));

		if (error->sqlerrcode == ERRCODE_CHECK_VIOLATION &&
			strstr(message, psprintf("\"%s\"", name)) != NULL)
			constraint = name;
	}

	errmsg_internal("%s", replace(message, remote->name, get_rel_name(table)));
	err_generic_string(PG_DIAG_SCHEMA_NAME, get_namespace_name(get_rel_namespace(table)));
	err_generic_string(PG_DIAG_TABLE_NAME, get_rel_name(table));
	if (constraint != NULL)
		err_generic_string(PG_DIAG_CONSTRAINT_NAME, constraint);
}

static void
reword_for(const ErrorData *error, Oid bucket)
{
	const Remote *remote = remote_of(bucket);
	Oid table = catalog_root(bucket);

	if (remote == NULL)
		return;
	if (error->sqlerrcode == ERRCODE_UNDEFINED_TABLE)
	{
		errdetail("A copy of this database may have adopted table \"%s\", or the original may "
				  "have moved the bucket.",
				  get_rel_name(table));
		holder_hint_adopt(table);
		return;
	}
	name_own_constraint(error, remote, table);
	if (error->detail != NULL && !may_read_all(table) && !may_read_all(bucket))
		errdetail("The row is not shown, as you may not read all of the table's columns.");
}

static void
reword(void *table)
{
	MemoryContext caller;
	ErrorData *error;

	if (table == NULL ||
		(ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION &&
		 geterrcode() != ERRCODE_UNDEFINED_TABLE))
		return;
	caller = MemoryContextSwitchTo(CurTransactionContext);
	error = CopyErrorData();
	if (error->funcname != NULL && (strncmp(error->funcname, "pgfdw_", 6) == 0 ||
									strcmp(error->funcname, "remote_command_check") == 0))
		reword_for(error, DatumGetObjectId(PointerGetDatum(table)));
	MemoryContextSwitchTo(caller);
}

/*
 * Has errors about the foreign table reworded, until errors_end. The caller provides the guard's
 * memory.
 */
void
errors_begin(ErrorContextCallback *guard, Oid foreign_table)
{
	*guard = (ErrorContextCallback){error_context_stack, reword,
									DatumGetPointer(ObjectIdGetDatum(foreign_table))};
	error_context_stack = guard;
}

void
errors_end(const ErrorContextCallback *guard)
{
	error_context_stack = guard->previous;
}
