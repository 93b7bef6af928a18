/*
 * object_access.c
 *	  The hook for objects that are created, altered, truncated or dropped.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"

#include "commands/follow_names.h"
#include "ddl/parallel_restore.h"
#include "distribution/partition/domain_checks.h"
#include "distribution/rewrite/predicate_locks.h"
#include "drop/drops.h"
#include "hooks/hooks.h"

static object_access_hook_type previous_hook;

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *argument)
{
	if (previous_hook != NULL)
		previous_hook(access, class, object, column, argument);

	/* These two come with every query, and change nothing. */
	if (access == OAT_FUNCTION_EXECUTE || access == OAT_NAMESPACE_SEARCH)
		return;
	drops_on_object_access(access, class, object, column, argument);
	predicate_locks_on_object_access(access, class, object, column, argument);
	domains_on_object_access(access, class, object, column, argument);
	follow_names_on_object_access(access, class, object, column);
	parallel_restore_on_object_access(access, object);
}

void
hooks_install_object_access(void)
{
	previous_hook = object_access_hook;
	object_access_hook = on_object_access;
}
