/*
 * run_as.c
 *	  Work on a table without lending its owner's functions another role's rights.
 *
 * Little can be done to a table without running code of its owner's. Merely loading
 * a partition key or an index folds its expressions, and sorting the bounds of
 * partitions calls the operator class. So whatever opens more of a table than its
 * catalog rows becomes the owner first. docs/architecture.md lists the places.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/dependency.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_index.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/pg_catalog_access.h"
#include "catalog/run_as.h"
#include "util/mute.h"

/* A call of run_as_each_owner that is in progress. */
typedef struct Step
{
	List *tables;
	Oid user;	   /* who it runs as outside of users' functions */
	int depth;	   /* of calls to users' functions */
	List *indexes; /* open, from open_expression_indexes */
} Step;

static Step *step;

/*
 * Did this role choose the search path? If not, another could slip a function in under one of
 * its own. A worker has the path that the database's owner chose.
 */
static bool
has_own_path(Oid role)
{
	return role == GetUserId() && MyBackendType != B_BG_WORKER;
}

/*
 * Becomes the table's owner, in a security-restricted operation. The search path is fixed,
 * unless it is the owner's. Notices can quote any of the owner's rows, so only the owner's
 * roles get them.
 */
Scope
run_as_owner(Oid table)
{
	Oid owner = catalog_owner(table);
	bool is_stranger = !has_privs_of_role(GetUserId(), owner);
	Scope scope = has_own_path(owner) ? scope_enter_as_with_path(owner) : scope_enter_as(owner);

	if (is_stranger)
		mute_client();
	return scope;
}

static Form_pg_proc
read_function(Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));

	if (tuple == NULL)
		elog(ERROR, "cache lookup failed for function %u", function);
	return (Form_pg_proc) GETSTRUCT(tuple);
}

/* Only a superuser can have made a function in C. A watched function is never inlined. */
bool
run_as_watches(Oid function)
{
	Oid language = step != NULL ? read_function(function)->prolang : InvalidOid;

	return OidIsValid(language) && language != ClanguageId && language != INTERNALlanguageId;
}

static void
switch_user(Oid user)
{
	Oid current;
	int security_context;

	GetUserIdAndSecContext(&current, &security_context);
	SetUserIdAndSecContext(user, security_context);
}

static List *
add_object(List *objects, ObjectAddresses *seen, Oid class, Oid object)
{
	ObjectAddress *address = palloc(sizeof(ObjectAddress));

	ObjectAddressSet(*address, class, object);
	if (object_address_present(address, seen))
		return objects;
	add_exact_object_address(address, seen);
	return lappend(objects, address);
}

/* Adds the objects that use this one, and those that it is a part of, as an index is of a table. */
static List *
add_users(List *objects, ObjectAddresses *seen, const ObjectAddress *object)
{
	ListCell *cell;

	foreach(cell, catalog_dependencies(false, object->classId, object->objectId))
	{
		Form_pg_depend edge = lfirst(cell);

		objects = add_object(objects, seen, edge->classid, edge->objid);
	}
	foreach(cell, catalog_dependencies(true, object->classId, object->objectId))
	{
		Form_pg_depend edge = lfirst(cell);

		if (edge->deptype == DEPENDENCY_AUTO || edge->deptype == DEPENDENCY_INTERNAL)
			objects = add_object(objects, seen, edge->refclassid, edge->refobjid);
	}
	return objects;
}

static bool
is_table(const ObjectAddress *object)
{
	return object->classId == RelationRelationId &&
		   (get_rel_relkind(object->objectId) == RELKIND_RELATION ||
			get_rel_relkind(object->objectId) == RELKIND_PARTITIONED_TABLE);
}

/* The tables that use a function, directly or through operators, types and the like. */
static List *
tables_using(Oid function)
{
	ObjectAddress start = {ProcedureRelationId, function, 0};
	ObjectAddresses *seen = new_object_addresses();
	List *objects = list_make1(&start);
	List *tables = NIL;

	for (int i = 0; i < list_length(objects); i++)
	{
		const ObjectAddress *object = list_nth(objects, i);

		if (is_table(object))
			tables = lappend_oid(tables, object->objectId);
		else
			objects = add_users(objects, seen, object);
	}
	return tables;
}

static List *
owners_of(List *tables)
{
	List *owners = NIL;
	ListCell *cell;

	foreach(cell, tables)
		owners = list_append_unique_oid(owners, catalog_owner(lfirst_oid(cell)));
	return owners;
}

