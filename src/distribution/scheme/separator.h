/*
 * separator.h
 *	  Finding a value between two keys that tells little about either.
 */
#ifndef DISTBUCKET_SEPARATOR_H
#define DISTBUCKET_SEPARATOR_H

#include "catalog/pg_attribute.h"
#include "utils/sortsupport.h"

typedef enum SeparatorResult
{
	SEPARATOR_FOUND,
	SEPARATOR_TOO_LONG,
	SEPARATOR_ONLY_THE_KEY /* the type accepts nothing simpler than the upper value itself */
} SeparatorResult;

extern SeparatorResult separator_find(Form_pg_attribute column, SortSupport order, Datum lower,
									  Datum upper, int max_bytes, char **separator);

#endif
