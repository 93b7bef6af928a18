/*
 * recursive_cte.h
 *	  The form that a recursive CTE has in a normalized query.
 */
#ifndef DISTBUCKET_RECURSIVE_CTE_H
#define DISTBUCKET_RECURSIVE_CTE_H

#include "nodes/parsenodes.h"

extern Query *recursive_cte_isolate(const CommonTableExpr *cte, const RangeTblEntry *reference);
extern bool recursive_cte_is_isolated(const Query *query);
extern Query *recursive_cte_union(const Query *isolated);
extern RangeTblEntry *recursive_cte_recursive_term(const Query *both);
extern int recursive_cte_working_table(const Query *term);
extern bool recursive_cte_walks_operators(List *queries);

#endif
