/*
 * key_types.c
 *	  Tell what the type and collation of an expression allow as a key.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/circuit/key_types.h"

/* Can values of this expression be stored, sorted and compared for equality? */
bool
key_types_can_be_key(Expr *expression)
{
	Oid type = exprType((Node *) expression);

	return get_typtype(type) != TYPTYPE_PSEUDO &&
		   OidIsValid(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr) &&
		   OidIsValid(exprCollation((Node *) expression)) == type_is_collatable(type);
}

/* Do equal values of this expression always have one binary representation? */
bool
key_types_has_equalimage(const Node *value)
{
	TypeCacheEntry *type = lookup_type_cache(exprType(value), TYPECACHE_BTREE_OPFAMILY);
	Oid base = type->btree_opintype;
	Oid test = get_opfamily_proc(type->btree_opf, base, base, BTEQUALIMAGE_PROC);

	if (base == NUMERICOID || base == BPCHAROID)
		return exprTypmod(value) >= 0 &&
			   (base == NUMERICOID || get_collation_isdeterministic(exprCollation(value)));
	return OidIsValid(test) && base != INTERVALOID &&
		   DatumGetBool(OidFunctionCall1Coll(test, exprCollation(value), ObjectIdGetDatum(base)));
}
