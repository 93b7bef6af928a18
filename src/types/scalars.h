/*
 * scalars.h
 *	  U-SQL's and Flink's names for scalar types.
 */
#ifndef DISTBUCKET_SCALARS_H
#define DISTBUCKET_SCALARS_H

#include "nodes/parsenodes.h"

typedef struct TypeAlias
{
	const char *name;
	const char *type;	 /* in pg_catalog */
	const char *minimum; /* NULL if the type's own range is right */
	const char *maximum;
} TypeAlias;

extern const TypeAlias *scalars_spelling(const TypeName *type);
extern const TypeAlias *scalars_alias(const TypeName *type);
extern int scalars_fixed_length(const TypeName *type);
extern TypeName *scalars_fixed_binary(int length);
extern TypeName *scalars_translate(const TypeName *type, const TypeAlias **alias, bool usql);

#endif
