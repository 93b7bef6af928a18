/*
 * rule_versions.c
 *	  Versions of text search configurations, collations, time zones and whole catalogs.
 *
 * PostgreSQL calls a function immutable though its result follows these. Each version
 * is a value that changes when the rules do, for signature.c to hash.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_config_map.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "catalog/pg_catalog_access.h"
#include "ivm/check/rule_versions.h"

/* 1 January of 1900 and of 2100, in seconds since 1970. */
#define FIRST_TRANSITION INT64CONST(-2208988800)
#define LAST_TRANSITION INT64CONST(4102444800)

typedef void (*RowVisitor)(HeapTuple row, void *argument);

/* Takes the index on the catalog's OIDs to leave out what initdb made, or else InvalidOid. */
static void
visit_rows(Oid catalog, Oid index, RowVisitor visitor, void *argument)
{
	Relation relation = table_open(catalog, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, 1, BTGreaterEqualStrategyNumber, F_OIDGE,
				ObjectIdGetDatum(FirstNormalObjectId));
	scan = systable_beginscan(relation, index, OidIsValid(index), NULL, OidIsValid(index) ? 1 : 0,
							  &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		visitor(tuple, argument);
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
}

static void
copy_row(HeapTuple row, void *rows)
{
	*(List **) rows = lappend(*(List **) rows, heap_copytuple(row));
}

/* The rows of a catalog that initdb did not make. The index is the one on its OIDs. */
List *
rule_versions_users_rows(Oid catalog, Oid index)
{
	List *rows = NIL;

	visit_rows(catalog, index, copy_row, &rows);
	return rows;
}

typedef struct RelationSearch
{
	char kind;
	List *found;
} RelationSearch;

static void
add_relation(HeapTuple row, void *argument)
{
	RelationSearch *search = argument;
	Form_pg_class form = (Form_pg_class) GETSTRUCT(row);

	if (form->relkind == search->kind && !isAnyTempNamespace(form->relnamespace))
		search->found = lappend_oid(search->found, form->oid);
}

/* In OID order, without temporary ones. */
List *
rule_versions_users_relations(char kind)
{
	RelationSearch search = {kind, NIL};

	visit_rows(RelationRelationId, ClassOidIndexId, add_relation, &search);
	return search.found;
}

static void
add_version(HeapTuple row, void *version)
{
	*(uint64 *) version += catalog_row_version(row);
}

static void
add_version_if_callable(HeapTuple row, void *version)
{
	Form_pg_proc form = (Form_pg_proc) GETSTRUCT(row);

	if (form->prorettype != TRIGGEROID && !isAnyTempNamespace(form->pronamespace))
		add_version(row, version);
}

/* Of all functions, operators, casts, enums and collations that initdb did not make. */
uint64
rule_versions_users_objects(void)
{
	uint64 version = 0;

	visit_rows(ProcedureRelationId, ProcedureOidIndexId, add_version_if_callable, &version);
	visit_rows(OperatorRelationId, OperatorOidIndexId, add_version, &version);
	visit_rows(CastRelationId, CastOidIndexId, add_version, &version);
	visit_rows(EnumRelationId, EnumOidIndexId, add_version, &version);
	visit_rows(CollationRelationId, CollationOidIndexId, add_version, &version);
	return version;
}

/* Of all configurations and dictionaries, as a query can take their names from its rows. */
uint64
rule_versions_text_search(void)
{
	uint64 version = 0;

	visit_rows(TSConfigRelationId, InvalidOid, add_version, &version);
	visit_rows(TSConfigMapRelationId, InvalidOid, add_version, &version);
	visit_rows(TSDictionaryRelationId, InvalidOid, add_version, &version);
	return version;
}

static char *
actual_version(PGFunction function, Oid object)
{
	LOCAL_FCINFO(call, 1);
	Datum result;

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){ObjectIdGetDatum(object), false};
	result = function(call);
	return call->isnull ? "" : TextDatumGetCString(result);
}

static char *
recorded_version(int cache, Oid object, AttrNumber column)
{
	HeapTuple tuple = SearchSysCacheCopy1(cache, ObjectIdGetDatum(object));
	bool isnull = true;
	Datum version = tuple != NULL ? SysCacheGetAttr(cache, tuple, column, &isnull) : 0;

	return isnull ? "" : TextDatumGetCString(version);
}

/*
 * The version that the library has, and the one in the catalog. The second follows once
 * the indexes have been rebuilt, and a refresh before then may have been misled by them.
 */
char *
rule_versions_collation(Oid collation)
{
	if (collation == DEFAULT_COLLATION_OID)
		return psprintf(
			"%s %s", actual_version(pg_database_collation_actual_version, MyDatabaseId),
			recorded_version(DATABASEOID, MyDatabaseId, Anum_pg_database_datcollversion));
	return psprintf("%s %s", actual_version(pg_collation_actual_version, collation),
					recorded_version(COLLOID, collation, Anum_pg_collation_collversion));
}

static uint64
hash_transitions(const pg_tz *zone)
{
	pg_time_t time = FIRST_TRANSITION;
	uint64 hash = 0;
	bool more = true;

	while (more && time < LAST_TRANSITION)
	{
		long before = 0;
		long after;
		int is_summer;
		pg_time_t next = 0;

		more =
			pg_next_dst_boundary(&time, &before, &is_summer, &next, &after, &is_summer, zone) > 0;
		hash = hash_combine64(hash_combine64(hash, (uint64) before), (uint64) next);
		time = next;
	}
	return hash;
}

/* As this process has the zone. 0 if the text names none. */
uint64
rule_versions_time_zone(const char *name)
{
	const pg_tz *zone = pg_tzset(name);

	return zone != NULL ? hash_transitions(zone) : 0;
}

/* A process reads a zone's file once, and so this is worked out once. */
uint64
rule_versions_all_time_zones(void)
{
	static uint64 version;
	uint64 sum = 1;
	pg_tzenum *zones;
	const pg_tz *zone;

	if (version != 0)
		return version;
	zones = pg_tzenumerate_start();
	while ((zone = pg_tzenumerate_next(zones)) != NULL)
		sum += hash_transitions(zone);
	pg_tzenumerate_end(zones);
	return version = sum;
}
