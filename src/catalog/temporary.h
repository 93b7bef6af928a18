/*
 * temporary.h
 *	  Which temporary tables are emptied at each commit.
 */
#ifndef DISTBUCKET_TEMPORARY_H
#define DISTBUCKET_TEMPORARY_H

#include "nodes/nodes.h"

extern void temporary_after(const Node *statement);
extern bool temporary_is_emptied(Oid table);

#endif
