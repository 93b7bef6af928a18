/*
 * expression.h
 *	  Small questions about analyzed queries and their expressions.
 */
#ifndef DISTBUCKET_EXPRESSION_H
#define DISTBUCKET_EXPRESSION_H

#include "nodes/parsenodes.h"

extern Node *expression_without_relabeling(Node *expression);
extern bool expression_has_parameter(Node *expression);
extern bool expression_can_fail(Node *expression);
extern List *expression_conjuncts(Node *condition);
extern int expression_only_entry(const Query *query);
extern List *expression_relations(Query *query);

#endif
