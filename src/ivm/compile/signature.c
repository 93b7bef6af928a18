/*
 * signature.c
 *	  Hash all that a circuit's results depend on, besides the rows of its sources.
 *
 * Stores are of use only to the circuit that filled them. PostgreSQL lets users
 * replace a function, or alter a composite or enum type, under a view. So the
 * signature takes in the versions of those, with the queries, the owner and the locales.
 * It does the same for the rules of collations, text search and time zones.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "pgtime.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/pg_catalog_access.h"
#include "ivm/check/quoted_body.h"
#include "ivm/check/rule_versions.h"
#include "ivm/compile/compile.h"
#include "ivm/compile/signature.h"
#include "query/query_owner.h"

typedef struct Signer
{
	Circuit *circuit;
	List *functions; /* that have been signed */
	List *types;
	List *collations;
	List *views; /* behind functions */
	bool uses_any_cast;
	bool uses_anything;
	bool uses_text_search;
	bool uses_time_zone;	 /* that of the table */
	bool uses_any_time_zone; /* that a row or a quoted body may name */
} Signer;

/* Adds the string to the signature, which depends on the order of the calls. */
static void
sign_text(Signer *signer, const char *string)
{
	signer->circuit->signature = hash_bytes_extended(
		(const unsigned char *) string, (int) strlen(string), signer->circuit->signature);
}

static void
sign_number(Signer *signer, uint64 number)
{
	sign_text(signer, psprintf(UINT64_FORMAT, number));
}

static void
sign_version(Signer *signer, HeapTuple tuple)
{
	sign_number(signer, catalog_row_version(tuple));
}

static void
sign_collation(Signer *signer, Oid collation)
{
	if (!OidIsValid(collation) || list_member_oid(signer->collations, collation))
		return;
	signer->collations = lappend_oid(signer->collations, collation);
	sign_text(signer, rule_versions_collation(collation));
}

static void sign_type(Signer *signer, Oid type);
static bool sign_function(Oid function, void *argument);
static bool sign_node(Node *node, int depth, void *argument);
static bool sign_body_node(Node *node, int depth, void *argument);

static bool
takes_or_returns(Form_pg_proc function, Oid type)
{
	for (int i = 0; i < function->pronargs; i++)
	{
		if (function->proargtypes.values[i] == type)
			return true;
	}
	return function->prorettype == type;
}

/*
 * Notes which rules the function follows. A built-in function is known by its types, as
 * to_tsvector() is by its regconfig.
 */
static void
note_rules(Signer *signer, Form_pg_proc function)
{
	signer->uses_text_search |=
		takes_or_returns(function, REGCONFIGOID) || takes_or_returns(function, REGDICTIONARYOID) ||
		(function->provolatile == PROVOLATILE_STABLE &&
		 (takes_or_returns(function, TSVECTOROID) || takes_or_returns(function, TSQUERYOID) ||
		  function->oid == F_TS_MATCH_TT));
	signer->uses_time_zone |= function->provolatile == PROVOLATILE_STABLE;
}

/*
 * Signs the version of a view's rule. A view that was replaced and put back may have let its
 * sources' columns be altered meanwhile.
 */
static void
sign_rule(Signer *signer, Oid relation)
{
	HeapTuple rule = SearchSysCache2(RULERELNAME, ObjectIdGetDatum(relation),
									 CStringGetDatum(ViewSelectRuleName));

	if (rule == NULL)
		return;
	sign_version(signer, rule);
	ReleaseSysCache(rule);
}

/* Signs a view that a function reads. Those in the query itself have been expanded. */
static void
sign_view(Signer *signer, Oid view)
{
	check_stack_depth();
	if (list_member_oid(signer->views, view))
		return;
	signer->views = lappend_oid(signer->views, view);
	sign_rule(signer, view);
	tree_search(tree_of_view(view), sign_body_node, signer);
}

static bool
sign_body_node(Node *node, int depth, void *argument)
{
	const RangeTblEntry *rte = (RangeTblEntry *) node;

	if (IsA(node, RangeTblEntry) && rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_VIEW)
		sign_view(argument, rte->relid);
	return sign_node(node, depth, argument);
}

