/*
 * helpers.h
 *	  The life of the types that were made for a table's nested columns.
 */
#ifndef DISTBUCKET_HELPERS_H
#define DISTBUCKET_HELPERS_H

#include "nodes/pg_list.h"

extern void helpers_adopt(Oid table, List *types);
extern void helpers_follow(Oid table, Oid former_owner);
extern Oid helpers_table_of(Oid type);
extern void helpers_drop_unused(List *types);

#endif
