/*
 * grouping_sets.h
 *	  Rewriting ROLLUP, CUBE and GROUPING SETS.
 */
#ifndef DISTBUCKET_GROUPING_SETS_H
#define DISTBUCKET_GROUPING_SETS_H

#include "nodes/parsenodes.h"

extern int grouping_sets_count(const Query *query);
extern bool grouping_sets_repeat_doubtful_key(const Query *query);
extern void grouping_sets_expand(Query *query);
extern bool grouping_sets_is_input(const RangeTblEntry *rte);

#endif
