/*
 * spool_node.h
 *	  A plan node that reads all its input before it returns a row.
 */
#ifndef DISTBUCKET_SPOOL_NODE_H
#define DISTBUCKET_SPOOL_NODE_H

#include "nodes/plannodes.h"

extern void spool_node_register(void);
extern Plan *spool_node_over(Plan *input);

#endif
