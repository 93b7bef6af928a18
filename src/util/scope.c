/*
 * scope.c
 *	  Run code as another user, under other settings, or in a subtransaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/resowner.h"

#include "util/scope.h"

/* Saves the user and opens a GUC nest level, for scope_leave() to restore. */
Scope
scope_enter(void)
{
	Scope scope;

	GetUserIdAndSecContext(&scope.user, &scope.security_context);
	scope.nest_level = NewGUCNestLevel();
	return scope;
}

/* Sets a GUC until the current scope is left. A NULL value stands for the session's default. */
void
scope_set(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

/*
 * Enters a scope in which names outside pg_catalog are printed with their schema, and
 * found only with it.
 */
Scope
scope_enter_qualified(void)
{
	Scope scope = scope_enter();

	scope_set("search_path", SCOPE_FIXED_PATH);
	return scope;
}

/*
 * Enters a scope in which values are printed in a form that reads back exactly, and
 * times are in UTC.
 */
Scope
scope_enter_portable(void)
{
	Scope scope = scope_enter();

	scope_set("DateStyle", "ISO");
	scope_set("IntervalStyle", "postgres");
	scope_set("TimeZone", "UTC");
	scope_set("extra_float_digits", "3");
	scope_set("array_nulls", "on");
	scope_set("xmloption", "content");
	return scope;
}

static Scope
become(Oid user, Scope scope)
{
	SetUserIdAndSecContext(user, scope.security_context | SECURITY_LOCAL_USERID_CHANGE |
									 SECURITY_RESTRICTED_OPERATION);
	return scope;
}

/*
 * Enters a restricted operation as the user, with a fixed search path. What runs here
 * cannot act with the caller's rights, then or later.
 */
Scope
scope_enter_as(Oid user)
{
	return become(user, scope_enter_qualified());
}

/* Like scope_enter_as(), but under the caller's search path, which index functions may rely on. */
Scope
scope_enter_as_with_path(Oid user)
{
	return become(user, scope_enter());
}

/* Enters a scope in which FORCE ROW LEVEL SECURITY does not hide rows from their owner. */
Scope
scope_enter_above_row_security(void)
{
	Scope scope = scope_enter_qualified();

	SetUserIdAndSecContext(scope.user, scope.security_context | SECURITY_NOFORCE_RLS);
	return scope;
}

/* Restores the user and the settings that were in force before the scope. */
void
scope_leave(Scope scope)
{
	AtEOXact_GUC(false, scope.nest_level);
	SetUserIdAndSecContext(scope.user, scope.security_context);
}

/* Runs the body in a subtransaction. If it fails, that is undone and the error returned. */
ErrorData *
scope_try(void (*body)(void *), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		body(argument);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

/* Like scope_try(), for work that can be done without. A cancel still ends the statement. */
ErrorData *
scope_try_optional(void (*body)(void *), void *argument)
{
	ErrorData *error = scope_try(body, argument);

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error;
}
