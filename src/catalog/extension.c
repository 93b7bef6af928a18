/*
 * extension.c
 *	  Find the extension's own objects. No privilege is needed for that.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/extension.h"

/* False also while the install script is still running. */
bool
extension_is_installed(void)
{
	Oid extension;

	if (!OidIsValid(get_namespace_oid(EXTENSION_NAME, true)))
		return false;
	extension = get_extension_oid(EXTENSION_NAME, true);
	return OidIsValid(extension) && !(creating_extension && CurrentExtensionObject == extension);
}

void
extension_require(void)
{
	if (!extension_is_installed())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this statement needs the extension \"distbucket\""),
				errhint("Run CREATE EXTENSION distbucket in this database."));
}

static LOCKTAG
extension_tag(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId,
					   get_extension_oid(EXTENSION_NAME, false), 0);
	return tag;
}

/*
 * As extension_require, and keeps DROP EXTENSION waiting, which would miss the tables that
 * we have yet to commit. An abort releases a session's hold too.
 */
void
extension_hold(bool for_session)
{
	LOCKTAG tag;

	extension_require();
	tag = extension_tag();
	(void) LockAcquire(&tag, AccessShareLock, for_session, false);
	AcceptInvalidationMessages();
	extension_require();
}

void
extension_release_for_session(void)
{
	LOCKTAG tag = extension_tag();

	LockRelease(&tag, AccessShareLock, true);
}

/* A function of ours that takes no arguments; InvalidOid without the extension. */
Oid
extension_function(const char *name)
{
	Oid schema = get_namespace_oid(EXTENSION_NAME, true);

	if (!OidIsValid(schema))
		return InvalidOid;
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						   PointerGetDatum(buildoidvector(NULL, 0)), ObjectIdGetDatum(schema));
}

Oid
extension_relation(const char *name)
{
	Oid relation = get_relname_relid(name, get_namespace_oid(EXTENSION_NAME, false));

	if (!OidIsValid(relation))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"distbucket.%s\" does not exist", name));
	return relation;
}
