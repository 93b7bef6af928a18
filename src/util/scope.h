/*
 * scope.h
 *	  Running code as another user, under other settings, or in a subtransaction.
 */
#ifndef DISTBUCKET_SCOPE_H
#define DISTBUCKET_SCOPE_H

#define SCOPE_FIXED_PATH "pg_catalog, pg_temp"

/* An error ends a scope by itself, as the transaction or subtransaction aborts. */
typedef struct Scope
{
	Oid user;
	int security_context;
	int nest_level;
} Scope;

extern Scope scope_enter(void);
extern Scope scope_enter_qualified(void);
extern Scope scope_enter_portable(void);
extern Scope scope_enter_as(Oid user);
extern Scope scope_enter_as_with_path(Oid user);
extern Scope scope_enter_above_row_security(void);
extern void scope_set(const char *name, const char *value);
extern void scope_leave(Scope scope);

extern ErrorData *scope_try(void (*body)(void *), void *argument);
extern ErrorData *scope_try_optional(void (*body)(void *), void *argument);

#endif
