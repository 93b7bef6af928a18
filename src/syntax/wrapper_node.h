/*
 * wrapper_node.h
 *	  Standard parse nodes that take our statements from the parser to the hooks.
 */
#ifndef DISTBUCKET_WRAPPER_NODE_H
#define DISTBUCKET_WRAPPER_NODE_H

#include "syntax/statement.h"

extern Node *wrapper_node_make(const Statement *statement, int offset);
extern const char *wrapper_node_open_utility(const Node *node, int *offset);
extern const char *wrapper_node_open_query(const Query *query);

#endif
