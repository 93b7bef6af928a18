/*
 * compat.h
 *	  Every difference between PostgreSQL 15, 16, 17 and 18 that matters to us.
 *	  Where a function was renamed or changed, we use its newest form.
 */
#ifndef DISTBUCKET_COMPAT_H
#define DISTBUCKET_COMPAT_H

#include "access/attmap.h"
#include "catalog/catalog.h"
#include "catalog/index.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "catalog/pg_type.h"
#include "catalog/storage.h"
#include "common/jsonapi.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "nodes/parsenodes.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/rel.h"

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "distbucket needs PostgreSQL 15, 16, 17 or 18"
#endif

#if PG_VERSION_NUM >= 160000

#include "varatt.h"

#define compat_owns_table(table, role) object_ownercheck(RelationRelationId, table, role)
#define compat_owns_type(type, role) object_ownercheck(TypeRelationId, type, role)
#define compat_owns_database(database, role) object_ownercheck(DatabaseRelationId, database, role)
#define compat_may_create_in(database, role)                                                       \
	(object_aclcheck(DatabaseRelationId, database, role, ACL_CREATE) == ACLCHECK_OK)
#define compat_attrmap_by_name(from, to) build_attrmap_by_name(from, to, false)
#define compat_strategy(spec) ((char) (spec)->strategy)
#define CompatJsonResult JsonParseErrorType
#define compat_json_continue() return JSON_SUCCESS
#define compat_find_setting(name) find_option(name, false, false, ERROR)
#define compat_storage_is_new(relation)                                                            \
	((relation)->rd_createSubid != InvalidSubTransactionId ||                                      \
	 (relation)->rd_firstRelfilelocatorSubid != InvalidSubTransactionId)

#else

#define RelFileLocator RelFileNode
#define GetNewRelFileNumber GetNewRelFileNode
#define RelationSetNewRelfilenumber RelationSetNewRelfilenode
#define RelationAssumeNewRelfilelocator RelationAssumeNewRelfilenode

#define compat_owns_table(table, role) pg_class_ownercheck(table, role)
#define compat_owns_type(type, role) pg_type_ownercheck(type, role)
#define compat_owns_database(database, role) pg_database_ownercheck(database, role)
#define compat_may_create_in(database, role)                                                       \
	(pg_database_aclcheck(database, role, ACL_CREATE) == ACLCHECK_OK)
#define compat_attrmap_by_name(from, to) build_attrmap_by_name(from, to)
#define compat_strategy(spec) ((spec)->strategy[0])
#define CompatJsonResult void
#define compat_json_continue() return
#define compat_storage_is_new(relation)                                                            \
	((relation)->rd_createSubid != InvalidSubTransactionId ||                                      \
	 (relation)->rd_firstRelfilenodeSubid != InvalidSubTransactionId)

static inline struct config_generic *
compat_find_setting(const char *name)
{
	struct config_generic **settings = get_guc_variables();

	for (int i = 0; i < GetNumConfigOptions(); i++)
	{
		if (strcmp(settings[i]->name, name) == 0)
			return settings[i];
	}
	elog(ERROR, "no setting \"%s\"", name);
}

#endif

#if PG_VERSION_NUM >= 170000
#define compat_reindex(table, flags, params) reindex_relation(NULL, table, flags, params)
#define compat_backend_number() MyProcNumber
#define compat_json_lexer(text)                                                                    \
	makeJsonLexContextCstringLen(NULL, text, strlen(text), GetDatabaseEncoding(), true)
#define compat_move_type(type, schema)                                                             \
	AlterTypeNamespace_oid(type, schema, false, new_object_addresses())
#else
#define compat_reindex(table, flags, params) reindex_relation(table, flags, params)
#define compat_backend_number() (MyProc->pgprocno)
#define compat_json_lexer(text)                                                                    \
	makeJsonLexContextCstringLen(text, (int) strlen(text), GetDatabaseEncoding(), true)
#define compat_move_type(type, schema) AlterTypeNamespace_oid(type, schema, new_object_addresses())
#endif

#if PG_VERSION_NUM >= 180000
#define compat_run_executor(query) ExecutorRun(query, ForwardScanDirection, 0)
#define compat_form_minimal_tuple(desc, values, nulls)                                             \
	heap_form_minimal_tuple(desc, values, nulls, 0)
#define compat_collation_is_c(collation) (pg_newlocale_from_collation(collation)->collate_is_c)
#define compat_is_not_enforced(constraint) ((constraint)->contype == CONSTR_ATTR_NOT_ENFORCED)
#define compat_clear_visibility_counts(class) ((class)->relallvisible = (class)->relallfrozen = 0)
#define compat_update_descriptor(descriptor, index) populate_compact_attribute(descriptor, index)
#define compat_group_expressions(entry) ((entry)->groupexprs)
#else
#define compat_run_executor(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#define compat_form_minimal_tuple(desc, values, nulls) heap_form_minimal_tuple(desc, values, nulls)
#define compat_collation_is_c(collation) lc_collate_is_c(collation)
#define compat_is_not_enforced(constraint) ((void) (constraint), false)
#define compat_clear_visibility_counts(class) ((class)->relallvisible = 0)
#define compat_update_descriptor(descriptor, index) ((void) 0)
#define compat_group_expressions(entry) NIL
#endif

#endif
