/*
 * subscriptions.h
 *	  Keeping materialized and ROUND ROBIN tables out of subscriptions.
 */
#ifndef DISTBUCKET_SUBSCRIPTIONS_H
#define DISTBUCKET_SUBSCRIPTIONS_H

#include "nodes/nodes.h"

extern void subscriptions_after(const Node *statement);

#endif
