/*
 * query_utils.h
 *	  Taking analyzed queries apart, and putting them together.
 */
#ifndef DISTBUCKET_QUERY_UTILS_H
#define DISTBUCKET_QUERY_UTILS_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

#include "util/expression.h"

/*
 * "depth" counts the subqueries between the node and where the walk began. A
 * visitor also sees RTEs, and returns true to stop. A replacer
 * returns NULL to keep the node and go on into it.
 */
typedef bool (*TreeVisitor)(Node *node, int depth, void *argument);
typedef Node *(*TreeReplacer)(Node *node, int depth, void *argument);

extern bool tree_search(void *node, TreeVisitor visitor, void *argument);
extern void *tree_replace(void *node, TreeReplacer replacer, void *argument);

extern Node *tree_of_view(Oid view);
extern bool tree_reads_tables(void *node);
extern bool tree_is_correlated(Query *query);
extern Bitmapset *tree_used_columns(Query *query, int rtindex);
extern Bitmapset *tree_rtindexes(Node *from);
extern Bitmapset *tree_varnos(void *node);
extern RangeTblEntry *tree_only_rte(const Query *query);
extern List *tree_sublinks(void *node);
extern List *tree_equated(const Query *query);
extern TupleDesc tree_row_type(List *targets);

extern Query *tree_select(List *rtes, List *expressions);
extern RangeTblEntry *tree_subquery(Query *query);
extern RangeTblEntry *tree_named(const char *name, TupleDesc type);
extern RangeTblEntry *tree_blank(void);
extern Query *tree_scan(Oid relation, const Bitmapset *columns, int width);
extern List *tree_columns(int rtindex, TupleDesc type, int count);
extern AttrNumber tree_add_target(Query *query, Expr *expression);
extern void tree_add_condition(Query *query, Expr *condition);
extern void tree_add_fence(Query *query);
extern void tree_add_limit(Query *query, int64 count);
extern Expr *tree_is_null(Expr *expression);
extern void tree_set_flags(Query *query);

/* Expressions on their way into a subquery, which is RTE "rtindex" of what remains. */
typedef struct Lowering
{
	int rtindex;
	List *expressions;
} Lowering;

extern Var *tree_lower(Lowering *lowering, Node *expression, int depth);

#endif
