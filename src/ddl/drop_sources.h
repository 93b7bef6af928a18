/*
 * drop_sources.h
 *	  A DROP that takes a source's log along.
 */
#ifndef DISTBUCKET_DROP_SOURCES_H
#define DISTBUCKET_DROP_SOURCES_H

#include "nodes/nodes.h"

extern void drop_sources_before(const Node *statement);

#endif
