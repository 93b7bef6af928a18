/*
 * trigger.h
 *	  For our trigger functions.
 */
#ifndef DISTBUCKET_TRIGGER_H
#define DISTBUCKET_TRIGGER_H

#include "catalog/pg_trigger.h"
#include "commands/trigger.h"

/* The level is TRIGGER_TYPE_ROW or TRIGGER_TYPE_STATEMENT. */
extern TriggerData *trigger_data(FunctionCallInfo fcinfo, int level);

#endif
