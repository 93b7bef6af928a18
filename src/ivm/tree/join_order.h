/*
 * join_order.h
 *	  Reordering and splitting the FROM clause of a linear query.
 */
#ifndef DISTBUCKET_JOIN_ORDER_H
#define DISTBUCKET_JOIN_ORDER_H

#include "nodes/parsenodes.h"

/* A join in two steps. Both keep the numbers of the RTEs that they have. */
typedef struct JoinSplit
{
	Query *lower;
	Query *upper;	 /* joins the rows of "lower" to the other RTEs */
	int lower_index; /* the RTE of "upper" for those rows, which the caller fills in */
	int last;		 /* the one of the given RTEs that "upper" has */
} JoinSplit;

extern int join_order_start_at(Query *join, int rtindex);
extern JoinSplit join_order_split(const Query *join, const List *rtindexes);

#endif
