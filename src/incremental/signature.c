/*
 * signature.c
 *	  Hash all that a circuit's results depend on, besides the rows of its sources.
 *
 * Stores are of use only to the circuit that filled them. PostgreSQL lets users
 * replace a function, or alter a composite or enum type, under a view. So the
 * signature takes in the versions of those, with the queries, the owner and the locales.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteSupport.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/system.h"
#include "incremental/circuit.h"
#include "refresh/owner.h"

typedef struct Signer
{
	Circuit *circuit;
	List *functions; /* that have been signed */
	List *types;
} Signer;

/* Call it in the same order each time. */
static void
sign_text(Signer *signer, const char *string)
{
	signer->circuit->signature = hash_bytes_extended(
		(const unsigned char *) string, (int) strlen(string), signer->circuit->signature);
}

static void
sign_version(Signer *signer, HeapTuple tuple)
{
	sign_text(signer, psprintf("%llu", (unsigned long long) system_row_version(tuple)));
}

static List *
used_by(Oid function, Oid class)
{
	List *objects = system_references(ProcedureRelationId, function, class);

	list_sort(objects, list_oid_cmp);
	return objects;
}

static void sign_type(Signer *signer, Oid type);

/* What an aggregate or an SQL-standard body uses is in pg_depend. Other bodies are opaque. */
static bool
sign_function(Oid function, void *argument)
{
	Signer *signer = argument;
	HeapTuple tuple;
	ListCell *cell;

	check_stack_depth();
	if (function < FirstNormalObjectId || list_member_oid(signer->functions, function) ||
		(tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function))) == NULL)
		return false;
	signer->functions = lappend_oid(signer->functions, function);
	sign_version(signer, tuple);
	ReleaseSysCache(tuple);

	foreach(cell, used_by(function, ProcedureRelationId))
		sign_function(lfirst_oid(cell), signer);
	foreach(cell, used_by(function, OperatorRelationId))
		sign_function(get_opcode(lfirst_oid(cell)), signer);
	foreach(cell, used_by(function, TypeRelationId))
		sign_type(signer, lfirst_oid(cell));
	return false;
}

/*
 * This also serves the whole row of a source, which does not keep its columns from
 * being altered.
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
	sign_type(signer, getBaseType(type));
	sign_type(signer, get_element_type(type));
	sign_type(signer, get_range_subtype(type));
	sign_type(signer, get_multirange_range(type));
}

static bool
sign_node(Node *node, int depth, void *signer)
{
	check_functions_in_node(node, sign_function, signer);
	if (IsA(node, Var) || IsA(node, Const) || IsA(node, RowExpr) || IsA(node, FuncExpr) ||
		IsA(node, CoerceViaIO))
		sign_type(signer, exprType(node));
	return false;
}

/* A view that was replaced and put back may have let its sources' columns be altered meanwhile. */
static void
sign_view(Signer *signer, Oid relation)
{
	HeapTuple rule = SearchSysCache2(RULERELNAME, ObjectIdGetDatum(relation),
									 CStringGetDatum(ViewSelectRuleName));

	if (rule == NULL)
		return;
	sign_version(signer, rule);
	ReleaseSysCache(rule);
}

void
signature_compute(Circuit *circuit)
{
	Signer signer = {circuit, NIL, NIL};
	ListCell *cell;
	ListCell *key;

	circuit->signature = GetUserId();
	sign_text(&signer, owner_locales());
	foreach(cell, circuit->relations)
		sign_view(&signer, lfirst_oid(cell));
	foreach(cell, circuit->operators)
	{
		const Operator *op = lfirst(cell);
		List *trees = lcons(op->shell, list_copy(op->inputs));

		/* A scan's tree holds the names of the table and its columns, which do not matter. */
		if (op->kind == OPERATOR_SOURCE)
			trees = linitial_node(Query, op->inputs)->targetList;
		tree_search(trees, sign_node, &signer);
		sign_text(&signer, psprintf("%d %u %s", op->kind, op->source, nodeToString(trees)));
		foreach(key, op->keys)
			sign_text(&signer, psprintf("%d", ((OperatorKey *) lfirst(key))->column));
	}
}
