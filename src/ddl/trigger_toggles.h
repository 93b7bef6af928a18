/*
 * trigger_toggles.h
 *	  ENABLE and DISABLE TRIGGER on a materialized table.
 */
#ifndef DISTBUCKET_TRIGGER_TOGGLES_H
#define DISTBUCKET_TRIGGER_TOGGLES_H

#include "nodes/parsenodes.h"

extern void trigger_toggles_before_step(Oid relation, const AlterTableCmd *step);
extern void trigger_toggles_after_step(Oid relation, const AlterTableCmd *step);

#endif
