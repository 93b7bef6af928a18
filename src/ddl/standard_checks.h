/*
 * standard_checks.h
 *	  Refusals of PostgreSQL's own statements.
 */
#ifndef DISTBUCKET_STANDARD_CHECKS_H
#define DISTBUCKET_STANDARD_CHECKS_H

#include "nodes/nodes.h"

extern void standard_checks(const Node *statement);

#endif
