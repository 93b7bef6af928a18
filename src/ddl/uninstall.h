/*
 * uninstall.h
 *	  DROP EXTENSION ... CASCADE.
 */
#ifndef DISTBUCKET_UNINSTALL_H
#define DISTBUCKET_UNINSTALL_H

#include "nodes/nodes.h"

extern void uninstall_before(const Node *statement);

#endif
