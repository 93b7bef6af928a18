/*
 * column_change.h
 *	  Changing the columns of a materialized table, and carrying that to what reads it.
 */
#ifndef DISTBUCKET_COLUMN_CHANGE_H
#define DISTBUCKET_COLUMN_CHANGE_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

/* What is left to do downstream of the columns that a statement retypes. */
typedef struct RetypeChain
{
	List *waiting; /* the materialized tables whose queries are to be analyzed anew */
	List *blanked; /* OIDs of those with a column whose values could not be converted */
} RetypeChain;

/* What becomes of a type that a column list has declared, when the query's type changes. */
typedef enum DeclaredTypes
{
	DECLARED_TYPES_FOLLOW, /* the user has written the query anew */
	DECLARED_TYPES_STAY	   /* only a source has changed */
} DeclaredTypes;

/* column_change.c */
extern TupleDesc column_change_describe(Oid relation);
extern List *column_change_for_query(Oid table, List *query_columns, DeclaredTypes declared);
extern bool column_change_apply(Oid table, List *columns, RetypeChain *chain);
extern void column_change_follow_rename(Oid table, const char *old_name, const char *new_name);

/* column_readers.c */
extern void column_readers_refuse_drop(Oid table, const char *column);
extern void column_readers_stop(Oid table);
extern void column_readers_renumber(Oid table, List *order);

/* retype_chain.c */
extern bool retype_chain_release(RetypeChain *chain, Oid table, const char *column);
extern void retype_chain_carry(RetypeChain *chain);
extern void retype_chain_refill(const RetypeChain *chain);

/* column_readers.c, for retype_chain.c */
extern Oid column_readers_view_of_rule(Oid rule);
extern List *column_readers_rules(Oid table, const char *column);

#endif