static bool
all_have_rights_of(List *roles, Oid role)
{
	ListCell *cell;

	foreach(cell, roles)
	{
		if (!has_privs_of_role(lfirst_oid(cell), role))
			return false;
	}
	return true;
}

/*
 * A role for a function that the tables of all these owners use, or InvalidOid. We cannot tell
 * who chose the arguments of a call, so the role must lend no right to any who could have.
 */
static Oid
common_role(Form_pg_proc function, List *owners)
{
	ListCell *cell;

	if (all_have_rights_of(owners, function->proowner))
		return function->proowner;
	foreach(cell, owners)
	{
		if (all_have_rights_of(owners, lfirst_oid(cell)))
			return lfirst_oid(cell);
	}
	if (function->pronargs > 0)
		return InvalidOid;
	return list_member_oid(owners, function->proowner) ? function->proowner : linitial_oid(owners);
}

/* The owner of those of the step's tables that use the function. */
static Oid
role_for(Oid function)
{
	List *owners = owners_of(step->tables);
	Oid role = InvalidOid;

	if (list_length(owners) > 1)
		owners = owners_of(list_difference_oid(
			step->tables, list_difference_oid(step->tables, tables_using(function))));
	if (list_length(owners) == 1)
		role = linitial_oid(owners);
	else if (owners != NIL)
		role = common_role(read_function(function), owners);
	if (!OidIsValid(role))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot tell as which role to run function \"%s\"", get_func_name(function)),
				errdetail("A foreign key joins tables of different owners that may both use it."),
				errhint("Drop the foreign key, and add it again afterwards."));
	return role;
}

/* Switches the user for the length of an outermost call. An error switches back by itself. */
void
run_as_around_call(FmgrHookEventType event, const FmgrInfo *function)
{
	if (step == NULL)
		return;

	if (event == FHET_START)
	{
		if (step->depth++ == 0 && !read_function(function->fn_oid)->prosecdef)
			switch_user(role_for(function->fn_oid));
	}
	else if (--step->depth == 0 && event == FHET_END)
		switch_user(step->user);
}

/* Those with an expression or a predicate. Opening an index folds neither. */
static List *
open_expression_indexes(List *tables)
{
	List *indexes = NIL;
	ListCell *table;
	ListCell *cell;

	foreach(table, tables)
	{
		foreach(cell, catalog_rows(IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid,
								   lfirst_oid(table), NULL))
		{
			HeapTuple tuple = lfirst(cell);
			Relation index = NULL;

			if (!heap_attisnull(tuple, Anum_pg_index_indexprs, NULL) ||
				!heap_attisnull(tuple, Anum_pg_index_indpred, NULL))
				index = try_relation_open(((Form_pg_index) GETSTRUCT(tuple))->indexrelid,
										  AccessShareLock);
			if (index != NULL)
				indexes = lappend(indexes, index);
		}
	}
	return indexes;
}

/*
 * Expressions that were loaded with no function inlined would match no later query's. This
 * reads no catalog, so it is safe during an error.
 */
static void
unload_and_close(List *indexes)
{
	ListCell *cell;

	foreach(cell, indexes)
	{
		Relation index = lfirst(cell);

		index->rd_indexprs = index->rd_indpred = NIL;
		relation_close(index, NoLock);
	}
}

/*
 * Runs, as the given user, one of PostgreSQL's commands that opens the tables of several owners,
 * as those on foreign keys do. Each function that it calls runs as the owner of the table that
 * uses it. That works only for functions that are looked up during the command.
 */
void
run_as_each_owner(List *tables, Oid user, void (*body)(void *), void *argument)
{
	List *owners = owners_of(tables);
	Oid only_owner = list_length(owners) == 1 ? linitial_oid(owners) : InvalidOid;
	Scope scope = has_own_path(only_owner) ? scope_enter_as_with_path(user) : scope_enter_as(user);
	Step *outer = step;
	Step current = {.tables = tables, .user = user};

	if (user == only_owner)
	{
		body(argument);
		scope_leave(scope);
		return;
	}

	current.indexes = open_expression_indexes(tables);
	step = &current;
	PG_TRY();
	{
		body(argument);
	}
	PG_FINALLY();
	{
		step = outer;
		unload_and_close(current.indexes);
	}
	PG_END_TRY();
	scope_leave(scope);
}
