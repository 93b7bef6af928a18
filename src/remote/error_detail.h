/*
 * error_detail.h
 *	  Keeping the values in another server's errors from those who may not read them.
 */
#ifndef DISTBUCKET_ERROR_DETAIL_H
#define DISTBUCKET_ERROR_DETAIL_H

#include "nodes/execnodes.h"

extern void error_detail_guard_plan(PlanState *top);
extern void error_detail_guard_copy(const Node *statement, ErrorContextCallback *callback);

#endif
