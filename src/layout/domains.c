/*
 * domains.c
 *	  Refuse a new check on a domain if it rejects a bound that we have chosen.
 *
 * ALTER DOMAIN validates rows, but not partition bounds, and ours are not values of
 * any row. A restore does cast each bound to the domain. It would fail to attach the
 * bucket, and so leave the table without those rows. A NOT VALID check is restored last,
 * and so counts only once it is validated.
 *
 * The bounds are checked at commit, so that the same transaction can choose new ones
 * with REBUILD. The checks run as the domain's owner, as bounds are no secret.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_constraint.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/system.h"
#include "catalog/tables.h"
#include "compat.h"
#include "layout/domains.h"
#include "layout/layout.h"
#include "util/commit.h"
#include "util/restore.h"
#include "util/scope.h"
#include "util/sql.h"

static object_access_hook_type previous_access_hook;

/* InvalidOid unless the type exists and is a domain. */
static Oid
domain_owner(Oid type)
{
	HeapTuple tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type));
	Form_pg_type form = tuple != NULL ? (Form_pg_type) GETSTRUCT(tuple) : NULL;

	return form != NULL && form->typtype == TYPTYPE_DOMAIN ? form->typowner : InvalidOid;
}

static void
check_value(void *argument)
{
	const Const *value = argument;
	Scope scope = scope_enter_as_with_path(domain_owner(value->consttype));

	domain_check(value->constvalue, false, value->consttype, NULL, NULL);
	scope_leave(scope);
}

static void
check_part(Oid relation, Oid domain)
{
	const PartitionBoundSpec *bound = layout_bound(relation);
	Oid table = bound != NULL ? system_root(relation) : InvalidOid;
	ListCell *cell;

	if (bound == NULL || bound->upperdatums == NIL || tables_read_layout(table) == NULL)
		return;
	foreach(cell, list_concat_copy(bound->lowerdatums, bound->upperdatums))
	{
		Const *value = (Const *) lfirst_node(PartitionRangeDatum, cell)->value;

		if (value != NULL && value->consttype == domain &&
			scope_try_optional(check_value, value) != NULL)
			ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
					errmsg("a bound of table \"%s\" violates a new constraint of domain %s",
						   get_rel_name(table), format_type_be(domain)),
					errdetail("A dump of the table could not be restored."),
					errhint("Add the constraint and then run ALTER TABLE %s REBUILD, in one "
							"transaction.",
							sql_table(table)));
	}
}

/* A CommitAction, for a domain and those that are based on it. */
static void
check_bounds(Oid domain)
{
	ListCell *cell;

	check_stack_depth();
	CommandCounterIncrement();
	if (!OidIsValid(domain_owner(domain)))
		return;
	foreach(cell, system_dependents(TypeRelationId, domain, RelationRelationId))
		check_part(lfirst_oid(cell), domain);
	foreach(cell, system_dependents(TypeRelationId, domain, TypeRelationId))
		check_bounds(lfirst_oid(cell));
}

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *argument)
{
	ListCell *cell;

	if (previous_access_hook != NULL)
		previous_access_hook(access, class, object, column, argument);
	if ((access != OAT_POST_CREATE && access != OAT_POST_ALTER) || class != ConstraintRelationId ||
		restore_is_this_session())
		return;

	/* The current command has written the row. */
	foreach(cell, system_rows(ConstraintRelationId, ConstraintOidIndexId, Anum_pg_constraint_oid,
							  object, SnapshotSelf))
	{
		Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT((HeapTuple) lfirst(cell));

		if (OidIsValid(constraint->contypid) && constraint->convalidated)
			commit_before(check_bounds, constraint->contypid);
	}
}

void
domains_install(void)
{
	previous_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}
