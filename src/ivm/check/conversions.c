/*
 * conversions.c
 *	  Find the conversions to and from text that cannot be maintained.
 *
 * The input of a date or a time reads the clock for 'now', 'today' and a few more words.
 * The input and output of a regclass or its kin read the catalogs. Either type can be deep
 * inside an array, a range or a row.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "ivm/check/conversions.h"

static const Oid time_types[] = {DATEOID,	   TIMEOID,		   TIMETZOID,
								 TIMESTAMPOID, TIMESTAMPTZOID, InvalidOid};

/* The names of text search objects are in the signature. */
static const Oid name_types[] = {REGCLASSOID, REGCOLLATIONOID, REGNAMESPACEOID, REGOPERATOROID,
								 REGOPEROID,  REGPROCEDUREOID, REGPROCOID,		REGROLEOID,
								 REGTYPEOID,  ACLITEMOID,	   InvalidOid};

/* The first of the wanted types that the type is, or is made of; or InvalidOid. */
static Oid
find_inside(Oid type, const Oid *wanted)
{
	Oid found = InvalidOid;
	TupleDesc fields;

	check_stack_depth();
	if (!OidIsValid(type))
		return InvalidOid;
	for (const Oid *candidate = wanted; OidIsValid(*candidate); candidate++)
	{
		if (*candidate == type)
			return type;
	}

	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return find_inside(getBaseType(type), wanted);
		case TYPTYPE_RANGE:
			return find_inside(get_range_subtype(type), wanted);
		case TYPTYPE_MULTIRANGE:
			return find_inside(get_multirange_range(type), wanted);
		case TYPTYPE_COMPOSITE:
			fields = lookup_rowtype_tupdesc_copy(type, -1);
			for (int i = 0; i < fields->natts && !OidIsValid(found); i++)
				found = find_inside(TupleDescAttr(fields, i)->atttypid, wanted);
			return found;
		default:
			return find_inside(get_element_type(type), wanted);
	}
}

/* Text that a number or a date was printed as has no word in it. */
static bool
may_have_words(Node *value)
{
	char category;

	while (IsA(value, CoerceViaIO))
		value = (Node *) ((CoerceViaIO *) value)->arg;
	category = TypeCategory(exprType(value));
	return category != TYPCATEGORY_NUMERIC && category != TYPCATEGORY_DATETIME;
}

/* The name in C of a function that has one, or else the empty string. */
static const char *
symbol_of(Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	Oid language = tuple != NULL ? ((Form_pg_proc) GETSTRUCT(tuple))->prolang : InvalidOid;
	bool isnull;

	if (language != INTERNALlanguageId && language != ClanguageId)
		return "";
	return TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull));
}

/* As jsonb_to_recordset() does, or hstore's populate_record(), which is also its operator #=. */
static bool
fills_record(Oid function, void *argument)
{
	const char *symbol = symbol_of(function);

	return strstr(symbol, "_populate_record") != NULL || strstr(symbol, "_to_record") != NULL;
}

static bool
parses_its_result(Node *node)
{
	const FuncExpr *call = (const FuncExpr *) node;
	bool is_input_function = IsA(node, FuncExpr) && call->funcid < FirstNormalObjectId &&
							 call->args != NIL && exprType(linitial(call->args)) == CSTRINGOID;

	return is_input_function || check_functions_in_node(node, fills_record, NULL);
}

/* The types that the node makes values of by their input functions. */
static List *
parsed_types(Node *node)
{
	if (IsA(node, RangeTblFunction) && parses_its_result(((RangeTblFunction *) node)->funcexpr))
		return ((RangeTblFunction *) node)->funccoltypes;
	if (IsA(node, TableFunc))
		return ((TableFunc *) node)->coltypes;
	if (IsA(node, CoerceViaIO) ? may_have_words(node)
							   : parses_its_result(node) || compat_is_json_node(node))
		return list_make1_oid(exprType(node));
	return NIL;
}

/* The type of a date, a time or a name that the node itself reads from text, or InvalidOid. */
Oid
conversions_parsed_unstable_type(Node *node)
{
	ListCell *cell;

	foreach(cell, parsed_types(node))
	{
		Oid found = find_inside(lfirst_oid(cell), time_types);

		if (!OidIsValid(found))
			found = find_inside(lfirst_oid(cell), name_types);
		if (OidIsValid(found))
			return found;
	}
	return InvalidOid;
}

/* The caller puts a subject before it. */
char *
conversions_describe_parsing(Oid type)
{
	if (OidIsValid(find_inside(type, name_types)))
		return psprintf("converts text to %s, which reads the catalogs", format_type_be(type));
	return psprintf(
		"converts text to %s, which reads the clock for 'now' or 'today', as to_date() and to_timestamp() do not",
		format_type_be(type));
}

/* The type, if the node brings a value into the query that prints as a name; or InvalidOid. */
Oid
conversions_name_type(Node *node)
{
	if (IsA(node, Var) || IsA(node, Const) || IsA(node, RelabelType) || IsA(node, FuncExpr))
		return find_inside(exprType(node), name_types);
	return InvalidOid;
}

bool
conversions_takes_any_type(Oid function)
{
	Oid *types;
	int count;

	get_func_signature(function, &types, &count);
	for (int i = 0; i < count; i++)
	{
		if (get_typtype(types[i]) == TYPTYPE_PSEUDO)
			return true;
	}
	return false;
}