static void
sign_casts(Signer *signer)
{
	ListCell *cell;

	if (signer->uses_any_cast)
		return;
	signer->uses_any_cast = true;
	foreach(cell, rule_versions_users_rows(CastRelationId, CastOidIndexId))
		sign_function(((Form_pg_cast) GETSTRUCT((HeapTuple) lfirst(cell)))->castfunc, signer);
}

static void
sign_quoted_body(Signer *signer, HeapTuple function)
{
	BodyUses uses = quoted_body_uses(function);
	ListCell *cell;

	signer->circuit->has_quoted_bodies = true;
	foreach(cell, uses.functions)
		sign_function(lfirst_oid(cell), signer);
	foreach(cell, uses.types)
		sign_type(signer, lfirst_oid(cell));
	foreach(cell, uses.collations)
		sign_collation(signer, lfirst_oid(cell));
	foreach(cell, uses.views)
		sign_view(signer, lfirst_oid(cell));
	if (uses.may_cast)
		sign_casts(signer);
	signer->uses_anything |= uses.builds_names;
	signer->uses_any_time_zone |= uses.names_time_zones;
}

/*
 * Signs a user's function and all that it uses. What an aggregate or a default argument uses
 * is in pg_depend.
 */
static void
sign_definition(Signer *signer, HeapTuple tuple)
{
	Oid function = ((Form_pg_proc) GETSTRUCT(tuple))->oid;
	bool isnull;
	Datum body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &isnull);
	ListCell *cell;

	sign_version(signer, tuple);
	if (isnull)
		sign_quoted_body(signer, tuple);
	else
		tree_search(stringToNode(TextDatumGetCString(body)), sign_body_node, signer);

	foreach(cell, catalog_references(ProcedureRelationId, function, ProcedureRelationId))
		sign_function(lfirst_oid(cell), signer);
	foreach(cell, catalog_references(ProcedureRelationId, function, OperatorRelationId))
		sign_function(get_opcode(lfirst_oid(cell)), signer);
	foreach(cell, catalog_references(ProcedureRelationId, function, TypeRelationId))
		sign_type(signer, lfirst_oid(cell));
}

static bool
sign_function(Oid function, void *argument)
{
	Signer *signer = argument;
	HeapTuple tuple;

	check_stack_depth();
	if (list_member_oid(signer->functions, function) ||
		(tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function))) == NULL)
		return false;
	signer->functions = lappend_oid(signer->functions, function);
	note_rules(signer, (Form_pg_proc) GETSTRUCT(tuple));
	if (function >= FirstNormalObjectId)
		sign_definition(signer, tuple);
	ReleaseSysCache(tuple);
	return false;
}

/*
 * Signs the type's cast to json, which to_json() and its kin call though the query does not
 * name it.
 */
static void
sign_json_cast(Signer *signer, Oid type)
{
	HeapTuple cast =
		SearchSysCacheCopy2(CASTSOURCETARGET, ObjectIdGetDatum(type), ObjectIdGetDatum(JSONOID));

	if (cast == NULL)
		return;
	sign_version(signer, cast);
	sign_function(((Form_pg_cast) GETSTRUCT(cast))->castfunc, signer);
}

/*
 * Signs the columns of a composite type. This also serves the whole row of a source, which
 * does not keep its columns from being altered.
 */
static void
sign_fields(Signer *signer, Oid relation)
{
	signer->circuit->relations = lappend_oid(signer->circuit->relations, relation);
	for (int16 number = 1;; number++)
	{
		HeapTuple field =
			SearchSysCache2(ATTNUM, ObjectIdGetDatum(relation), Int16GetDatum(number));

		if (field == NULL)
			return;
		sign_version(signer, field);
		sign_type(signer, ((Form_pg_attribute) GETSTRUCT(field))->atttypid);
		sign_collation(signer, ((Form_pg_attribute) GETSTRUCT(field))->attcollation);
		ReleaseSysCache(field);
	}
}

static void
sign_labels(Signer *signer, Oid type)
{
	CatCList *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));

	for (int i = 0; i < labels->n_members; i++)
		sign_version(signer, &labels->members[i]->tuple);
	ReleaseCatCacheList(labels);
}

static void
sign_type(Signer *signer, Oid type)
{
	check_stack_depth();
	if (type < FirstNormalObjectId || list_member_oid(signer->types, type))
		return;
	signer->types = lappend_oid(signer->types, type);
	if (get_typtype(type) == TYPTYPE_COMPOSITE)
		sign_fields(signer, get_typ_typrelid(type));
	else if (get_typtype(type) == TYPTYPE_ENUM)
		sign_labels(signer, type);
	sign_json_cast(signer, type);
	sign_type(signer, getBaseType(type));
	sign_type(signer, get_element_type(type));
	sign_type(signer, get_range_subtype(type));
	sign_type(signer, get_multirange_range(type));
}

/* Returns the argument that names a time zone, if the function takes one. */
static const Node *
zone_argument(const FuncExpr *call)
{
	switch (call->funcid)
	{
		case F_TIMEZONE_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			return linitial(call->args);
		default:
			break;
	}

	/* date_trunc(), make_timestamptz(), generate_series() and the like take it last. */
	if (call->funcid < FirstNormalObjectId && call->funcresulttype == TIMESTAMPTZOID &&
		list_length(call->args) > 2 && exprType(llast(call->args)) == TEXTOID)
		return llast(call->args);
	return NULL;
}

static void
sign_zone_argument(Signer *signer, const FuncExpr *call)
{
	const Const *zone = (const Const *) zone_argument(call);

	if (zone != NULL && !IsA(zone, Const))
		signer->uses_any_time_zone = true;
	else if (zone != NULL && !zone->constisnull)
		sign_number(signer, rule_versions_time_zone(TextDatumGetCString(zone->constvalue)));
}

static bool
sign_node(Node *node, int depth, void *argument)
{
	Signer *signer = argument;

	check_functions_in_node(node, sign_function, signer);
	if (IsA(node, FuncExpr))
		sign_zone_argument(signer, (FuncExpr *) node);
	if (IsA(node, Var) || IsA(node, Const) || IsA(node, RowExpr) || IsA(node, FuncExpr) ||
		IsA(node, CoerceViaIO) || IsA(node, CollateExpr))
	{
		sign_type(signer, exprType(node));
		sign_collation(signer, exprCollation(node));
	}
	return false;
}

/*
 * Signs every object of users. Nothing needs to be followed here, as all that it could lead
 * to is signed.
 */
static void
sign_everything(Signer *signer)
{
	ListCell *cell;

	sign_number(signer, rule_versions_users_objects());
	foreach(cell, rule_versions_users_relations(RELKIND_VIEW))
		sign_rule(signer, lfirst_oid(cell));
	foreach(cell, rule_versions_users_relations(RELKIND_COMPOSITE_TYPE))
		sign_fields(signer, lfirst_oid(cell));
	signer->uses_text_search = signer->uses_time_zone = signer->uses_any_time_zone = true;
}

static void
sign_rules(Signer *signer)
{
	if (signer->uses_text_search)
		sign_number(signer, rule_versions_text_search());
	if (signer->uses_time_zone)
		sign_number(signer, rule_versions_time_zone(pg_get_timezone_name(session_timezone)));
	if (signer->uses_any_time_zone)
		sign_number(signer, rule_versions_all_time_zones());
}

void
signature_compute(Circuit *circuit)
{
	Signer signer = {.circuit = circuit};
	ListCell *cell;
	ListCell *key;

	circuit->signature = GetUserId();
	sign_text(&signer, query_owner_locales());
	foreach(cell, circuit->relations)
		sign_rule(&signer, lfirst_oid(cell));
	foreach(cell, circuit->operators)
	{
		const Operator *op = lfirst(cell);
		List *trees = lcons(unconstify(Query *, op->shell), list_copy(op->inputs));

		/* A scan's tree holds the names of the table and its columns, which do not matter. */
		if (op->routine->storage == STORAGE_TABLE)
			trees = circuit_first_input(op)->targetList;
		tree_search(trees, sign_node, &signer);
		sign_text(&signer, psprintf("%d %u %s", op->routine->id, op->table, nodeToString(trees)));
		foreach(key, op->keys)
			sign_text(&signer, psprintf("%d", ((OperatorKey *) lfirst(key))->column));
	}
	if (signer.uses_anything)
		sign_everything(&signer);
	sign_rules(&signer);
}

/* Signs calls that are no longer in the circuit's queries, as they have been inlined. */
void
signature_add_calls(Circuit *circuit, List *calls)
{
	Signer signer = {.circuit = circuit};

	tree_search(calls, sign_node, &signer);
	if (signer.uses_anything)
		sign_everything(&signer);
	sign_rules(&signer);
}
